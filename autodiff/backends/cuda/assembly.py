"""The last pass on a GPU: launches get their code and their addresses, and host steps their copies."""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from autodiff.backends.cuda import cublas, ptx
from autodiff.backends.cuda.driver import checked
from autodiff.backends.cuda.forms import BLOCK, DeviceLaunch, KernelForm, Pointer
from autodiff.backends.cuda.staging import Staged
from autodiff.backends.cuda.streams import Stream
from autodiff.backends.cuda.table import DeviceCall
from autodiff.compiler.assembly import Assembler, run_on_host
from autodiff.compiler.loop_ir import Buffer, Host, Placed, Repeat
from autodiff.compiler.steps import NO_SLOT, Frame
from autodiff.core.device_arrays import moved_to
from autodiff.core.dtypes import Data
from autodiff.core.errors import ShapeError
from autodiff.core.modes import switched
from autodiff.primitives import Value

if TYPE_CHECKING:
    from autodiff.backends.cuda.gpu import Gpu

_MOST_BLOCKS = 2**31 - 1


class Kernel:
    """A loaded kernel. Dropping it unloads the code, so whatever launches it keeps this."""

    def __init__(self, gpu: Gpu, form: KernelForm) -> None:
        self._api = api = gpu.api
        image = ptx.image(form) + b"\0"
        module = gpu.making_room(lambda: checked(api.cuModuleLoadData(image)))
        self._function = checked(gpu.within(api.cuModuleGetFunction, module, ptx.ENTRY))

        def unload() -> None:
            api.cuCtxSynchronize()
            api.cuModuleUnload(module)

        weakref.finalize(self, gpu.retired.append, unload).atexit = False

    def bind(self, grid: tuple[int, int], words: Data) -> Callable[[Stream], None]:
        """A function that launches it on `grid`, with `words` as its parameter."""
        parameters = (ctypes.c_void_p * 1)(words.ctypes.data)

        def send(stream: Stream) -> None:
            at = ctypes.addressof(parameters)
            checked(self._api.cuLaunchKernel(self._function, *grid, 1, BLOCK, 1, 1, 0, stream.handle, at, 0))

        return send


def _bind_product(launch: Callable[..., None], words: Data) -> Callable[[Stream], None]:
    return lambda stream: launch(stream.blas, *words.tolist())


class CudaAssembler(Assembler):
    """Makes the calls of a `DeviceTable`."""

    def __init__(
        self, gpu: Gpu, places: dict[Buffer, tuple[int, int]], on_failed_check: Callable[[Value, Frame], None]
    ) -> None:
        super().__init__(places, on_failed_check)
        self._gpu = gpu

    def _constant_address(self, data: Data) -> int:
        self.constants.append(moved_to(self._gpu, data))
        return int(self.constants[-1].address)

    def _kernel(self, launch: DeviceLaunch, iterations: dict[Repeat, int]) -> DeviceCall:
        lowering = self._gpu.lowering
        if launch.grid[0] > _MOST_BLOCKS:
            raise ShapeError(f"{launch.work.summary} is too large for a GPU. Compute it in parts.")
        if isinstance(launch.form, KernelForm):
            bind = functools.partial(lowering.kernel(launch.form).bind, launch.grid)
        else:
            bind = functools.partial(_bind_product, cublas.gemm(launch.form, lowering.tf32))
        located = [self._locate(*x, iterations) if isinstance(x, Pointer) else (NO_SLOT, x) for x in launch.words]
        return DeviceCall(bind, [word for _, word in located], [slot for slot, _ in located], launch.work)

    def _stager(self, placed: Placed, iterations: dict[Repeat, int]) -> Callable[[Frame], Staged]:
        """A function that finds an array in a frame."""
        (buffer, offset, strides), shape = placed
        gpu, dtype = self._gpu, buffer.dtype
        slot, start = (NO_SLOT, 0) if 0 in shape else self._locate(buffer, offset, iterations)
        steps = [stride * dtype.itemsize for stride in strides]
        return lambda frame: Staged(gpu, start + (0 if slot == NO_SLOT else frame[slot].address), shape, steps, dtype)

    def _host_step(self, host: Host, iterations: dict[Repeat, int]) -> Callable[[Frame], None]:
        inputs, outputs = ([self._stager(x, iterations) for x in group] for group in (host.inputs, host.outputs))
        value, device = host.value, self._gpu.device

        def run(frame: Frame) -> None:
            results = [np.empty(*spec) for spec in value.results or [value.spec]]
            with switched(device=device):  # for a custom operator, whose arrays are where its caller's were
                run_on_host(value, [find(frame).read() for find in inputs], results)
            for find, result in zip(outputs, results, strict=True):
                find(frame).write(result)

        return run
