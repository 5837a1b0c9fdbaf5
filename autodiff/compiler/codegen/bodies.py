"""One step of a fused loop on any device: elementwise chains over strided operands, folds, gathers and scatters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from autodiff.compiler.codegen.descriptions import Line, LoopForm, Op, Place, Result, Step
from autodiff.compiler.codegen.emitter import I64, Emitter
from autodiff.compiler.codegen.lanes import Lanes, scalar_type, stored_dtype
from autodiff.core.dtypes import INT64, UINT64, computed_in, is_bfloat16

Addresses = Sequence[Any]
Values = dict[int, Lanes]  # by line
ByLine = Sequence[Lanes] | Mapping[int, Lanes]


class BodyGenerator:
    """Emits the body of `form`. A subclass decides which elements each thread visits."""

    def __init__(self, form: LoopForm, emitter: Emitter, first_operand: int = 0, first_argument: int = 0) -> None:
        self.form = form
        self.e = emitter
        count = len(form.steps)
        self.rank = form.kept + form.reduced
        self.vector_axis = (self.rank if form.across_reduced else form.kept) - 1
        self.extents = [self.e.tile_word(first_operand + count + self.rank - 1 - axis) for axis in range(self.rank)]
        starts = [first_argument + k * self.rank for k in range(count)]
        self.strides = [[self.e.fixed_word(start + axis) for axis in range(self.rank)] for start in starts]
        self._first_number = first_argument + count * self.rank
        self.folds = [result for result in form.results if result.fold]
        self.total_dtypes = [computed_in(form.lines[result.line].dtype) for result in self.folds]
        self.itemsizes = {result.place.operand: result.dtype.itemsize for result in form.results}
        self.itemsizes |= {line.detail.operand: line.dtype.itemsize for line in form.lines if line.op is Op.LOAD}
        self.mask: Any = None  # set while a masked tail is emitted
        self.numbers = {number: self._number(line) for number, line in enumerate(form.lines) if line.op is Op.NUMBER}

    def _argument(self, index: int) -> Any:
        return self.e.fixed_word(self._first_number + index)

    def _number(self, line: Line) -> dict[int, Lanes]:
        """A run-time constant, as a scalar and as a vector."""
        bits = Lanes.of(self.e, [self._argument(line.detail)], UINT64).cast(np.dtype(f"u{line.dtype.itemsize}"))
        scalar = bits.view(stored_dtype(line.dtype)).from_memory(line.dtype)
        return {width: scalar.spread(width) for width in (1, self.form.width)}

    def _stride(self, operand: int, axis: int) -> Any:
        step = self.form.steps[operand] if axis == self.vector_axis else Step.ANY
        return {Step.NONE: I64(0), Step.UNIT: I64(self.itemsizes.get(operand, 1))}.get(
            step, self.strides[operand][axis]
        )

    def _identities(self, width: int) -> list[Any]:
        """What each reduction starts from."""
        pairs = zip(self.folds, self.total_dtypes, strict=True)
        return [Lanes.constant(self.e, r.fold.identity(t), t, width).value for r, t in pairs if r.fold]

    def _values(
        self, addresses: Addresses, width: int, count: int | None = None, known: Values | None = None
    ) -> list[Lanes]:
        """The value of each line, or of the first `count`."""
        values: list[Lanes] = []
        for number in range(len(self.form.lines[:count])):
            values.append(known[number] if known and number in known else self._value(number, addresses, width, values))
        return values

    def inputs_of(self, number: int) -> Sequence[int]:
        """The lines that one reads."""
        line = self.form.lines[number]
        is_indexed = isinstance(line.detail, Place) and line.detail.moved_by is not None
        return [line.detail.moved_by] if is_indexed else line.inputs

    def invariants(self, roots: Iterable[int], addresses: Addresses, moving: Sequence[bool], width: int = 0) -> Values:
        """Compute, for a loop to come, the lines behind `roots` that need nothing given and no `moving` operand."""
        needed = set(roots)
        for number in reversed(range(len(self.form.lines))):
            needed.update(self.inputs_of(number) if number in needed else ())
        known: Values = {}
        for number in sorted(needed):
            line = self.form.lines[number]
            varies = line.op is Op.GIVEN or (isinstance(line.detail, Place) and moving[line.detail.operand])
            if not varies and all(earlier in known for earlier in self.inputs_of(number)):
                known[number] = self._value(number, addresses, width or self.form.width, known)
        return known

    def _value(self, number: int, addresses: Addresses, width: int, values: ByLine) -> Lanes:
        line = self.form.lines[number]
        if line.op is Op.APPLY:
            primitive, params = line.detail
            widest = max(values[x].width for x in line.inputs)
            inputs = [self.numbers[x][widest] if x in self.numbers else values[x].spread(widest) for x in line.inputs]
            made: Lanes = primitive.kernel(*inputs, **dict(params))
            return made if primitive.exact else made.rounded()
        if line.op is Op.LOAD:
            return self._load(line, addresses, width, values)
        if line.op is Op.POSITION:
            return self._position(line.detail, addresses, width)
        return self.numbers[number][1] if line.op is Op.NUMBER else Lanes.constant(self.e, line.detail, line.dtype, 1)

    def moved(self, addresses: Addresses, axis: int, index: Any) -> Addresses:
        """The operands' addresses `index` steps further along an axis."""
        e = self.e
        offsets = [e.mul(index, self._stride(k, axis), flags=["nsw"]) for k in range(len(addresses))]
        return [e.add(x, by) if x.type == I64 else e.element(x, by) for x, by in zip(addresses, offsets, strict=True)]

    def _lane_number(self, lane: int) -> Any:
        return I64(lane)

    def _body(self, addresses: Addresses, width: int, totals: Sequence[Any], known: Values | None = None) -> list[Any]:
        """Every load comes before every store, so a loop may update an array in place."""
        values = self._values(addresses, width, known=known)
        for result in self.form.results:
            if not result.fold:
                self._store(result, values[result.line].spread(width), addresses, values)
        terms = [values[r.line].spread(width).cast(computed_in(values[r.line].dtype)) for r in self.folds]
        new = [combined(r, x.new(total), x).value for r, total, x in zip(self.folds, totals, terms, strict=True)]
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

    def _locate(self, place: Place, addresses: Addresses, width: int, values: ByLine) -> tuple[list[Any], int]:
        """One address and the number of lanes that lie there, or the address of each single lane."""
        e = self.e
        step = self.form.steps[place.operand]
        first = addresses[place.operand]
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
        lanes = [e.element(first, e.mul(stride, self._lane_number(lane))) for lane in range(width)]
        return [e.element(x, by) for x, by in zip(lanes, extra, strict=True)] if extra else lanes, 1

    def _load(self, line: Line, addresses: Addresses, width: int, values: ByLine) -> Lanes:
        where, count = self._locate(line.detail, addresses, width, values)
        stored = stored_dtype(line.dtype)
        if count > 1:
            raw = Lanes(
                self.e, self.e.load_lanes(where[0], ir.VectorType(scalar_type(stored), count), self.mask), stored
            )
        else:
            raw = Lanes.of(self.e, [self.e.load(x, typ=scalar_type(stored), align=1) for x in where], stored)
        return raw.from_memory(line.dtype)

    def _store(self, result: Result, value: Lanes, addresses: Addresses, values: ByLine) -> None:
        if is_bfloat16(result.dtype) and value.dtype != result.dtype:  # a total; every line is rounded already
            value = value.cast(result.dtype).rounded()
        raw = value.cast(result.dtype).to_memory()
        where, count = self._locate(result.place, addresses, value.width, values)
        if count > 1:
            self.e.store_lanes(raw.value, where[0], self.mask)
        for lane, address in enumerate(where if count == 1 else ()):
            self.e.store(raw.lane(lane), address, align=1)


def combined(result: Result, total: Lanes, term: Lanes) -> Lanes:
    """A reduction's total after one more term."""
    assert result.fold
    new: Lanes = result.fold.combine.kernel(total, term)
    return new


def folded(result: Result, total: Lanes) -> Lanes:
    """The total of all lanes, in one."""
    while total.width > 1:
        lanes = range(total.width)
        half = total.width // 2
        total = combined(result, total.shuffled(lanes[:half]), total.shuffled(lanes[half:]))
    return total
