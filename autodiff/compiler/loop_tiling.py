"""From a loop to launches: the vectorised axis, the tiles, and the kernel's description.

Tiles depend on shapes alone, so results are the same for any number of threads. A long reduction is
cut into tiles whose partial results a second loop combines, in float64 if they are sums.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autodiff import primitives as P
from autodiff.compiler import statements as S
from autodiff.compiler.fusion import in_memory_order
from autodiff.compiler.launches import CYCLE, Axis, Launch, Stream, Work, even_tile
from autodiff.compiler.statements import Access, Buffer, Expr, Loop, Store
from autodiff.core.dtypes import FLOAT32, FLOAT64, DType, Scalar, Shape
from autodiff.kernels.forms import Line, LoopForm, Op, Place, Result, Step, Tail
from autodiff.runtime.target import current_target

_TILE_CYCLES = 30_000
_ACCESS_CYCLES = 3  # to load or store a vector that is seldom in the nearest cache
_LONGEST_SUM = 256  # float32 additions into one lane before a wider total takes over
_STRIDED_ROWS = 32  # rows that a tile of a large column sum walks at once
_RUN = 64  # elements of each operand that a tile should find side by side
_LEAST_TRANSPOSED = 2048  # elements; for fewer, the longer kernel is not worth compiling
_LONGEST_SCATTER = 2**20  # elements in one tile of a scatter, since Ctrl-C waits for it
_MOST_SCATTERS = 2**12  # launches that one is cut into
_MISSES = 8  # how many times longer it takes than its instructions, writing all over memory
_LEAST_MASKED = 4  # elements along an axis; fewer are as quick one at a time
_LITERALS = (0, 1, -1, 2, 0.5)


def tile_loop(loop: Loop, flush: bool = False, whole: bool = False) -> list[Launch]:
    """The launches that run `loop`; with `flush`, denormals may count as zero. A `whole` scatter is not cut."""
    loop = _coalesced(loop)
    shape, accesses, nodes = loop.shape, list(dict.fromkeys(loop.accesses())), loop.nodes
    folds = [store for store in loop.stores if store.fold]
    sequential = next((store for store in loop.stores if store.fold or store.position), None)
    fixed = [axis for axis in range(len(shape)) if sequential and not sequential.access.strides[axis]]
    reduced, serial = (fixed, []) if folds else ([], fixed)

    lanes = current_target().vector_bytes // (8 if any(node.dtype == FLOAT64 for node in nodes) else 4)
    operations = sum(node.detail[0].cost if node.op is Op.APPLY else 0 for node in nodes)

    maskable = current_target().has_masks and all(x.is_load for x in loop.loads())
    maskable = maskable and not any(store.position for store in loop.stores)

    def takes_a_mask(axis: int) -> bool:
        return maskable and shape[axis] >= _LEAST_MASKED and all(x.strides[axis] in (0, 1) for x in accesses)

    def cycles_per_element(axis: int) -> float:
        if shape[axis] < lanes and takes_a_mask(axis):
            return (operations / 2 + _ACCESS_CYCLES * len(accesses) + 8) / shape[axis]
        if shape[axis] < lanes or axis in serial:
            return (operations + len(accesses)) / 2 + 8 / shape[axis]
        strided = [x for x in accesses if x.strides[axis] not in (0, 1) and x.buffer is not S.NOWHERE]
        stores = sum(store.access in strided for store in loop.stores if not store.fold)
        return (operations / 2 + _ACCESS_CYCLES * len(accesses)) / lanes + len(strided) + stores / 2 + 8 / shape[axis]

    vector = min(reversed(range(len(shape))), key=cycles_per_element)
    width = 1 if vector in serial else 2 * lanes if 0 < len(folds) < 3 and shape[vector] % (2 * lanes) == 0 else lanes
    cycles = cycles_per_element(vector)
    across = None if sequential else _crosswise_axis(loop, vector, width)
    tiles = _tiles(loop, accesses, vector, width, reduced, serial, int(_TILE_CYCLES / cycles) + 1)
    if serial and math.prod(tiles) > 2 * _LONGEST_SCATTER and not whole:
        return _in_turn(loop, serial[0], min(math.prod(tiles) // _LONGEST_SCATTER, _MOST_SCATTERS), flush)

    if across is not None:
        tiles[across] = even_tile(shape[across], tiles[across], width)
    order = sorted(range(len(shape)), key=lambda axis: (axis in reduced, axis == vector, axis == across))
    grid = [Axis(shape[axis], tiles[axis]) for axis in order]
    loop = loop.permuted(order)
    later: list[Loop] = []
    partial_steps: dict[Buffer, list[int]] = {}
    kept = len(shape) - len(reduced)
    if any(axis.count > 1 for axis in grid[kept:]):
        loop, later, partial_steps = _in_two_stages(loop, grid, kept, vector in reduced)

    body = _Body()
    results = tuple(map(body.result, loop.stores))
    steps = tuple(_step(strides[order.index(vector)]) for _, strides in body.streams)
    if across is not None:
        crosswise = [key for key in body.streams if _is_crosswise(*key, -2, -1) and key[0] not in loop.writes()]
        steps = tuple(Step.CROSSWISE if key in crosswise else x for key, x in zip(body.streams, steps, strict=True))
    ragged = across is None and shape[vector] % width != 0
    tail = Tail.NONE if not ragged else Tail.MASKED if takes_a_mask(vector) else Tail.LANES
    flush = flush and current_target().triple.startswith("x86")
    assert tail is not Tail.MASKED or Step.ANY not in steps
    form = LoopForm(width, tail, kept, len(reduced), vector in reduced, flush, steps, tuple(body.lines), results)
    streams = [
        Stream(
            buffer,
            offset,
            (partial_steps.get(buffer) or [s * a.tile for s, a in zip(strides, grid, strict=True)])[::-1],
        )
        for (buffer, strides), offset in body.streams.items()
    ]
    arguments = [stride * _unit(buffer) for buffer, strides in body.streams for stride in strides] + body.arguments
    moved = sum(min(x.extent(shape), x.buffer.size) * x.buffer.dtype.itemsize for x in accesses)
    work = Work(f"{'reduce' if folds else 'loop'} {list(shape)}", 0, moved, loop.origins)
    launch = Launch(form, grid[::-1], streams, arguments, loop.writes(), math.prod(shape) * cycles * CYCLE, work)
    return [launch, *[x for second in later for x in tile_loop(in_memory_order(second))]]


def _in_turn(loop: Loop, axis: int, count: int, flush: bool) -> list[Launch]:
    """A long scatter as about `count` launches that follow each other along `axis`."""
    launches, step = [], -(-loop.shape[axis] // count)
    for start in range(0, loop.shape[axis], step):
        spans = P.spans_of(loop.shape, {axis: slice(start, start + step)})
        part = loop.remapped(tuple(map(len, spans)), lambda x: x.viewed(loop.shape, P.SLICE, spans=spans))  # noqa: B023
        assert part
        launches += tile_loop(part, flush, whole=True)
    for launch in launches:
        launch.seconds *= _MISSES
    return launches


def _is_crosswise(buffer: Buffer, strides: Shape, across: int, vector: int) -> bool:
    return buffer is not S.NOWHERE and strides[across] == 1 and strides[vector] not in (0, 1)


def _crosswise_axis(loop: Loop, vector: int, width: int) -> int | None:
    """An axis along which strided loads are contiguous, if squares of them can be transposed in registers.

    Squares may overlap, so the loop must not read what it writes.
    """
    loads, shape = loop.loads(), loop.shape
    if shape[vector] < width or math.prod(shape) < _LEAST_TRANSPOSED or not all(x.is_load for x in loads):
        return None
    if not {x.root for x in loop.reads()}.isdisjoint(x.root for x in loop.writes()):
        return None
    for axis in range(len(shape)):
        found = {x.access for x in loads if _is_crosswise(x.access.buffer, x.access.strides, axis, vector)}
        if shape[axis] >= width and 0 < len(found) == len({x.buffer for x in found}) <= 2:
            return axis
    return None


def _unit(buffer: Buffer) -> int:
    return 1 if buffer is S.NOWHERE else buffer.dtype.itemsize


def _step(stride: int) -> Step:
    return {0: Step.NONE, 1: Step.UNIT}.get(stride, Step.ANY)


def _coalesced(loop: Loop) -> Loop:
    """The loop with neighbouring axes merged wherever every access walks them as one, and at least one axis."""
    patterns, sizes = {access.strides for access in loop.accesses()}, list(loop.shape[:1]) or [1]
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


def _tiles(
    loop: Loop, accesses: list[Access], vector: int, width: int, reduced: list[int], serial: list[int], volume: int
) -> list[int]:
    shape = loop.shape
    tiles = [size if axis in serial else 1 for axis, size in enumerate(shape)]

    def grow(axis: int, wanted: int) -> None:
        tiles[axis] = max(tiles[axis], even_tile(shape[axis], wanted, width if axis == vector else 1))

    if reduced:
        narrow = any(store.fold and store.fold.rounds and store.value.dtype.itemsize < 8 for store in loop.stores)
        room = (_LONGEST_SUM if narrow else 16 * _LONGEST_SUM) * (width if vector in reduced else 1)
        count = math.prod(shape[axis] for axis in reduced)
        if vector not in reduced and math.prod(shape) > 2 * volume and count > 2 * _STRIDED_ROWS:
            room = min(room, max(_STRIDED_ROWS, volume // shape[vector]))
        for axis in sorted(reduced, key=lambda axis: (axis == vector, axis), reverse=True):
            grow(axis, room)
            room = max(room // tiles[axis], 1)
    grow(vector, _RUN)
    for access in accesses:  # a transposing loop works in blocks
        run = 1
        for axis in sorted(range(len(shape)), key=lambda axis: abs(access.strides[axis])):
            if abs(access.strides[axis]) == run and run < _RUN and axis not in reduced:
                grow(axis, _RUN // run)
                run *= tiles[axis]
    for axis in reversed(range(len(shape))):
        if axis not in reduced:
            grow(axis, volume * tiles[axis] // math.prod(tiles))
    counts = [-(-size // tile) for size, tile in zip(shape, tiles, strict=True)]
    if math.prod(counts) in (3, 5, 7):  # an even number shares out better
        axis = counts.index(max(counts))
        tiles[axis] = even_tile(shape[axis], -(-shape[axis] // (counts[axis] + 1)), width if axis == vector else 1)
    return tiles


def _in_two_stages(
    loop: Loop, grid: list[Axis], kept: int, across: bool
) -> tuple[Loop, list[Loop], dict[Buffer, list[int]]]:
    """The loop writing one partial result for each tile, the loops that combine those, and the partials' steps."""
    shape = (*loop.shape[:kept], *[axis.count for axis in grid[kept:]])
    order = None if across else [*range(kept, len(shape)), *range(kept)]
    stores, later, steps = [], [], {}
    for store in loop.stores:
        if store.fold:
            dtype = store.value.dtype
            partial = S.fresh(shape, FLOAT32 if dtype.kind == "f" and dtype.itemsize < 4 else dtype, order)
            steps[partial.buffer] = [
                s * (grid[axis].tile if axis < kept else 1) for axis, s in enumerate(partial.strides)
            ]
            terms = S.load(partial)
            if store.fold.rounds and dtype.kind == "f" and dtype != FLOAT64:
                terms = S.apply(P.PRIMITIVES["cast"], FLOAT64, terms, dtype=FLOAT64)
            later.append(store._replace(value=terms))
            store = store._replace(
                access=partial._replace(strides=(*partial.strides[:kept], *[0] * (len(shape) - kept)))
            )
        stores.append(store)
    return Loop(loop.shape, stores, loop.origins), [Loop(shape, later, loop.origins)], steps


class _Body:
    """Numbers the lines of a loop's body; equal expressions become one line."""

    def __init__(self) -> None:
        self.lines: list[Line] = []
        self.streams: dict[tuple[Buffer, tuple[int, ...]], int] = {}  # and the offset of each
        self.arguments: list[int] = []
        self._known: dict[Any, int] = {}

    def result(self, store: Store) -> Result:
        line, index = self._line(store.value), self._line(store.position) if store.position else None
        return Result(line, self._place(store.access, index, store.lookup), store.access.buffer.dtype, store.fold)

    def _argument(self, *values: int) -> int:
        self.arguments += values
        return len(self.arguments) - len(values)

    def _place(self, access: Access, index: int | None, lookup: S.Lookup | None) -> Place:
        key, unit = (access.buffer, access.strides), _unit(access.buffer)
        shift = (access.offset - self.streams.setdefault(key, access.offset)) * unit
        scale = lookup and self._argument(lookup.stride * unit, lookup.size - 1)
        return Place(list(self.streams).index(key), self._argument(shift) if shift else None, index, scale)

    def _line(self, expr: Expr) -> int:
        if expr not in self._known:
            inputs = tuple(map(self._line, expr.inputs))
            key = (expr.op, expr.dtype, inputs, expr.access, repr(expr.detail) if expr.op is Op.NUMBER else expr.detail)
            if key not in self._known:
                self._known[key] = len(self.lines)
                self.lines.append(self._described(expr, inputs))
            self._known[expr] = self._known[key]
        return self._known[expr]

    def _described(self, expr: Expr, inputs: tuple[int, ...]) -> Line:
        if expr.op is Op.APPLY:
            return Line(Op.APPLY, expr.dtype, inputs, expr.detail)
        if expr.op is not Op.NUMBER:
            return Line(expr.op, expr.dtype, (), self._place(expr.access, inputs[0] if inputs else None, expr.detail))
        # Integers are shifts and multipliers that the code generator should see, unless they may be sizes.
        if (expr.detail in _LITERALS and repr(expr.detail) != "-0.0") or expr.dtype.kind in "bu":
            return Line(Op.LITERAL, expr.dtype, (), expr.detail)
        return Line(Op.NUMBER, expr.dtype, (), self._argument(_bits(expr.detail, expr.dtype)))


def _bits(number: Scalar, dtype: DType) -> int:
    return int(np.array(number, dtype).view(f"i{dtype.itemsize}"))
