"""Elementwise code inside another kernel, which gives it some of its inputs in registers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from autodiff.compiler.codegen.bodies import Addresses, BodyGenerator, Values
from autodiff.compiler.codegen.descriptions import LoopForm, Op, Step
from autodiff.compiler.codegen.emitter import I32, I64, Emitter
from autodiff.compiler.codegen.lanes import Lanes


class InlineBody(BodyGenerator):
    """The lines of `form`, whose operands and arguments follow the kernel's own."""

    def __init__(self, form: LoopForm, emitter: Emitter, first_operand: int, first_argument: int) -> None:
        super().__init__(form, emitter, first_operand, first_argument)
        words = [emitter.tile_word(first_operand + k) for k in range(len(form.steps))]
        self.starts = [emitter.element(x, 0) if k in self.itemsizes else x for k, x in enumerate(words)]
        self._last_lane: Any = None

    def limit_lanes(self, count: Any) -> None:
        """From now on, touch memory only for the first `count` lanes, which is at least one. None is all."""
        self.mask = count and self.e.first_lanes(count, self.form.width)
        self._last_lane = count and self.e.sub(count, I64(1))

    def _lane_number(self, lane: int) -> Any:
        return self.e.smaller(I64(lane), self._last_lane) if self._last_lane else I64(lane)

    def value(self, number: int, addresses: Addresses, known: Values, given: Sequence[Lanes] = ()) -> Lanes:
        """A line as a whole vector. It joins the `known` ones, with those that it needs."""
        if number not in known:
            line = self.form.lines[number]
            for earlier in self.inputs_of(number):
                self.value(earlier, addresses, known, given)
            is_given = line.op is Op.GIVEN
            known[number] = given[line.detail] if is_given else self._value(number, addresses, self.form.width, known)
        return known[number].spread(self.form.width)

    def store_results(self, addresses: Addresses, given: Sequence[Lanes], invariants: Values) -> None:
        """One step of the loop."""
        known = dict(invariants)
        values = [self.value(result.line, addresses, known, given) for result in self.form.results]
        for result, value in zip(self.form.results, values, strict=True):
            assert self.form.steps[result.place.operand] is Step.UNIT
            self._store(result, value, addresses, known)


def transposed(e: Emitter, rows: list[Any]) -> list[Any]:
    """A square of vectors, transposed in registers: each round swaps one bit of row and column numbers."""
    width = len(rows)
    mask = ir.VectorType(I32, width)
    for bit in [1 << power for power in range(width.bit_length() - 1)]:
        lanes = [(lane & ~bit) + (width if lane & bit else 0) for lane in range(width)]
        rows = [
            e.shuffle_vector(rows[r & ~bit], rows[r | bit], mask([I32(lane + (r & bit)) for lane in lanes]))
            for r in range(width)
        ]
    return rows
