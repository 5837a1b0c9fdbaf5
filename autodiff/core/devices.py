"""Devices. Every CPU device shares the same memory and cores; there is no GPU back end."""

from __future__ import annotations

import numbers
import threading
from typing import Any

from autodiff.core.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from autodiff.core.modes import modes

_TYPE_IDS = {"cpu": 1, "gpu": 2, "cpu_pinned": 3, "cpu_shared": 5}
_known: dict[tuple[str, int], Device] = {}


class Device:
    """Where an array lives. `with device:` makes it the default for this thread."""

    __slots__ = ("device_id", "device_type")
    device_type: str
    device_id: int

    def __new__(cls, device_type: str | Device, device_id: int = 0) -> Device:
        """Equal devices are one object, so comparing and hashing them is free."""
        if isinstance(device_type, Device):
            return device_type
        if device_type not in _TYPE_IDS:
            raise ArgumentError(f"Device: unknown type {device_type!r}. Use one of {', '.join(_TYPE_IDS)}.")
        if not isinstance(device_id, numbers.Integral) or int(device_id) < 0:
            raise ArgumentError(f"Device: the id must be 0 or a larger integer, got {device_id!r}.")
        device = super().__new__(cls)
        device.device_type, device.device_id = device_type, int(device_id)
        return _known.setdefault((device_type, device.device_id), device)

    @property
    def device_typeid(self) -> int:
        """The number by which MXNet's files name this type of device."""
        return _TYPE_IDS[self.device_type]

    def empty_cache(self) -> None:
        """Release a GPU's memory pool; as in MXNet, a CPU device has nothing to release."""
        usable(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Device, (self.device_type, self.device_id)

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"

    def __enter__(self) -> Device:
        modes.device, _outer.devices = usable(self), (*_outer.devices, modes.device)
        return self

    def __exit__(self, *exception: object) -> None:
        modes.device, _outer.devices = _outer.devices[-1], _outer.devices[:-1]


CPU = Device("cpu")


class _Outer(threading.local):
    devices: tuple[Device | None, ...] = ()


_outer = _Outer()


def cpu(device_id: int = 0) -> Device:
    """A CPU device."""
    return Device("cpu", device_id)


def cpu_pinned(device_id: int = 0) -> Device:
    """A CPU device that MXNet would pin for transfers to a GPU."""
    return Device("cpu_pinned", device_id)


def gpu(device_id: int = 0) -> Device:
    """A GPU device. It can be named, but putting an array on it raises an error."""
    return Device("gpu", device_id)


def num_gpus() -> int:
    """The number of usable GPUs, which is 0."""
    return 0


def current_device() -> Device:
    """This thread's default device."""
    return modes.device or CPU


def usable(device: Any) -> Device:
    """`device`, or the default for None, once it is known that arrays can live there."""
    if device is None:
        return current_device()
    if not isinstance(device, Device):
        raise ArgumentTypeError(f"expected a device such as cpu(), got {device!r}.")
    if device.device_type == "gpu":
        raise UnsupportedError(f"{device} cannot be used: autodiff has no GPU back end. Use cpu() instead.")
    return device
