"""Devices. Every CPU device shares the same memory and cores; each GPU has a back end of its own."""

from __future__ import annotations

import importlib
import numbers
import threading
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from autodiff.core.device_arrays import HOST, Backend
from autodiff.core.dtypes import DType, Scalar, Shape
from autodiff.core.errors import ArgumentError, ArgumentTypeError
from autodiff.core.modes import modes

_TYPE_IDS = {"cpu": 1, "gpu": 2, "cpu_pinned": 3, "cpu_shared": 5}
_known: dict[tuple[str, int], Device] = {}


class _DeviceClass(type):
    """Lets a program read and set `default_ctx` on the class, as in MXNet 1.x."""

    @property
    def default_ctx(cls) -> Device:
        """This thread's default device."""
        return current_device()

    @default_ctx.setter
    def default_ctx(cls, device: Device) -> None:
        modes.device = usable(device)


class Device(metaclass=_DeviceClass):
    """Where an array lives. `with device:` makes it the default for this thread."""

    __slots__ = ("_backend", "device_id", "device_type")
    device_type: str
    device_id: int
    _backend: Backend  # a GPU gets its own in `usable`
    devstr2type: ClassVar = dict(_TYPE_IDS)
    devtype2str: ClassVar = {number: name for name, number in _TYPE_IDS.items()}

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
        device._backend = HOST
        return _known.setdefault((device_type, device.device_id), device)

    @property
    def device_typeid(self) -> int:
        """The number by which MXNet's files name this type of device."""
        return _TYPE_IDS[self.device_type]

    @property
    def default_ctx(self) -> Device:
        """This thread's default device. It can also be read, and set, on the class."""
        return current_device()

    def empty_cache(self) -> None:
        """Release a GPU's memory pool; as in MXNet, a CPU device has nothing to release."""
        if self.device_type == "gpu":
            _opened(self).empty_cache()

    def _full(self, shape: Shape, dtype: DType, number: Scalar) -> Any:
        """New data in this device's memory, with `number` everywhere."""
        if self._backend is HOST and number == 0:
            return np.zeros(shape, dtype)  # whose pages cost nothing until they are written
        data = self._backend.empty(shape, dtype)
        data[...] = number
        return data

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
    """An NVIDIA GPU. It can always be named; using it needs the `cuda` extra and a card."""
    return Device("gpu", device_id)


def _cuda(module: str) -> ModuleType:
    return importlib.import_module(f"autodiff.backends.cuda.{module}")


def _opened(device: Device) -> Any:
    return _cuda("gpu").open_gpu(device)


def num_gpus() -> int:
    """The number of usable GPUs: 0 without the `cuda` extra."""
    return int(_cuda("driver").device_count())


def gpu_memory_info(device_id: int = 0) -> tuple[int, int]:
    """The free and the total bytes of a GPU. What its pool holds for reuse is not free."""
    return _opened(gpu(device_id)).memory_info()


def synchronize() -> None:
    """Wait for the work of every GPU in use."""
    for device in list(_known.values()):
        if wait := getattr(device._backend, "synchronize", None):
            wait()


def current_device() -> Device:
    """This thread's default device."""
    return modes.device or CPU


def usable(device: Any) -> Device:
    """`device`, or the default for None, once it is known that arrays can live there."""
    if device is None:
        return current_device()
    if not isinstance(device, Device):
        raise ArgumentTypeError(f"expected a device such as cpu(), got {device!r}.")
    if device.device_type == "gpu" and device._backend is HOST:
        device._backend = _opened(device)
    return device


def usable_or_cpu(device: Device) -> Device:
    """Where to put something that was stored from `device`: there, unless this machine lacks that GPU."""
    return CPU if device.device_type == "gpu" and device.device_id >= num_gpus() else usable(device)


def require_same_memory(first: Device, second: Device) -> None:
    """Refuse to compute with arrays that lie in different memories."""
    if first._backend is not second._backend:
        raise ArgumentError(
            f"arrays on {first} and on {second} cannot be used together. Move one with as_in_context or to_device."
        )


def as_devices(given: Any) -> list[Device]:
    """A device, a list of them or None, as a list of usable devices."""
    return list(dict.fromkeys(map(usable, given if isinstance(given, list | tuple) else [given])))
