"""The CPU's part of compiling: panel products and Winograd's transforms, vector loops in tiles, and the replay loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff.backends.cpu.lowering import winograd
from autodiff.backends.cpu.lowering.assembly import CpuAssembler
from autodiff.backends.cpu.lowering.blockwise_attention import expand_attention
from autodiff.backends.cpu.lowering.loop_tiling import tile_loop
from autodiff.backends.cpu.lowering.narrow_products import expand_contraction, in_whole_groups, tile_product
from autodiff.backends.cpu.runtime import arenas
from autodiff.backends.cpu.runtime.table import Table
from autodiff.compiler import convolutions
from autodiff.compiler import loop_ir as S
from autodiff.compiler.assembly import Assembler
from autodiff.compiler.build_plan import Lowering
from autodiff.compiler.expansion import Products
from autodiff.compiler.loop_ir import Buffer, Statement
from autodiff.compiler.pipeline import CompilingBackend
from autodiff.compiler.steps import Frame
from autodiff.primitives import Value
from autodiff.primitives.convolution import Moves


def _forward(x: Value, w: Value, moves: Moves, groups: int) -> Value:
    if groups == 1 and (tile := winograd.best_tile(x.shape, w.shape[0], moves)):
        return winograd.forward(x, w, moves, tile)
    if groups == 1:
        x, w = in_whole_groups(x, 1, w, 1)
    return convolutions.forward(x, w, moves, groups, expand_contraction)


def _backward_weight(x: Value, y: Value, moves: Moves, groups: int) -> Value:
    if groups == 1 and (tile := winograd.best_tile(x.shape, y.shape[1], moves)):
        return winograd.backward_weight(x, y, moves, tile)
    return convolutions.backward_weight(x, y, moves, groups, expand_contraction)


class CpuBackend(CompilingBackend):
    """The host's `Backend` and `Lowering`."""

    products = Products(
        expand_contraction, convolutions.Convolutions(_forward, _backward_weight).expand, expand_attention
    )
    empty: Any = staticmethod(np.empty)

    @property
    def lowering(self) -> Lowering:
        """Itself."""
        return self

    def arena_pool(self, size: int, scratch: bool) -> arenas.ArenaPool:
        """Where arenas of `size` bytes are kept."""
        arenas.tune_allocator()
        return arenas.arena_pool(size, scratch)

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


CPU_BACKEND = CpuBackend()
