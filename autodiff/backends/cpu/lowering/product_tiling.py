"""From a panel product to its launch: tiles that keep a block of B in the second-level cache."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autodiff.backends.cpu.kernels.descriptions import (
    PRODUCT_MOST_DEPTH,
    PRODUCT_MOST_ROWS,
    PRODUCT_ROW_AXES,
    Epilogue,
    ProductArguments,
    ProductForm,
)
from autodiff.backends.cpu.lowering.inline_bodies import inline_form
from autodiff.backends.cpu.lowering.launches import CYCLE, Launch, Stream, even_tile
from autodiff.backends.cpu.lowering.vectorising import DEAR, cost_of
from autodiff.compiler.loop_bodies import Body, address_unit
from autodiff.compiler.loop_ir import CACHE_LINE, Access, Buffer, Product
from autodiff.compiler.loop_stages import Axis
from autodiff.compiler.steps import Work
from autodiff.core.dtypes import INT64, Data, Shape
from autodiff.core.formulas import derived, is_long, same, typical

_BLOCK_BYTES = 192 * 1024  # of B, for one pass over a tile
_CACHED_BYTES = 1 << 19  # operands up to this size are not worth prefetching
_ROWS = 144
_ROWS_AHEAD = 24  # of a transposed A: far enough to reach the next cache line
# Tiles are halved until there are this many, unless that would take them below this many cycles.
# The last pair keeps a tile of a very deep product short, since Ctrl-C waits for it.
_SPLITS = ((8, 12_000), (32, 600_000), (math.inf, 30_000_000))
_UNEVEN = range(3, 16, 2)  # numbers of tiles that share out badly


Axes = tuple[Shape, ...]  # for each, its size and then its stride in some operands


def _merged(shape: Sequence[int], *patterns: Sequence[int]) -> Axes:
    """The axes, with neighbours merged where all patterns allow."""
    axes: list[Shape] = []
    for size, *strides in zip(shape, *patterns, strict=True):
        if axes and axes[-1][1:] == tuple([size * stride for stride in strides]):
            axes[-1] = (axes[-1][0] * size, *strides)
        elif is_long(size):
            axes.append((size, *strides))
    return tuple(axes)


def _period(axes: Axes) -> int:
    """As many steps of the outermost axis of the depth as fit one pass."""
    (size, _), *inner = axes
    return even_tile(size, max(PRODUCT_MOST_DEPTH // math.prod(count for count, _ in inner), 1))


def _depth_table(axes: Axes, unit: int) -> Data:
    """A's offsets in bytes along the depth, for one period."""
    (_, stride), *inner = axes
    offsets = np.arange(_period(axes), dtype=INT64) * (stride * unit)
    for count, step in inner:
        offsets = (offsets[:, None] + step * unit * np.arange(count)).reshape(-1)
    return offsets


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


class _Problem(NamedTuple):
    """The numbers that a product's tiles depend on."""

    form: ProductForm
    batch_count: int
    row_sizes: Shape  # innermost first
    columns: int
    depth_axes: Axes
    a_row_stride: int
    b_strides: Shape  # along the depth, and from panel to panel
    a_size: int
    b_size: int

    @property
    def depth(self) -> int:
        return math.prod(size for size, _ in self.depth_axes)


def _cut(problem: _Problem, block: int, cycles: float) -> tuple[int, int]:
    """The rows and the columns of a tile."""
    form, batch_count, row_sizes, columns, *_ = problem
    row_count = math.prod(row_sizes)
    tall = even_tile(row_count, _ROWS, form.rows)
    wide = even_tile(columns, _BLOCK_BYTES // (block * form.dtype.itemsize), form.panel)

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
    return tall, wide


@functools.lru_cache(maxsize=1024)
def _solved(problem: _Problem) -> tuple[Any, ...]:
    """The seconds that it takes, how far B moves to the next tile, the tile's sizes, and the kernel's arguments."""
    form, batch_count, row_sizes, columns, depth_axes, a_row_stride, b_strides, a_size, b_size = problem
    unit, depth, row_count = form.dtype.itemsize, problem.depth, math.prod(row_sizes)
    steps = _period(depth_axes)
    period = steps * depth // depth_axes[0][0]
    block = even_tile(period, PRODUCT_MOST_DEPTH)
    cycles = batch_count * max(row_count, 4) * max(columns, form.panel) * (depth + 16) / (2 * form.lanes)
    tall, wide = _cut(problem, block, cycles)
    row_tiles = _row_tiles(row_sizes, tall, form.rows)

    down, along = (stride * unit for stride in b_strides)
    b_step = wide // form.panel * b_strides[1]
    ahead = block * down if depth > block else b_step * unit
    strips = -(-math.prod(row_tiles) // form.rows)
    streamed = b_size * unit > _CACHED_BYTES
    share = -(-block * down // strips) if streamed and strips > 3 and b_strides[0] == form.panel else 0
    distant = int(a_size * unit > _CACHED_BYTES and 2 * a_size > batch_count * row_count * depth)
    distant *= _ROWS_AHEAD if a_row_stride == 1 else form.rows
    period_stride = steps * depth_axes[0][1] * unit
    given = ProductArguments(depth, period, period_stride, block, down, along, ahead, share, distant)
    return cycles * CYCLE, b_step, wide, *row_tiles, *given


def _summary(problem: _Problem) -> str:
    depth = problem.depth
    return f"product {problem.batch_count} x [{math.prod(problem.row_sizes)}, {depth}] @ [{depth}, {problem.columns}]"


def tile_product(product: Product) -> Launch:
    """The launch that runs `product`."""
    (a, a_shape) = product.a
    (b, _) = product.b
    (c, c_shape) = _unfinished_sums(product), product.c.shape
    body = Body()
    results = [*map(body.result, product.epilogue.stores)] if product.epilogue else []
    patterns = [strides for _, strides in body.streams]
    batch = product.batch
    edge = len(c_shape) - 1
    unit = product.form.dtype.itemsize
    batches = _merged(c_shape[:batch], *[x[:batch] for x in (a.strides, b.strides, c.strides, *patterns)])[::-1]
    rows = _merged(c_shape[batch:edge], *[x[batch:edge] for x in (a.strides, c.strides, *patterns)])[::-1]
    rows += ((1, 0, 0, *[0] * len(patterns)),) * (PRODUCT_ROW_AXES - len(rows))
    depth_axes = _merged(a_shape[edge:], a.strides[edge:]) or ((1, 0),)
    form = product.form._replace(packs=_is_worth_packing(product.form, rows[0][1], depth_axes[-1][1], c_shape[-1]))
    problem = _Problem(
        form=form,
        batch_count=math.prod(c_shape[:batch]),
        row_sizes=tuple(size for size, *_ in rows),
        columns=c_shape[-1],
        depth_axes=depth_axes,
        a_row_stride=rows[0][1],
        b_strides=(b.strides[-2], b.strides[-3]),
        a_size=a.buffer.size,
        b_size=b.buffer.size,
    )
    seconds, b_step, wide, *rest = derived(_solved, problem)
    row_tiles, given = rest[:PRODUCT_ROW_AXES], ProductArguments(*rest[PRODUCT_ROW_AXES:])

    grid = [Axis(problem.columns, wide), *map(Axis, problem.row_sizes, row_tiles), *[Axis(x[0], 1) for x in batches]]
    a_steps, c_steps = ([axis[k] * tile for axis, tile in zip(rows, row_tiles, strict=True)] for k in (1, 2))
    offsets = Buffer(given.period, INT64, data=derived(_depth_table, problem.depth_axes, unit))
    streams = [
        Stream(a.buffer, a.offset, [0, *a_steps, *[x[1] for x in batches]]),
        Stream(b.buffer, b.offset, [b_step, *[0] * len(rows), *[x[2] for x in batches]]),
        Stream(c.buffer, c.offset, [wide, *c_steps, *[x[3] for x in batches]]),
        Stream(offsets, 0, [0] * len(grid)),
    ]
    arguments = [*given, *[axis[k] * unit for k in (1, 2) for axis in rows]]
    work = Work(derived(_summary, problem), 2 * math.prod(c_shape) * problem.depth, 0, product.origins)
    if product.epilogue:
        moves = []
        for k, ((buffer, strides), offset) in enumerate(body.streams.items()):
            row_steps = [axis[3 + k] * tile for axis, tile in zip(rows, row_tiles, strict=True)]
            streams.append(Stream(buffer, offset, [wide * strides[-1], *row_steps, *[x[4 + k] for x in batches]]))
            moves.append(tuple([axis[3 + k] * address_unit(buffer) for axis in rows[::-1]]))
            arguments += [*moves[-1], strides[-1] * address_unit(buffer)]
        arguments += body.arguments
        is_dear = cost_of(product.epilogue) > DEAR
        width = 2 * form.lanes if is_dear and form.vectors % 2 == 0 else form.lanes
        inline = inline_form(body, width, PRODUCT_ROW_AXES + 1, results)
        form = form._replace(epilogue=Epilogue(inline, tuple(_row_table(x, moves) for x in moves), is_dear))
    return Launch(form, grid, streams, arguments, [c.buffer, *product.writes()], seconds, work)


def _is_worth_packing(form: ProductForm, row_stride: int, depth_stride: int, columns: int) -> bool:
    """Whether A is transposed, and used for many panels. A panel wider than a cache line hides its misses."""
    unit = form.dtype.itemsize
    is_scattered = same(row_stride, 1) and abs(typical(depth_stride)) * unit > CACHE_LINE
    return is_scattered and form.rows > 1 and typical(columns) > 4 * form.panel and form.panel * unit <= CACHE_LINE


def _unfinished_sums(product: Product) -> Access:
    """Where sums wait for the next pass: in what the epilogue will overwrite, if it has such a result."""
    c = product.c.access
    stores = product.epilogue.stores if product.epilogue else ()
    return next((store.access for store in stores if store.access.buffer.dtype == c.buffer.dtype), c)


def _row_table(strides: Shape, all_strides: Sequence[Shape]) -> int | None:
    if same(strides, (0,) * len(strides)):
        return None
    return next(k for k, other in enumerate(all_strides) if same(strides, other))
