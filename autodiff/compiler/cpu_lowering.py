"""The CPU's part of compiling: panel products and Winograd's transforms, vector loops in tiles, and the replay loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff.compiler import convolutions, winograd
from autodiff.compiler import statements as S
from autodiff.compiler.assembly import Assembler, CpuAssembler
from autodiff.compiler.contractions import expand_contraction
from autodiff.compiler.expansion import Products
from autodiff.compiler.loop_tiling import tile_loop
from autodiff.compiler.product_tiling import tile_product
from autodiff.compiler.statements import Buffer, Statement
from autodiff.primitives import Value
from autodiff.primitives.convolution import Moves
from autodiff.runtime import arenas
from autodiff.runtime.table import Frame, Table


def _forward(x: Value, w: Value, moves: Moves, groups: int) -> Value:
    if groups == 1 and (tile := winograd.best_tile(x.shape, w.shape[0], moves)):
        return winograd.forward(x, w, moves, tile)
    return convolutions.forward(x, w, moves, groups, expand_contraction)


def _backward_weight(x: Value, y: Value, moves: Moves, groups: int) -> Value:
    if groups == 1 and (tile := winograd.best_tile(x.shape, y.shape[1], moves)):
        return winograd.backward_weight(x, y, moves, tile)
    return convolutions.backward_weight(x, y, moves, groups, expand_contraction)


class CpuLowering:
    """The `Lowering` for the host."""

    products = Products(expand_contraction, convolutions.Convolutions(_forward, _backward_weight).expand)
    empty: Any = staticmethod(np.empty)

    def shelf(self, size: int, scratch: bool) -> arenas.Shelf:
        """Where arenas of `size` bytes are kept."""
        arenas.prime_allocator()
        return arenas.shelf(size, scratch)

    def arena(self, size: int) -> Any:
        """New aligned bytes."""
        return arenas.allocate(size)

    def tile(self, statements: list[Statement], is_update: bool) -> list[Any]:
        """Launches in place of the loops and products. In an update, denormals may count as zero."""
        return S.tiled(statements, lambda loop: tile_loop(loop, is_update), tile_product)

    def assembler(self, places: dict[Buffer, tuple[int, int]], explain: Callable[[Value, Frame], None]) -> Assembler:
        """What gives launches their machine code and their addresses."""
        return CpuAssembler(places, explain)

    def table(self, calls: Sequence[Any], written: Sequence[int], is_update: bool) -> Table:
        """Instructions for the replay loop. An update never pauses."""
        return Table(calls, atomic=is_update)


CPU_LOWERING = CpuLowering()
