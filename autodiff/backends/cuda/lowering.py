"""A GPU's part of compiling: cuBLAS's products, loops shared among threads, and tables of launches."""

from __future__ import annotations

import collections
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
from autodiff.compiler import statements as S
from autodiff.compiler.expansion import Products
from autodiff.compiler.statements import Buffer, Statement
from autodiff.core.device_arrays import DeviceArray
from autodiff.core.dtypes import UINT8
from autodiff.primitives import Value
from autodiff.runtime.table import Frame

if TYPE_CHECKING:
    from autodiff.backends.cuda.gpu import Gpu

_MOST_KERNELS = 4096  # that stay loaded although no Plan holds them

_CONVOLUTIONS = convolutions.Convolutions(
    functools.partial(convolutions.forward, contract=expand_contraction),
    functools.partial(convolutions.backward_weight, contract=expand_contraction),
)


class _PoolShelf:
    """Lends arenas straight from the pool, to which they return when they are dropped."""

    def __init__(self, lowering: CudaLowering, size: int) -> None:
        self._lowering, self._size = lowering, size
        self.idle: collections.deque[Any] = collections.deque(maxlen=0)

    def borrow(self) -> DeviceArray | None:
        return self._lowering.arena(self._size) if self._size else None


class CudaLowering:
    """The `Lowering` for one GPU."""

    products = Products(expand_contraction, _CONVOLUTIONS.expand)

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self.empty = gpu, gpu.empty
        self.tf32 = allows_tf32()  # read once, so that eager and hybridized calls agree
        self.streams = gpu.within(Streams, gpu)
        self.kernel = functools.lru_cache(_MOST_KERNELS)(functools.partial(Kernel, gpu))

    def arena(self, size: int) -> DeviceArray:
        """New aligned bytes."""
        return self.empty((size,), UINT8)

    def shelf(self, size: int, scratch: bool) -> _PoolShelf:
        """What lends arenas of `size` bytes."""
        return _PoolShelf(self, size)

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
