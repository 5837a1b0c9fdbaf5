"""The few calls of cuBLAS that we make."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable
from ctypes import c_double, c_float, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from autodiff.backends.cuda.products import GemmForm
from autodiff.core.device_arrays import DeviceArray
from autodiff.core.dtypes import FLOAT32, FLOAT64, DType
from autodiff.core.errors import ArgumentError, DeviceError, MissingExtraError, OutOfMemoryError
from autodiff.core.extras import import_extra

WORKSPACE = 32 << 20  # bytes, as NVIDIA advises for its recent cards

_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}
_COMPUTE_32F, _COMPUTE_64F, _COMPUTE_TF32 = 68, 70, 77
_DEFAULT_ALGORITHM = -1
_ALLOCATION_FAILED = 3
_ONE_AND_ZERO: dict[DType, Any] = {FLOAT32: (c_float * 2)(1, 0), FLOAT64: (c_double * 2)(1, 0)}

_MATRIX = [c_void_p, c_int, c_int64]  # an address, a type and a leading dimension
_SIZES = [c_void_p, c_int, c_int, c_int64, c_int64, c_int64, c_void_p]  # from the handle to alpha
_BATCH = [*_MATRIX, c_int64]
SIGNATURES: dict[str, list[Any]] = {
    "cublasCreate_v2": [c_void_p],
    "cublasSetStream_v2": [c_void_p, c_void_p],
    "cublasSetWorkspace_v2": [c_void_p, c_void_p, c_size_t],
    "cublasGemmEx_64": [*_SIZES, *_MATRIX, *_MATRIX, c_void_p, *_MATRIX, c_int, c_int],
    "cublasGemmStridedBatchedEx_64": [*_SIZES, *_BATCH, *_BATCH, c_void_p, *_BATCH, c_int64, c_int, c_int],
}


def allows_tf32() -> bool:
    """Whether products of float32 may round their operands to 11 bits, for the speed of the tensor cores."""
    setting = os.environ.get("AUTODIFF_TF32") or "0"
    if setting not in ("0", "1"):
        raise ArgumentError(f"AUTODIFF_TF32 is {setting!r}. Unset it, or give 0 or 1.")
    return setting == "1"


@functools.cache
def _library() -> Any:
    try:
        found = import_extra("cuda.pathfinder", "cuda", "A GPU").load_nvidia_dynamic_lib("cublas")
    except RuntimeError as cause:
        raise MissingExtraError(f'A GPU needs cuBLAS. Run: python -m pip install ".[cuda]" ({cause})') from None
    library = ctypes.CDLL(found.abs_path)
    for name, arguments in SIGNATURES.items():
        getattr(library, name).argtypes = arguments
    return library


def _checked(status: int) -> None:
    if status == _ALLOCATION_FAILED:
        raise OutOfMemoryError("cuBLAS is out of memory on the GPU. Drop arrays, or free it of other processes.")
    if status:
        raise DeviceError(f"cuBLAS fails with status {status}. If later calls fail too, restart the process.")


def create_handle(stream: int, workspace: DeviceArray) -> c_void_p:
    """A handle whose work goes to `stream`. Call it in the GPU's context."""
    library = _library()
    handle = c_void_p()
    _checked(library.cublasCreate_v2(ctypes.byref(handle)))
    _checked(library.cublasSetStream_v2(handle, stream))
    _checked(library.cublasSetWorkspace_v2(handle, workspace.address, workspace.nbytes))
    return handle


def gemm(form: GemmForm, tf32: bool) -> Callable[[c_void_p, int, int, int], None]:
    """A function of a handle and the addresses of a, b and c, that launches the product."""
    library = _library()
    (_, result, count, rows, columns, depth, a, b, c) = form
    one = ctypes.addressof(_ONE_AND_ZERO[result])
    zero = one + result.itemsize
    rounds = tf32 and form.operands == FLOAT32
    compute = _COMPUTE_64F if result == FLOAT64 else _COMPUTE_TF32 if rounds else _COMPUTE_32F
    sizes = (a.transposed, b.transposed, rows, columns, depth, one)
    given = [(form.operands, a), (form.operands, b), (result, c)]
    # A lone product has a call of its own, for which cuBLAS chooses among more kernels.
    if count == 1:
        function = library.cublasGemmEx_64
        rest = [compute, _DEFAULT_ALGORITHM]
        of_a, of_b, of_c = ([_TYPES[dtype.name], x.leading] for dtype, x in given)
    else:
        function = library.cublasGemmStridedBatchedEx_64
        rest = [count, compute, _DEFAULT_ALGORITHM]
        of_a, of_b, of_c = ([_TYPES[dtype.name], x.leading, x.batch_stride] for dtype, x in given)

    def launch(handle: c_void_p, a_at: int, b_at: int, c_at: int) -> None:
        _checked(function(handle, *sizes, a_at, *of_a, b_at, *of_b, zero, c_at, *of_c, *rest))

    return launch
