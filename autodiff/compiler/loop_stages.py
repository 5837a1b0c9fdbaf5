"""What tiling does to a loop on any device: merging its axes, cutting a long reduction in two, and describing it."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from autodiff import primitives as P
from autodiff.compiler import loop_ir as S
from autodiff.compiler.loop_ir import Access, Buffer, Loop
from autodiff.compiler.steps import Work
from autodiff.core.dtypes import FLOAT64, Shape, computed_in, is_float
from autodiff.core.formulas import derived, same, typical


class Axis(NamedTuple):
    """One axis of a grid."""

    size: int
    tile: int

    @property
    def count(self) -> int:
        """The number of tiles."""
        return 1 if same(self.size, self.tile) else derived(_tile_count, self.size, self.tile)


def _tile_count(size: int, tile: int) -> int:
    return -(-size // tile)


def coalesced(loop: Loop) -> Loop:
    """The loop with neighbouring axes merged wherever every access walks them as one, and at least one axis."""
    patterns = {access.strides for access in loop.accesses()}
    sizes = list(loop.shape[:1]) or [1]
    for axis in range(1, len(loop.shape)):
        if all(strides[axis - 1] == strides[axis] * loop.shape[axis] for strides in patterns):
            sizes[-1] *= loop.shape[axis]
        else:
            sizes.append(loop.shape[axis])
    if tuple(sizes) == loop.shape:
        return loop
    merged = loop.remapped(tuple(sizes), lambda x: x.viewed(loop.shape, P.RESHAPE, shape=tuple(sizes)))
    assert merged
    return merged


def in_two_stages(
    loop: Loop, grid: list[Axis], kept: int, across: bool
) -> tuple[Loop, list[Loop], dict[Buffer, list[int]]]:
    """The loop writing one partial result for each tile, the loops that combine those, and the partials' steps."""
    shape = (*loop.shape[:kept], *[axis.count for axis in grid[kept:]])
    order = None if across else [*range(kept, len(shape)), *range(kept)]
    stores = []
    later = []
    steps = {}
    for store in loop.stores:
        if store.fold:
            dtype = store.value.dtype
            partial = S.fresh(shape, computed_in(dtype), order)
            tiles = [axis.tile for axis in grid[:kept]] + [1] * (len(shape) - kept)
            steps[partial.buffer] = [stride * tile for stride, tile in zip(partial.strides, tiles, strict=True)]
            terms = S.load(partial)
            if store.fold.rounds and is_float(dtype) and dtype != FLOAT64:
                terms = S.apply(P.PRIMITIVES["cast"], FLOAT64, terms, dtype=FLOAT64)
            later.append(store._replace(value=terms))
            within_tile = (*partial.strides[:kept], *[0] * (len(shape) - kept))
            store = store._replace(access=partial._replace(strides=within_tile))
        stores.append(store)
    return Loop(loop.shape, stores, loop.origins), [Loop(shape, later, loop.origins)], steps


def loop_work(loop: Loop) -> Work:
    """What a profile says of a loop."""
    moved = sum(_touched(x, loop.shape) * x.buffer.dtype.itemsize for x in dict.fromkeys(loop.accesses()))
    reduces = any(store.fold for store in loop.stores)
    return Work(derived(_summary, reduces, loop.shape), 0, moved, loop.origins)


def _touched(access: Access, shape: Shape) -> int:
    reached = math.prod(itertools.compress(shape, typical(access.strides)))
    return min(reached, access.buffer.size, key=typical)


def _summary(reduces: bool, shape: Shape) -> str:
    return f"{'reduce' if reduces else 'loop'} {list(shape)}"
