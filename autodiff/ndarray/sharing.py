"""Arrays over memory that another library shares."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.devices import usable
from autodiff.core.dtypes import Data, as_dtype
from autodiff.core.errors import ArgumentError, ArgumentTypeError, MXNetError
from autodiff.core.storage import expose
from autodiff.engine.array import LEGACY, from_data

__all__ = ["from_dlpack", "from_numpy", "to_dlpack_for_read", "to_dlpack_for_write"]

_CPU = (1, 0)  # DLPack's device type and number


def _is_dense(data: Data) -> bool:
    return data.flags.c_contiguous and data.flags.aligned and data.dtype.isnative


def _adopted(data: Data, share: bool, asker: str) -> Any:
    try:
        dtype = as_dtype(data.dtype)
    except MXNetError as error:
        raise error.within(asker) from None
    if not (share and data.flags.writeable and _is_dense(data)):
        return from_data(data, dtype, LEGACY)
    array = LEGACY.array_type(data.view(dtype, np.ndarray), usable(None))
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


class _Capsule:
    """A bare DLPack capsule, in the form that NumPy takes."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU


class _Writable:
    """The memory of `data`, which it keeps alive, without the read-only mark."""

    def __init__(self, data: Data) -> None:
        self._data = data
        self.__array_interface__ = data.__array_interface__ | {"data": (data.ctypes.data, False)}


def from_dlpack(dlpack: Any) -> Any:
    """An array from a DLPack capsule, or from any object with `__dlpack__`. It shares contiguous, writable memory."""
    unversioned = repr(dlpack).startswith('<capsule object "dltensor"')
    try:
        data = np.from_dlpack(dlpack if hasattr(dlpack, "__dlpack__") else _Capsule(dlpack))
    except (BufferError, RuntimeError, TypeError, ValueError) as cause:
        raise ArgumentTypeError(
            f"from_dlpack: cannot read this {type(dlpack).__name__} ({cause}). "
            "Give a CPU array that has __dlpack__, or a capsule that was not used before."
        ) from None
    # An unversioned capsule cannot say that it is read-only, so NumPy's mark on it means nothing.
    return _adopted(np.asarray(_Writable(data)) if unversioned else data, True, "from_dlpack")


def to_dlpack_for_write(data: Any) -> Any:
    """A DLPack capsule over the memory of an array."""
    return data.to_dlpack_for_write()


to_dlpack_for_read = to_dlpack_for_write
