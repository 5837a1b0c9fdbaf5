"""`Gpu`: one card's context, memory and copies. It is the `Backend` of its Device."""

from __future__ import annotations

import functools
import gc
import math
import os
import threading
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from autodiff.backends.cuda import dlpack, driver
from autodiff.backends.cuda.driver import STREAM, checked
from autodiff.backends.cuda.lowering import CudaLowering
from autodiff.backends.cuda.pool import Block, Pool, block_size
from autodiff.backends.cuda.self_test import self_test
from autodiff.compiler.pipeline import CompilingBackend
from autodiff.core.device_arrays import DeviceArray
from autodiff.core.devices import Device
from autodiff.core.dtypes import Data, DType, Scalar, Shape
from autodiff.core.errors import MXNetError, OutOfMemoryError, UnsupportedError
from autodiff.core.lazy import cached_property
from autodiff.core.storage import owner_of
from autodiff.display.tables import byte_size

_P = ParamSpec("_P")
_R = TypeVar("_R")

_LEAST_CAPABILITY = (7, 5)
_MOST_UPLOADED = 8192  # elements of a fill

_opening = threading.Lock()
_opened: dict[Device, Gpu] = {}


def open_gpu(device: Device) -> Gpu:
    """The back end of a GPU, which is tested when it is first opened."""
    try:
        if driver.is_forked():
            raise driver.fork_error()
        with _opening:
            if device not in _opened:
                gpu = Gpu(device)
                self_test(gpu)
                _opened[device] = gpu
            return _opened[device]
    except MXNetError as error:
        raise error.within(f"{device} cannot be used") from error.__cause__


def _disown() -> None:
    for gpu in _opened.values():
        gpu.is_inherited = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)


def _in_context(method: Callable[Concatenate[Gpu, _P], _R]) -> Callable[Concatenate[Gpu, _P], _R]:
    @functools.wraps(method)
    def entered(gpu: Gpu, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        return gpu.within(method, gpu, *args)

    return entered


class Gpu(CompilingBackend):
    """A card. Threads take turns to give it work, all of which goes to one stream."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.api = driver.bindings()
        api = self.api
        count = driver.device_count()
        if device.device_id >= count:
            raise UnsupportedError(f"the number of GPUs is {count}. Use a lower id.")
        handle = checked(api.cuDeviceGet(device.device_id))
        self.name = checked(api.cuDeviceGetName(256, handle)).partition(b"\0")[0].decode()
        major, minor = (
            checked(api.cuDeviceGetAttribute(getattr(api.CUdevice_attribute, name), handle))
            for name in ("CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR", "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR")
        )
        self.capability = (major, minor)
        if self.capability < _LEAST_CAPABILITY:
            raise UnsupportedError(
                f"this {self.name} has compute capability {major}.{minor}. Use a GPU of 7.5 or more."
            )
        self.context = checked(api.cuDevicePrimaryCtxRetain(handle))
        self.is_inherited = False  # whether this process is a fork of the one that opened it
        self.retired: list[Callable[[], Any]] = []  # finalisers cannot enter the context, so they leave this work
        self.pool = Pool(lambda size: int(checked(api.cuMemAlloc(size))), self._free)
        self._lock = threading.RLock()

    @cached_property
    def lowering(self) -> CudaLowering:
        """How the compiler makes Plans for it."""
        return CudaLowering(self)

    def __str__(self) -> str:
        return str(self.device)

    def within(self, function: Callable[..., _R], *args: Any) -> _R:
        """Call a function that uses the driver. Other libraries find their own context current afterwards."""
        if self.is_inherited:
            raise driver.fork_error()
        with self._lock:
            before = checked(self.api.cuCtxGetCurrent())
            try:
                checked(self.api.cuCtxSetCurrent(self.context))
                while self.retired:
                    self.retired.pop()()
                return function(*args)
            finally:
                self.api.cuCtxSetCurrent(before)

    def empty(self, shape: Shape, dtype: DType) -> DeviceArray:
        """New memory."""
        size = block_size(math.prod(shape) * dtype.itemsize)
        with self._lock:
            block = self.pool.reuse(size) or self._new_block(size)
        return DeviceArray(self, block.address, shape, dtype, block)

    def making_room(self, function: Callable[..., _R], *args: Any) -> _R:
        """`within`, for a function that needs the driver's memory. If that has run out, the pool gives way."""
        try:
            return self.within(function, *args)
        except OutOfMemoryError:
            gc.collect()
            self.empty_cache()
        return self.within(function, *args)

    def _new_block(self, size: int) -> Block:
        try:
            return self.making_room(self.pool.grow, size)
        except OutOfMemoryError:
            free, total = map(byte_size, self.memory_info())
            raise OutOfMemoryError(
                f"{self.device} is out of memory: {byte_size(size)} is needed, {free} of {total} is free, and this "
                f"process's arrays hold {byte_size(self.pool.held)}. Use a smaller batch, or drop arrays."
            ) from None

    def _free(self, address: int) -> None:
        self.synchronize()  # queued work may still use it
        checked(self.api.cuMemFree(address))

    @_in_context
    def copy(self, target: DeviceArray, source: Data | DeviceArray) -> None:
        """Overwrite `target` with as many contiguous bytes from any device."""
        api, size = self.api, target.nbytes
        assert source.nbytes == size
        if not size:
            return
        if not isinstance(source, DeviceArray):
            checked(api.cuMemcpyHtoDAsync(target.address, source.ctypes.data, size, STREAM))
            # The driver has read ordinary memory by now, but another library's may be pinned, and read later.
            if not owner_of(source).flags.owndata:
                self.synchronize()
        elif source.backend is not self:  # this call is ordered with the work of both cards
            assert isinstance(source.backend, Gpu)
            checked(api.cuMemcpyPeer(target.address, self.context, source.address, source.backend.context, size))
        else:
            source = source.copy() if source.overlaps(target) else source
            checked(api.cuMemcpyDtoDAsync(target.address, source.address, size, STREAM))

    @_in_context
    def fill(self, target: DeviceArray, number: Scalar) -> None:
        """Set every element."""
        pattern = np.array([number], target.dtype)
        words = pattern.view(f"u{min(pattern.itemsize, 4)}")
        if not target.size:
            return
        if words[0] != words[-1]:  # the driver repeats no more than 32 bits
            self._fill_by_doubling(target, number)
            return
        memset = getattr(self.api, f"cuMemsetD{8 * words.itemsize}Async")
        checked(memset(target.address, int(words[0]), target.size * len(words), STREAM))

    def _fill_by_doubling(self, target: DeviceArray, number: Scalar) -> None:
        dtype = target.dtype
        done = min(target.size, _MOST_UPLOADED)
        self.copy(target.window(0, (done,), dtype), np.full(done, number, dtype))
        while count := min(done, target.size - done):
            self.copy(target.window(done * dtype.itemsize, (count,), dtype), target.window(0, (count,), dtype))
            done += count

    @_in_context
    def download(self, source: DeviceArray) -> Data:
        """A copy on the host, once the work before it is done."""
        copy = np.empty(source.shape, source.dtype)
        if copy.size:
            checked(self.api.cuMemcpyDtoH(copy.ctypes.data, source.address, copy.nbytes))
        return copy

    def synchronize(self) -> None:
        """Wait for all work. A forked process has none."""
        if not self.is_inherited:
            checked(self.within(self.api.cuStreamSynchronize, STREAM))

    @_in_context
    def empty_cache(self) -> None:
        """Give idle memory back to the driver."""
        self.pool.release()

    @_in_context
    def memory_info(self) -> tuple[int, int]:
        """The free and the total bytes."""
        free, total = checked(self.api.cuMemGetInfo())
        return free, total

    def from_dlpack(self, source: Any) -> DeviceArray:
        """The data of a DLPack capsule, or of an object that gives one. It is shared if it is contiguous."""
        return dlpack.imported(self, source)

    def to_dlpack(self, data: DeviceArray, **options: Any) -> Any:
        """A DLPack capsule over `data`."""
        return dlpack.exported(data, self.device.device_id, **options)
