"""A GPU's part of compiling: cuBLAS's products, loops shared among threads, and tables of launches."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from autodiff.backends.cuda.assembly import CudaAssembler, Kernel
from autodiff.backends.cuda.checks import defer_checks
from autodiff.backends.cuda.cublas import allows_tf32
from autodiff.backends.cuda.merging import merge
from autodiff.backends.cuda.products import expand_contraction, tile_product
from autodiff.backends.cuda.streams import Streams
from autodiff.backends.cuda.table import DeviceTable
from autodiff.backends.cuda.tiling import tile_loop
from autodiff.compiler import convolutions
from autodiff.compiler import loop_ir as S
from autodiff.compiler.expansion import Products
from autodiff.compiler.loop_ir import Buffer, Statement
from autodiff.compiler.plan import FreshArenas
from autodiff.compiler.steps import Frame
from autodiff.core.device_arrays import DeviceArray
from autodiff.core.dtypes import FLOAT16, UINT8, bfloat16
from autodiff.primitives import Value

if TYPE_CHECKING:
    from autodiff.backends.cuda.gpu import Gpu

_MOST_KERNELS = 4096  # that stay loaded although no Plan holds them
_MULTIPLIES_BFLOAT16 = (8, 0)  # the first compute capability


def _products(capability: tuple[int, int]) -> Products:
    halves = (FLOAT16, bfloat16()) if capability >= _MULTIPLIES_BFLOAT16 else (FLOAT16,)
    contract = functools.partial(expand_contraction, halves)
    forward = functools.partial(convolutions.forward, contract=contract)
    backward_weight = functools.partial(convolutions.backward_weight, contract=contract)
    return Products(contract, convolutions.Convolutions(forward, backward_weight).expand)


class CudaLowering:
    """The `Lowering` for one GPU."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self.empty = gpu.empty
        self.products = _products(gpu.capability)
        self.tf32 = allows_tf32()  # read once, so that eager and hybridized calls agree
        self.streams = gpu.within(Streams, gpu)
        self.kernel = functools.lru_cache(_MOST_KERNELS)(functools.partial(Kernel, gpu))

    def arena(self, size: int) -> DeviceArray:
        """New aligned bytes."""
        return self.empty((size,), UINT8)

    def arena_pool(self, size: int, scratch: bool) -> FreshArenas:
        """What lends arenas of `size` bytes."""
        return FreshArenas(self, size)

    def tile(self, statements: list[Statement], is_update: bool) -> list[Any]:
        """Launches in place of the loops and products."""
        steps = S.tiled(defer_checks(statements), tile_loop, tile_product)
        return merge(steps) if is_update else steps

    def assembler(
        self, places: dict[Buffer, tuple[int, int]], explain: Callable[[Value, Frame], None]
    ) -> CudaAssembler:
        """What gives launches their code and their addresses."""
        return CudaAssembler(self._gpu, places, explain)

    def table(self, calls: Sequence[Any], written: Sequence[int], is_update: bool) -> DeviceTable:
        """What launches the calls."""
        return DeviceTable(self._gpu, calls, written)
