"""The generator of fused loops: elementwise chains over strided operands, with reductions, gathers and scatters."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from autodiff.core.dtypes import FLOAT16, FLOAT32, INT64, UINT64, DType
from autodiff.kernels.emitter import I8, I32, I64, Emitter
from autodiff.kernels.forms import Line, LoopForm, Op, Place, Result, Step, Tail
from autodiff.kernels.lanes import Lanes, scalar_type, stored_dtype

Addresses = Sequence[Any]


def generate(form: LoopForm) -> str:
    """The IR of the kernel that `form` describes."""
    return _Generator(form).emit()


def _total_dtype(dtype: DType) -> DType:
    return FLOAT32 if dtype == FLOAT16 else dtype


class _Generator:
    def __init__(self, form: LoopForm) -> None:
        self.form, self.e = form, Emitter()
        count, self.rank = len(form.steps), form.kept + form.reduced
        self.vector_axis = (self.rank if form.across_reduced else form.kept) - 1
        self.extents = [self.e.tile_word(count + self.rank - 1 - axis) for axis in range(self.rank)]
        self.strides = [[self.e.fixed_word(k * self.rank + axis) for axis in range(self.rank)] for k in range(count)]
        self.folds = [result for result in form.results if result.fold]
        self.itemsizes = {result.place.operand: result.dtype.itemsize for result in form.results}
        self.itemsizes |= {line.detail.operand: line.dtype.itemsize for line in form.lines if line.op is Op.LOAD}
        crosswise = [k for k, step in enumerate(form.steps) if step is Step.CROSSWISE]
        self.blocks = {k: self.e.stack(I8, form.width**2 * self.itemsizes[k]) for k in crosswise}
        self.mask: Any = None  # set while a masked tail is emitted
        self.numbers = {number: self._number(line) for number, line in enumerate(form.lines) if line.op is Op.NUMBER}

    def _argument(self, index: int) -> Any:
        return self.e.fixed_word(len(self.form.steps) * self.rank + index)

    def _number(self, line: Line) -> dict[int, Lanes]:
        """A run-time constant, as a scalar and as a vector."""
        bits = Lanes.of(self.e, [self._argument(line.detail)], UINT64).cast(np.dtype(f"u{line.dtype.itemsize}"))
        scalar = bits.view(stored_dtype(line.dtype)).from_memory(line.dtype)
        return {width: scalar.spread(width) for width in (1, self.form.width)}

    def emit(self) -> str:
        starts = [self.e.tile_word(k) for k in range(len(self.form.steps))]
        with self.e.denormals_as_zero() if self.form.flush else contextlib.nullcontext():
            self._kept(
                [self.e.element(x, 0) if k in self.itemsizes else x for k, x in enumerate(starts)], 0, self.form.width
            )
        return self.e.finish()

    def _stride(self, operand: int, axis: int) -> Any:
        step = self.form.steps[operand] if axis == self.vector_axis else Step.ANY
        return {Step.NONE: I64(0), Step.UNIT: I64(self.itemsizes.get(operand, 1))}.get(
            step, self.strides[operand][axis]
        )

    def _moved(self, addresses: Addresses, axis: int, index: Any) -> Addresses:
        e = self.e
        offsets = [e.mul(index, self._stride(k, axis), flags=["nsw"]) for k in range(len(addresses))]
        return [e.add(x, by) if x.type == I64 else e.element(x, by) for x, by in zip(addresses, offsets, strict=True)]

    def _along_vectors(
        self, visit: Callable[..., Sequence[Any] | None], wide: list[Any], narrow: list[Any]
    ) -> list[Any]:
        """Call `visit(width, index, *carried)` over the vectorised axis; whole vectors and the rest carry their own."""
        e, width, extent = self.e, self.form.width, self.extents[self.vector_axis]

        def span(start: Any, stop: Any, width: int, carried: list[Any]) -> list[Any]:
            return e.repeat(start, stop, width, lambda *state: visit(width, *state), carried)

        if self.form.tail is Tail.NONE:
            return span(0, extent, width, wide) + narrow
        edge = e.and_(extent, I64(-width))
        wide = e.either(e.icmp_signed(">", edge, I64(0)), lambda: span(0, edge, width, wide), lambda: wide)
        is_ragged = e.icmp_signed("<", edge, extent)
        if self.form.tail is Tail.LANES:
            return wide + e.either(is_ragged, lambda: span(edge, extent, 1, narrow), lambda: narrow)

        def masked() -> Sequence[Any] | None:
            self.mask = e.first_lanes(e.sub(extent, edge), width)
            carried, self.mask = visit(width, edge, *wide), None
            return carried

        return e.either(is_ragged, masked, lambda: wide) + narrow

    def _kept(self, addresses: Addresses, axis: int, width: int) -> None:
        if axis == self.form.kept:
            self._reduce(addresses, width)
        elif self.blocks and axis == self.vector_axis - 1:
            self._in_blocks(addresses, axis)
        elif axis == self.vector_axis:
            self._along_vectors(lambda w, i: self._kept(self._moved(addresses, axis, i), axis + 1, w), [], [])
        else:
            self.e.repeat(
                0, self.extents[axis], 1, lambda i: self._kept(self._moved(addresses, axis, i), axis + 1, width)
            )

    def _in_blocks(self, addresses: Addresses, axis: int) -> None:
        """Walk this axis and the vectorised one in squares. A last square that would stick out is moved back."""
        e, width = self.e, self.form.width

        def along(axis: int, addresses: Addresses, visit: Callable[[Addresses], None]) -> None:
            last = e.sub(self.extents[axis], I64(width))
            e.repeat(0, self.extents[axis], width, lambda i: visit(self._moved(addresses, axis, e.smaller(i, last))))

        def square(corner: Addresses) -> None:
            for k, block in self.blocks.items():
                self._transpose(corner[k], self.strides[k][axis + 1], block, self.itemsizes[k])

            def row(i: Any) -> None:
                moved = list(self._moved(corner, axis, i))
                for k, block in self.blocks.items():
                    moved[k] = e.element(block, e.mul(i, I64(width * self.itemsizes[k])))
                self._body(moved, width, [])

            e.repeat(0, width, 1, row)

        along(axis, addresses, lambda band: along(axis + 1, band, square))

    def _transpose(self, source: Any, stride: Any, target: Any, itemsize: int) -> None:
        """Copy a square of elements, transposed in registers: each round swaps one bit of row and column numbers."""
        e, width = self.e, self.form.width
        vector, mask = ir.VectorType(ir.IntType(8 * itemsize), width), ir.VectorType(I32, width)
        rows = [e.load(e.element(source, e.mul(stride, I64(r))), typ=vector, align=1) for r in range(width)]
        for bit in [1 << power for power in range(width.bit_length() - 1)]:
            lanes = [(lane & ~bit) + (width if lane & bit else 0) for lane in range(width)]
            rows = [
                e.shuffle_vector(rows[r & ~bit], rows[r | bit], mask([I32(lane + (r & bit)) for lane in lanes]))
                for r in range(width)
            ]
        for r, row in enumerate(rows):
            e.store(row, e.element(target, r, vector), align=1)

    def _reduce(self, addresses: Addresses, width: int) -> None:
        """Run the reduced axes for one place in the kept ones, and store the totals."""
        dtypes = [_total_dtype(self.form.lines[result.line].dtype) for result in self.folds]

        def identities(width: int) -> list[Any]:
            pairs = zip(self.folds, dtypes, strict=True)
            return [Lanes.constant(self.e, r.fold.identity(t), t, width).value for r, t in pairs if r.fold]

        carried = identities(width) + (identities(1) if self.form.across_reduced else [])
        totals = self._reduced(addresses, self.form.kept, width, carried)
        for position, (result, dtype) in enumerate(zip(self.folds, dtypes, strict=True)):
            total = Lanes(self.e, totals[position], dtype)
            if self.form.across_reduced:
                while total.width > 1:
                    lanes, half = range(total.width), total.width // 2
                    total = _combine(result, total.shuffled(lanes[:half]), total.shuffled(lanes[half:]))
                if self.form.tail is Tail.LANES:
                    total = _combine(result, total, total.new(totals[len(dtypes) + position]))
            self._store(result, total, addresses, [])

    def _reduced(self, addresses: Addresses, axis: int, width: int, carried: list[Any]) -> list[Any]:
        if axis == self.rank:
            return self._body(addresses, width, carried)
        if axis == self.vector_axis:
            wide, narrow = carried[: len(self.folds)], carried[len(self.folds) :]
            return self._along_vectors(lambda w, i, *c: self._body(self._moved(addresses, axis, i), w, c), wide, narrow)

        def inner(index: Any, *totals: Any) -> list[Any]:
            return self._reduced(self._moved(addresses, axis, index), axis + 1, width, list(totals))

        return self.e.repeat(0, self.extents[axis], 1, inner, carried)

    def _body(self, addresses: Addresses, width: int, totals: Sequence[Any]) -> list[Any]:
        """Every load comes before every store, so a loop may update an array in place."""
        values: list[Lanes] = []
        for number, line in enumerate(self.form.lines):
            if line.op is Op.APPLY:
                primitive, params = line.detail
                widest = max(values[x].width for x in line.inputs)
                inputs = [
                    self.numbers[x][widest] if x in self.numbers else values[x].spread(widest) for x in line.inputs
                ]
                values.append(primitive.kernel(*inputs, **dict(params)).rounded())
            elif line.op is Op.LOAD:
                values.append(self._load(line, addresses, width, values))
            elif line.op is Op.POSITION:
                values.append(self._position(line.detail, addresses, width))
            elif line.op is Op.NUMBER:
                values.append(self.numbers[number][1])
            else:
                values.append(Lanes.constant(self.e, line.detail, line.dtype, 1))
        for result in self.form.results:
            if not result.fold:
                self._store(result, values[result.line].spread(width), addresses, values)
        terms = [values[r.line].spread(width).cast(_total_dtype(values[r.line].dtype)) for r in self.folds]
        new = [_combine(r, x.new(total), x).value for r, total, x in zip(self.folds, totals, terms, strict=True)]
        if self.mask is None or not self.form.across_reduced:
            return new
        return [self.e.select(self.mask, *pair) for pair in zip(new, totals, strict=True)]

    def _position(self, place: Place, addresses: Addresses, width: int) -> Lanes:
        first = (
            addresses[place.operand]
            if place.shift is None
            else self.e.add(addresses[place.operand], self._argument(place.shift))
        )
        start = Lanes.of(self.e, [first], INT64)
        if self.form.steps[place.operand] is Step.NONE:
            return start
        stride = Lanes.of(self.e, [self._stride(place.operand, self.vector_axis)], INT64).spread(width)
        return start.spread(width) + stride * stride.new(stride.value.type([I64(lane) for lane in range(width)]))

    def _locate(self, place: Place, addresses: Addresses, width: int, values: Sequence[Lanes]) -> tuple[list[Any], int]:
        """One address and the number of lanes that lie there, or the address of each single lane."""
        e, step, first = self.e, self.form.steps[place.operand], addresses[place.operand]
        first = first if place.shift is None else e.element(first, self._argument(place.shift))
        extra = []
        if place.moved_by is not None and place.scale is not None:
            # Indexes are checked before they get here; clamping also covers an array that changes meanwhile.
            index = values[place.moved_by].cast(UINT64)
            scale, highest = (
                Lanes.of(e, [self._argument(place.scale + k)], UINT64).spread(index.width) for k in (0, 1)
            )
            offsets = (index < highest).select(index, highest) * scale
            extra = [offsets.lane(lane) for lane in range(offsets.width)]
            if len(extra) == 1:
                first = e.element(first, extra.pop())
        if not extra and (step is not Step.ANY or width == 1):
            return [first], 1 if step in (Step.NONE, Step.ANY) else width
        stride = self._stride(place.operand, self.vector_axis)
        lanes = [e.element(first, e.mul(stride, I64(lane))) for lane in range(width)]
        return [e.element(x, by) for x, by in zip(lanes, extra, strict=True)] if extra else lanes, 1

    def _load(self, line: Line, addresses: Addresses, width: int, values: Sequence[Lanes]) -> Lanes:
        where, count = self._locate(line.detail, addresses, width, values)
        stored = stored_dtype(line.dtype)
        if count > 1:
            raw = Lanes(
                self.e, self.e.load_lanes(where[0], ir.VectorType(scalar_type(stored), count), self.mask), stored
            )
        else:
            raw = Lanes.of(self.e, [self.e.load(x, typ=scalar_type(stored), align=1) for x in where], stored)
        return raw.from_memory(line.dtype)

    def _store(self, result: Result, value: Lanes, addresses: Addresses, values: Sequence[Lanes]) -> None:
        raw = value.cast(result.dtype).to_memory()
        where, count = self._locate(result.place, addresses, value.width, values)
        if count > 1:
            self.e.store_lanes(raw.value, where[0], self.mask)
        for lane, address in enumerate(where if count == 1 else ()):
            self.e.store(raw.lane(lane), address, align=1)


def _combine(result: Result, total: Lanes, term: Lanes) -> Lanes:
    assert result.fold
    combined: Lanes = result.fold.combine.kernel(total, term)
    return combined
