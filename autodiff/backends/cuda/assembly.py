"""The last pass on a GPU: launches get their code and their addresses, and host steps their copies."""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from autodiff.backends.cuda import cublas, ptx
from autodiff.backends.cuda.calls import DeviceCall
from autodiff.backends.cuda.driver import checked
from autodiff.backends.cuda.forms import BLOCK, DeviceLaunch, KernelForm, Pointer
from autodiff.backends.cuda.products import GemmForm
from autodiff.backends.cuda.staging import Staged
from autodiff.backends.cuda.streams import Stream
from autodiff.compiler.assembly import Assembler, run_on_host
from autodiff.compiler.loop_ir import Buffer, Host, Placed, Repeat
from autodiff.compiler.steps import NO_SLOT, Frame, Operand
from autodiff.core.device_arrays import DeviceArray, moved_to
from autodiff.core.dtypes import Data, DType, Shape
from autodiff.core.errors import ShapeError
from autodiff.core.formulas import derived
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


def _bind_product(tf32: bool, form: GemmForm, words: Data) -> Callable[[Stream], None]:
    launch = cublas.gemm(form, tf32)
    return lambda stream: launch(stream.blas, *words.tolist())


class CudaAssembler(Assembler):
    """Makes the calls of a `DeviceTable`."""

    def __init__(
        self, gpu: Gpu, places: dict[Buffer, tuple[int, int]], on_failed_check: Callable[[Value, Frame], None]
    ) -> None:
        super().__init__(places, on_failed_check)
        self._gpu = gpu

    def _constant_address(self, data: Data) -> int:
        self.constants.append(derived(moved_to, self._gpu, data))
        return derived(_address, self.constants[-1])

    def _kernel(self, launch: DeviceLaunch, iterations: dict[Repeat, int]) -> DeviceCall:
        lowering = self._gpu.lowering
        if launch.grid[0] > _MOST_BLOCKS:
            raise ShapeError(f"{launch.work.summary} is too large for a GPU. Compute it in parts.")
        words = [self._word(word, iterations) for word in launch.words]
        slots, numbers, _, cursors = map(list, zip(*words, strict=True))
        if isinstance(launch.form, KernelForm):
            return DeviceCall(lowering.kernel(launch.form).bind, launch.grid, numbers, slots, cursors, launch.work)
        bind = functools.partial(_bind_product, lowering.tf32)
        return DeviceCall(bind, launch.form, numbers, slots, cursors, launch.work)

    def _word(self, word: Pointer | int, iterations: dict[Repeat, int]) -> Operand:
        if isinstance(word, Pointer):
            return Operand(*self._locate(*word, iterations), (), self._cursor(word.buffer))
        return Operand(NO_SLOT, word)

    def _view(self, placed: Placed, iterations: dict[Repeat, int]) -> _View:
        (buffer, offset, strides), shape = placed
        operand = self._word(0 if 0 in shape else Pointer(buffer, offset), iterations)
        return _View(shape, buffer.dtype, operand._replace(steps=[x * buffer.dtype.itemsize for x in strides]))

    def _host_step(self, host: Host, iterations: dict[Repeat, int]) -> Callable[[Frame], None]:
        inputs, outputs = ([self._view(x, iterations) for x in group] for group in (host.inputs, host.outputs))
        return functools.partial(_run_host_step, self._gpu, host.value, inputs, outputs)


class _View(NamedTuple):
    """An array in a frame, or in a constant."""

    shape: Shape
    dtype: DType
    operand: Operand

    def within(self, gpu: Gpu, frame: Frame) -> Staged:
        slot, start, steps, cursor = self.operand
        start += frame[-1][cursor] if cursor else 0
        start += 0 if slot == NO_SLOT else frame[slot].address
        return Staged(gpu, start, self.shape, steps, self.dtype)


def _run_host_step(gpu: Gpu, value: Value, inputs: list[_View], outputs: list[_View], frame: Frame) -> None:
    results = [np.empty(x.shape, x.dtype) for x in outputs]
    with switched(device=gpu.device):  # for a custom operator, whose arrays are where its caller's were
        run_on_host(value, [x.within(gpu, frame).read() for x in inputs], results)
    for output, result in zip(outputs, results, strict=True):
        output.within(gpu, frame).write(result)


def _address(data: DeviceArray) -> int:
    return int(data.address)
