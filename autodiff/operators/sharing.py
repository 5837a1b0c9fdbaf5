"""Arrays over memory that another library shares."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.device_arrays import HOST
from autodiff.core.devices import CPU, Device, current_device, gpu, usable
from autodiff.core.dlpack import CUDA, device_of, imported
from autodiff.core.dtypes import Data, as_dtype
from autodiff.core.errors import ArgumentError, ArgumentTypeError, MXNetError
from autodiff.core.storage import expose
from autodiff.engine.array import LEGACY, from_data

__all__ = ["from_dlpack", "from_numpy", "to_dlpack_for_read", "to_dlpack_for_write"]


def _is_dense(data: Data) -> bool:
    return data.flags.c_contiguous and data.flags.aligned and data.dtype.isnative


def _adopted(data: Data, share: bool, asker: str) -> Any:
    try:
        dtype = as_dtype(data.dtype)
    except MXNetError as error:
        raise error.within(asker) from None
    host = current_device() if current_device()._backend is HOST else CPU
    if not (share and data.flags.writeable and _is_dense(data)):
        return from_data(data, dtype, LEGACY, host)
    return _shared(data.view(dtype, np.ndarray), host)


def _shared(data: Any, device: Device) -> Any:
    array = LEGACY.array_type(data, device)
    array._aliased = True
    expose(array._data)
    return array


def from_numpy(ndarray: Data, zero_copy: bool = True) -> Any:
    """An array of the same dtype that shares the memory of a NumPy array, or copies it if that is read-only."""
    if not isinstance(ndarray, np.ndarray):
        raise ArgumentTypeError(f"from_numpy: expected a NumPy array, got {type(ndarray).__name__}. Use array().")
    if zero_copy and not _is_dense(ndarray):
        raise ArgumentError(
            f"from_numpy: only aligned, C-contiguous memory in native byte order can be shared, got {ndarray.dtype} "
            f"with shape {ndarray.shape} and strides {ndarray.strides}. Pass zero_copy=False."
        )
    return _adopted(ndarray, zero_copy, "from_numpy")


class _Writable:
    """The memory of `data`, which it keeps alive, without the read-only mark."""

    def __init__(self, data: Data) -> None:
        self._data = data
        self.__array_interface__ = data.__array_interface__ | {"data": (data.ctypes.data, False)}


def from_dlpack(dlpack: Any) -> Any:
    """An array from a DLPack capsule, or from any object with `__dlpack__`. It shares contiguous, writable memory."""
    unversioned = repr(dlpack).startswith('<capsule object "dltensor"')
    try:
        kind, number = device_of(dlpack)
        if kind == CUDA:
            backend: Any = usable(gpu(number))._backend
            return _shared(backend.from_dlpack(dlpack), gpu(number))
        data = imported(dlpack)
    except MXNetError as error:
        raise error.within("from_dlpack") from None
    except (BufferError, RuntimeError, TypeError, ValueError) as cause:
        raise ArgumentTypeError(
            f"from_dlpack: cannot read this {type(dlpack).__name__} ({cause}). "
            "Give a CPU or CUDA array that has __dlpack__, or a capsule that was not used before."
        ) from None
    # An unversioned capsule cannot say that it is read-only, so NumPy's mark on it means nothing.
    return _adopted(np.asarray(_Writable(data)).view(data.dtype) if unversioned else data, True, "from_dlpack")


def to_dlpack_for_write(data: Any) -> Any:
    """A DLPack capsule over the memory of an array."""
    return data.to_dlpack_for_write()


to_dlpack_for_read = to_dlpack_for_write
