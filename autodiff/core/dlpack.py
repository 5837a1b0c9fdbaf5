"""The little of DLPack that NumPy does not do for us: seeing and changing the device and the dtype of a capsule."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from autodiff.core.dtypes import Data, bfloat16, is_bfloat16

HOST, CUDA = 1, 2  # types of device

_UINT, _BFLOAT = 1, 4  # codes of dtypes
_DTYPE_AFTER_DEVICE = 12  # bytes

# Where the device's type and number lie behind each kind of capsule, in bytes.
_DEVICE_OFFSETS = {b"dltensor": 8, b"dltensor_versioned": 40}

_is_valid = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Capsule:
    """A bare capsule over the host's memory, in the form that NumPy takes."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return HOST, 0


def device_field(capsule: Any) -> Any:
    """The type and the number of the device in a capsule that is not used yet. Writes reach the capsule."""
    for name, offset in _DEVICE_OFFSETS.items():
        if _is_valid(capsule, name):
            return (ctypes.c_int32 * 2).from_address(_pointer(capsule, name) + offset)
    raise TypeError("it is not an unused DLPack capsule")


def _dtype_field(capsule: Any) -> Any:
    """The code and the number of bits of a capsule's dtype. Writes reach the capsule."""
    return (ctypes.c_uint8 * 2).from_address(ctypes.addressof(device_field(capsule)) + _DTYPE_AFTER_DEVICE)


def mark_as_bfloat16(capsule: Any) -> Any:
    """A capsule of uint16, changed to say that those are the bits of bfloat16."""
    _dtype_field(capsule)[0] = _BFLOAT
    return capsule


def exported(data: Data, **options: Any) -> Any:
    """`data.__dlpack__`, for bfloat16 too."""
    if is_bfloat16(data.dtype):
        return mark_as_bfloat16(data.view(np.uint16).__dlpack__(**options))
    return data.__dlpack__(**options)


def unmark_bfloat16(capsule: Any) -> bool:
    """Whether a capsule held bfloat16. If so it now says uint16, which NumPy takes."""
    field = _dtype_field(capsule)
    if tuple(field) != (_BFLOAT, 16):
        return False
    field[0] = _UINT
    return True


class _AsBits:
    """A source of capsules that gives bfloat16 as uint16."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self.was_bfloat16 = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._source.__dlpack__(**options)
        self.was_bfloat16 = unmark_bfloat16(capsule)
        return capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return device_of(self._source)


def imported(source: Any) -> Data:
    """`numpy.from_dlpack`, for bare capsules and for bfloat16 too."""
    bits = _AsBits(source if hasattr(source, "__dlpack__") else Capsule(source))
    data = np.from_dlpack(bits)
    return data.view(bfloat16()) if bits.was_bfloat16 else data


def device_of(source: Any) -> tuple[int, int]:
    """The type and the number of the device that holds a capsule, or an object that gives one."""
    if not hasattr(source, "__dlpack__"):
        kind, number = device_field(source)
    else:
        kind, number = source.__dlpack_device__() if hasattr(source, "__dlpack_device__") else (HOST, 0)
    return int(kind), int(number)
