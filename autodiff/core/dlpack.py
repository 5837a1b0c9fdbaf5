"""The little of DLPack that NumPy does not do for us: seeing and changing which device a capsule names."""

from __future__ import annotations

import ctypes
from typing import Any

HOST, CUDA = 1, 2  # types of device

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


def device_of(source: Any) -> tuple[int, int]:
    """The type and the number of the device that holds a capsule, or an object that gives one."""
    if not hasattr(source, "__dlpack__"):
        kind, number = device_field(source)
    else:
        kind, number = source.__dlpack_device__() if hasattr(source, "__dlpack_device__") else (HOST, 0)
    return int(kind), int(number)
