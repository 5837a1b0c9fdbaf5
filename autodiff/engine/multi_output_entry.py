"""The tape entry of a compiled call with several results, which must act as eager code's separate entries would."""

from __future__ import annotations

import sys
from collections.abc import Collection

from autodiff.core.storage import tick
from autodiff.engine.differentiable_program import program_for
from autodiff.engine.tape import ZERO, Cotangent, Cotangents, Entry
from autodiff.ir.sources import placeholder
from autodiff.primitives.differentiation import gradients

_ALWAYS_AN_ERROR = sys.maxsize  # as a time of freeing: after every read


class MultiOutputEntry(Entry):
    """`attrs["lineage"]` is the graph's: for each result, the bit of its own call and those of all behind it."""

    __slots__ = ("_spent",)
    _spent: dict[int, int]

    def freed_at(self, position: int) -> int:
        """When a backward pass freed the way to this result; 0 if none has."""
        return self._spent.get(position, 0) if self.released_at else 0

    def release(self, used: Collection[int]) -> None:
        """Results behind the `used` ones become constants. Those that only share calls with them become errors."""
        lineage = self.attrs["lineage"]
        freed = 0
        for position in used:
            freed |= lineage[position][1]
        now = tick()
        if not self.released_at:
            self._spent = {}
        for position, (own, behind) in enumerate(lineage):
            if behind & freed:
                self._spent.setdefault(position, now if own & freed else _ALWAYS_AN_ERROR)
        self.released_at = now
        if all(position in self._spent for position, (own, _) in enumerate(lineage) if own):
            super().release(used)

    def total_cotangent(self, position: int, arrived: Cotangents, create_graph: bool) -> Cotangent | None:
        """What arrived for a result, and what the results computed from it pass back inside the call."""
        lineage = self.attrs["lineage"]
        later = [at for at in arrived if lineage[at][1] & lineage[position][0]]
        present = [at for at in later if arrived[at] is not ZERO]
        if present in ([], [position]):
            return arrived.get(position, ZERO if later else None)

        differentiable = self.differentiable
        assert differentiable
        program = differentiable.recorded
        seeds = [placeholder(*program.outputs[at].spec) for at in present]
        # The other outputs are listed too, so that the kept ones are read and not computed again.
        heads = [*[program.outputs[at] for at in present], *program.outputs]
        cotangents = [*seeds, *[None] * len(program.outputs)]
        (total,) = gradients(heads, cotangents, [program.outputs[position]], program.inputs)
        if total is None:
            return ZERO

        pullback, reads = program_for([total], differentiable.saved_positions(), seeds, differentiable.backend)
        links = differentiable.links(self)
        values = [self.saved[at] for at in reads] + [arrived[at][0] for at in present]
        sources = [links[at] for at in reads] + [arrived[at][1] for at in present]
        (data,), step = pullback.record(self.operator, {}, values, sources)
        return data, (step, 0) if create_graph else None
