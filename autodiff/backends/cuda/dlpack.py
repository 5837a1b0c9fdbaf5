"""Sharing a GPU's memory through DLPack.

NumPy makes and takes the capsules, over an array that it believes is on the host. Nothing may read such an array,
so none is ever held in a variable that a debugger would print.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.backends.cuda.staging import Staged
from autodiff.core.device_arrays import DeviceArray, DeviceBackend, moved_to
from autodiff.core.dlpack import CUDA, HOST, Capsule, device_field, mark_as_bfloat16, unmark_bfloat16
from autodiff.core.dlpack import exported as exported_from_host
from autodiff.core.dtypes import as_dtype, bfloat16, is_bfloat16
from autodiff.core.errors import ArgumentError

_UNORDERED, _LEGACY_STREAM = -1, 1  # as DLPack names streams


class _Disguised:
    """Device memory, which this keeps alive, as NumPy would describe it."""

    def __init__(self, data: DeviceArray) -> None:
        self._data = data
        self.__array_interface__ = {
            "version": 3,
            "shape": data.shape,
            "typestr": "<u2" if is_bfloat16(data.dtype) else data.dtype.str,
            "data": (data.address, False),
        }


class _Loan:
    """Memory of another library, which is told when this goes."""

    def __init__(self, capsule: Any) -> None:
        device = device_field(capsule)
        own = device[:]
        device[:] = (HOST, 0)
        try:
            self.unreadable = np.from_dlpack(Capsule(capsule))
        except BaseException:
            device_field(capsule)[:] = own
            raise


def exported(
    data: DeviceArray,
    number: int,
    stream: Any = None,
    max_version: Any = None,
    dl_device: Any = None,
    copy: bool | None = None,
) -> Any:
    """A capsule over `data` of the GPU with this `number`, by the arguments of `__dlpack__`."""
    backend = data.backend
    own = (CUDA, number)
    versioned = {} if max_version is None else {"max_version": max_version}
    if dl_device is not None and tuple(dl_device) != own:
        if tuple(dl_device) != (HOST, 0) or copy is False:
            raise BufferError(f"memory on {backend} cannot be shared with device {dl_device}. Copy it there.")
        return exported_from_host(backend.download(data), **versioned)
    data = data.copy() if copy else data
    if stream not in (_UNORDERED, _LEGACY_STREAM):
        backend.synchronize()
    capsule = np.asarray(_Disguised(data)).__dlpack__(**versioned)
    device_field(capsule)[:] = own
    return mark_as_bfloat16(capsule) if is_bfloat16(data.dtype) else capsule


def imported(backend: DeviceBackend, source: Any) -> DeviceArray:
    """The data of a capsule, or of an object that gives one. It is copied unless it is contiguous."""
    capsule = source.__dlpack__(stream=_LEGACY_STREAM) if hasattr(source, "__dlpack__") else source
    was_bfloat16 = unmark_bfloat16(capsule)
    loan = _Loan(capsule)
    address = loan.unreadable.ctypes.data
    shape = loan.unreadable.shape
    dtype = bfloat16() if was_bfloat16 else as_dtype(loan.unreadable.dtype)
    if address % dtype.itemsize:
        raise ArgumentError(f"these {dtype} elements are not aligned, so a GPU cannot read them. Copy them first.")
    if loan.unreadable.flags.c_contiguous:
        return DeviceArray(backend, address, shape, dtype, loan)
    return moved_to(backend, Staged(backend, address, shape, loan.unreadable.strides, dtype).read())
