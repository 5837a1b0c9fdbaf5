"""From a loop to launches: its tiles, and the kernel's description.

Tiles depend on shapes alone, so results are the same for any number of threads. A long reduction is
cut into tiles whose partial results a second loop combines, in float64 if they are sums.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from autodiff import primitives as P
from autodiff.backends.cpu.lowering.inline_bodies import step_of
from autodiff.backends.cpu.lowering.launches import CYCLE, Launch, Stream, even_tile
from autodiff.backends.cpu.lowering.vectorising import choose_vectors, is_crosswise
from autodiff.backends.cpu.runtime.target import current_target
from autodiff.compiler.codegen.descriptions import LoopForm, Op, Step, Tail
from autodiff.compiler.fusion import in_memory_order
from autodiff.compiler.loop_bodies import Body, address_unit
from autodiff.compiler.loop_ir import Buffer, Loop
from autodiff.compiler.loop_stages import Axis, coalesced, in_two_stages, loop_work
from autodiff.core.dtypes import Shape
from autodiff.core.formulas import derived, is_free, same, typical, typical_size

_TILE_CYCLES = 30_000
_LONGEST_SUM = 256  # float32 additions into one lane before a wider total takes over
_STRIDED_ROWS = 32  # rows that a tile of a large column sum walks at once
_RUN = 64  # elements of each operand that a tile should find side by side
_LONGEST_SCATTER = 2**20  # elements in one tile of a scatter, since Ctrl-C waits for it
_MOST_SCATTERS = 2**12  # launches that one is cut into
_LEAST_HELD_LOADS, _LEAST_HELD_STEPS = 8, 4
_MISSES = 8  # how many times longer it takes than its instructions, writing all over memory


class _Walk(NamedTuple):
    """What tiles depend on, beside sizes and strides."""

    vector: int
    width: int
    across: int | None
    reduced: Shape
    serial: Shape
    volume: int  # the elements that a tile should have
    narrow: bool  # whether it sums in less than float64


def tile_loop(loop: Loop, flush: bool = False, whole: bool = False) -> list[Launch]:
    """The launches that run `loop`; with `flush`, denormals may count as zero.

    If it is to stay `whole`, a scatter is not cut, nor is a reduction along a free size.
    """
    loop = coalesced(loop)
    shape = loop.shape
    work = loop_work(loop)
    accesses = list(dict.fromkeys(loop.accesses()))
    folds = [store for store in loop.stores if store.fold]
    sequential = next((store for store in loop.stores if store.fold or store.position), None)
    fixed = [axis for axis in range(len(shape)) if sequential and not sequential.access.strides[axis]]
    reduced, serial = (fixed, []) if folds else ([], fixed)

    vector, width, tail, cycles, across = choose_vectors(loop, serial)
    narrow = any(store.fold and store.fold.rounds and store.value.dtype.itemsize < 8 for store in loop.stores)
    walk = _Walk(vector, width, across, tuple(reduced), tuple(serial), int(_TILE_CYCLES / cycles) + 1, narrow)
    tiles = _chosen_tiles(shape, tuple(dict.fromkeys(x.strides for x in accesses)), walk, whole)
    if serial and not whole and not is_free(shape) and typical_size(tiles) > 2 * _LONGEST_SCATTER:
        return _in_turn(loop, serial[0], min(typical_size(tiles) // _LONGEST_SCATTER, _MOST_SCATTERS), flush)

    order = sorted(range(len(shape)), key=lambda axis: (axis in reduced, axis == vector, axis == across))
    grid = [Axis(shape[axis], tiles[axis]) for axis in order]
    loop = loop.permuted(order)
    later: list[Loop] = []
    partial_steps: dict[Buffer, list[int]] = {}
    kept = len(shape) - len(reduced)
    is_along_rows = reduced == [vector] and kept > 0  # which are seldom long enough for two stages
    if any((is_free(axis.count) and not is_along_rows) or axis.count > 1 for axis in grid[kept:]):
        loop, later, partial_steps = in_two_stages(loop, grid, kept, vector in reduced)

    body = Body()
    results = tuple(map(body.result, loop.stores))
    steps = tuple(step_of(strides[order.index(vector)]) for _, strides in body.streams)
    if across is not None:
        crosswise = [key for key in body.streams if is_crosswise(*key, -2, -1) and key[0] not in loop.writes()]
        steps = tuple(Step.CROSSWISE if key in crosswise else x for key, x in zip(body.streams, steps, strict=True))
    flush = flush and current_target().triple.startswith("x86")
    assert tail is not Tail.MASKED or Step.ANY not in steps
    form = LoopForm(width, tail, kept, len(reduced), vector in reduced, flush, steps, tuple(body.lines), results)
    if across is None and not sequential:
        form = form._replace(held=_held(loop, body))
    streams = [
        Stream(
            buffer,
            offset,
            (partial_steps.get(buffer) or [s * a.tile for s, a in zip(strides, grid, strict=True)])[::-1],
        )
        for (buffer, strides), offset in body.streams.items()
    ]
    arguments = [
        stride * address_unit(buffer) for buffer, strides in body.streams for stride in strides
    ] + body.arguments
    launch = Launch(form, grid[::-1], streams, arguments, loop.writes(), math.prod(shape) * cycles * CYCLE, work)
    return [launch, *[x for second in later for x in tile_loop(in_memory_order(second), whole=True)]]


def _held(loop: Loop, body: Body) -> tuple[int, ...]:
    """The operands that do not move along the axis outside the vectors, if they make up many of the loop's loads."""
    if len(loop.shape) < 2 or typical(loop.shape[-2]) < _LEAST_HELD_STEPS:
        return ()
    written = {x.root for x in loop.writes()}
    held = [k for k, (x, strides) in enumerate(body.streams) if same(strides[-2], 0) and x.root not in written]
    loads = sum(line.op is Op.LOAD and line.detail.operand in held for line in body.lines)
    return tuple(held) if loads >= _LEAST_HELD_LOADS else ()


def _in_turn(loop: Loop, axis: int, count: int, flush: bool) -> list[Launch]:
    """A long scatter as about `count` launches that follow each other along `axis`."""
    launches = []
    step = -(-loop.shape[axis] // count)
    for start in range(0, loop.shape[axis], step):
        spans = P.spans_of(loop.shape, {axis: slice(start, start + step)})
        part = loop.remapped(tuple(x.length for x in spans), lambda x: x.viewed(loop.shape, P.SLICE, spans=spans))  # noqa: B023
        assert part
        launches += tile_loop(part, flush, whole=True)
    for launch in launches:
        launch.seconds *= _MISSES
    return launches


def _chosen_tiles(shape: Shape, patterns: tuple[Shape, ...], walk: _Walk, whole: bool) -> list[int]:
    """Tiles for these sizes. Those of a fixed axis that is reduced are fixed, since its stages follow from them."""
    if not is_free((shape, patterns)):
        return list(_tiles(shape, patterns, walk))
    usual = _tiles(typical(shape), typical(patterns), walk)
    tiles = list(derived(_refitted_tiles, shape, typical(patterns), walk) if is_free(shape) else usual)
    for axis in walk.reduced:
        if not is_free(shape[axis]):
            tiles[axis] = usual[axis]
        elif whole:
            tiles[axis] = shape[axis]
    return tiles


def _refitted_tiles(shape: Shape, patterns: tuple[Shape, ...], walk: _Walk) -> Shape:
    """Those of the next round shape, which are mostly known already, evened out for this one."""
    rounded = tuple([-(-size >> (shift := max(size.bit_length() - 3, 0))) << shift for size in shape])
    tiles = list(_tiles(rounded, patterns, walk))
    for axis, size in enumerate(shape):
        if size != rounded[axis]:
            tiles[axis] = even_tile(size, tiles[axis], walk.width if axis in (walk.vector, walk.across) else 1)
    return tuple(tiles)


@functools.lru_cache(maxsize=4096)
def _tiles(shape: Shape, patterns: tuple[Shape, ...], walk: _Walk) -> Shape:
    vector, width, across, reduced, serial, volume, narrow = walk
    tiles = [size if axis in serial else 1 for axis, size in enumerate(shape)]

    def grow(axis: int, wanted: int) -> None:
        tiles[axis] = max(tiles[axis], even_tile(shape[axis], wanted, width if axis == vector else 1))

    if reduced:
        room = (_LONGEST_SUM if narrow else 16 * _LONGEST_SUM) * (width if vector in reduced else 1)
        count = math.prod(shape[axis] for axis in reduced)
        if vector not in reduced and math.prod(shape) > 2 * volume and count > 2 * _STRIDED_ROWS:
            room = min(room, max(_STRIDED_ROWS, volume // shape[vector]))
        for axis in sorted(reduced, key=lambda axis: (axis == vector, axis), reverse=True):
            grow(axis, room)
            room = max(room // tiles[axis], 1)
    grow(vector, _RUN)
    for strides in patterns:  # a transposing loop works in blocks
        run = 1
        for axis in sorted(range(len(shape)), key=lambda axis: abs(strides[axis])):
            if abs(strides[axis]) == run and run < _RUN and axis not in reduced:
                grow(axis, _RUN // run)
                run *= tiles[axis]
    for axis in reversed(range(len(shape))):
        if axis not in reduced:
            grow(axis, volume * tiles[axis] // math.prod(tiles))
    counts = [-(-size // tile) for size, tile in zip(shape, tiles, strict=True)]
    if math.prod(counts) in (3, 5, 7):  # an even number shares out better
        axis = counts.index(max(counts))
        tiles[axis] = even_tile(shape[axis], -(-shape[axis] // (counts[axis] + 1)), width if axis == vector else 1)
    if across is not None:
        tiles[across] = even_tile(shape[across], tiles[across], width)
    return tuple(tiles)
