"""From a panel product to its launch: tiles that keep a block of B in the second-level cache."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from autodiff.backends.cpu.kernels.descriptions import (
    PRODUCT_MOST_DEPTH,
    PRODUCT_MOST_ROWS,
    PRODUCT_ROW_AXES,
    ProductArguments,
)
from autodiff.backends.cpu.lowering.launches import CYCLE, Launch, Stream, even_tile
from autodiff.compiler.loop_ir import CACHE_LINE, Buffer, Product
from autodiff.compiler.loop_stages import Axis
from autodiff.compiler.steps import Work
from autodiff.core.dtypes import INT64, Data

_BLOCK_BYTES = 192 * 1024  # of B, for one pass over a tile
_CACHED_BYTES = 1 << 19  # operands up to this size are not worth prefetching
_ROWS = 144
_ROWS_AHEAD = 24  # of a transposed A: far enough to reach the next cache line
# Tiles are halved until there are this many, unless that would take them below this many cycles.
# The last pair keeps a tile of a very deep product short, since Ctrl-C waits for it.
_SPLITS = ((8, 12_000), (32, 600_000), (math.inf, 30_000_000))
_UNEVEN = range(3, 16, 2)  # numbers of tiles that share out badly


def _merged(shape: Sequence[int], *patterns: Sequence[int]) -> list[list[int]]:
    """[size, stride in each pattern] for each axis, with neighbours merged where all patterns allow."""
    axes: list[list[int]] = []
    for size, *strides in zip(shape, *patterns, strict=True):
        if axes and axes[-1][1:] == [size * stride for stride in strides]:
            axes[-1] = [axes[-1][0] * size, *strides]
        elif size > 1:
            axes.append([size, *strides])
    return axes


def _depth_table(axes: list[list[int]]) -> tuple[Data, int]:
    """A's offsets along the depth for as many steps of its outermost axis as fit one pass, and the stride of that."""
    (size, stride), *inner = axes or [[1, 0]]
    steps = even_tile(size, max(PRODUCT_MOST_DEPTH // math.prod(count for count, _ in inner), 1))
    offsets = np.zeros(1, INT64)
    for count, step in [(steps, stride), *inner]:
        offsets = (offsets[:, None] + step * np.arange(count)).reshape(-1)
    return offsets, steps * stride


@functools.lru_cache(maxsize=1024)
def _row_tiles(sizes: tuple[int, ...], most: int, strip: int) -> list[int]:
    """Tiles of the row axes, innermost first, that hold about `most` rows and fill strips of `strip` well."""
    tiles = []
    rows = 1
    for size in sizes:

        def waste(tile: int) -> float:
            whole, rest = divmod(size, tile)  # noqa: B023
            strips = whole * -(-tile * rows // strip) + -(-rest * rows // strip)  # noqa: B023
            return strips * (1 + 0.02 * most / (tile * rows))  # noqa: B023

        fitting = max(min(size, most // rows, PRODUCT_MOST_ROWS // rows), 1)
        tiles.append(size if fitting == size else min(range(-(-fitting // 2), fitting + 1), key=waste))
        rows *= tiles[-1]
    return tiles


def tile_product(product: Product) -> Launch:
    """The launch that runs `product`."""
    (a, a_shape) = product.a
    (b, _) = product.b
    (c, c_shape) = product.c
    batch = product.batch
    form = product.form
    edge = len(c_shape) - 1
    columns = c_shape[-1]
    unit = form.dtype.itemsize
    batches = _merged(c_shape[:batch], a.strides[:batch], b.strides[:batch], c.strides[:batch])[::-1]
    rows = _merged(c_shape[batch:edge], a.strides[batch:edge], c.strides[batch:edge])[::-1]
    rows += [[1, 0, 0]] * (PRODUCT_ROW_AXES - len(rows))
    offsets, period_stride = _depth_table(_merged(a_shape[edge:], a.strides[edge:]))
    depth = math.prod(a_shape[edge:])
    block = even_tile(len(offsets), PRODUCT_MOST_DEPTH)

    row_count = math.prod(c_shape[batch:edge])
    batch_count = math.prod(c_shape[:batch])
    cycles = batch_count * max(row_count, 4) * max(columns, form.panel) * (depth + 16) / (2 * form.lanes)
    tall = even_tile(row_count, _ROWS, form.rows)
    wide = even_tile(columns, _BLOCK_BYTES // (block * unit), form.panel)

    def count() -> int:
        return batch_count * -(-row_count // tall) * -(-columns // wide)

    for wanted, least in _SPLITS:
        while count() < wanted and cycles / count() > 2 * least:
            if wide > form.panel and (wide > 2 * tall or tall <= 2 * form.rows or row_count <= _ROWS // 2):
                wide = even_tile(columns, wide // 2, form.panel) if wide > 2 * form.panel else form.panel
            elif tall > 2 * form.rows:
                tall = even_tile(row_count, tall // 2, form.rows)
            else:
                break
    while count() in _UNEVEN and wide > form.panel:
        wide = (wide - 1) // form.panel * form.panel

    row_tiles = _row_tiles(tuple(size for size, *_ in rows), tall, form.rows)
    grid = [Axis(columns, wide), *map(Axis, [x[0] for x in rows], row_tiles), *[Axis(x[0], 1) for x in batches]]
    a_steps, c_steps = ([axis[k] * tile for axis, tile in zip(rows, row_tiles, strict=True)] for k in (1, 2))
    streams = [
        Stream(a.buffer, a.offset, [0, *a_steps, *[x[1] for x in batches]]),
        Stream(b.buffer, b.offset, [wide // form.panel * b.strides[-3], *[0] * len(rows), *[x[2] for x in batches]]),
        Stream(c.buffer, c.offset, [wide, *c_steps, *[x[3] for x in batches]]),
        Stream(Buffer(len(offsets), INT64, data=offsets * unit), 0, [0] * len(grid)),
    ]
    scattered = rows[0][1] == 1 and len(offsets) > 1 and abs(offsets[1]) * unit > CACHE_LINE
    gather = int(scattered and wide > form.panel and form.panel * unit <= CACHE_LINE)  # a wider panel hides the misses
    b_strides = (b.strides[-2] * unit, b.strides[-3] * unit)
    ahead = block * b_strides[0] if depth > block else streams[1].steps[0] * unit
    strips = -(-math.prod(row_tiles) // form.rows)
    streamed = b.buffer.size * unit > _CACHED_BYTES
    share = -(-block * b_strides[0] // strips) if streamed and strips > 3 and b.strides[-2] == form.panel else 0
    distant = int(a.buffer.size * unit > _CACHED_BYTES and 2 * a.buffer.size > batch_count * row_count * depth)
    distant *= _ROWS_AHEAD if rows[0][1] == 1 else form.rows
    given = ProductArguments(
        depth, len(offsets), period_stride * unit, block, *b_strides, ahead, share, distant, gather
    )
    arguments = [*given, *[axis[k] * unit for k in (1, 2) for axis in rows]]
    summary = f"product {batch_count} x [{row_count}, {depth}] @ [{depth}, {columns}]"
    work = Work(summary, 2 * batch_count * row_count * columns * depth, 0, product.origins)
    return Launch(form, grid, streams, arguments, [c.buffer], cycles * CYCLE, work)
