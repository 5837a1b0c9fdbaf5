"""The tape entry of a compiled call with several results, which must act as eager code's separate entries would."""

from __future__ import annotations

import sys
from collections.abc import Collection
from typing import Any

from autodiff.core.storage import tick
from autodiff.engine.routine import routine_for
from autodiff.engine.tape import ZERO, Cotangent, Entry
from autodiff.primitives.differentiation import gradients
from autodiff.primitives.sources import placeholder


class JointEntry(Entry):
    """`attrs["lineage"]` is the graph's: which recorded calls lie behind each result."""

    __slots__ = ("_spent",)

    def freed_at(self, position: int) -> int:
        """When a backward pass freed the way to this result; 0 if none has."""
        return self._spent.get(position, 0) if self.released_at else 0

    def release(self, used: Collection[int]) -> None:
        """Results behind the `used` ones become constants. Those that only share calls with them become errors."""
        lineage, freed, now = self.attrs["lineage"], 0, tick()
        for position in used:
            freed |= lineage[position][1]
        earlier = self._spent if self.released_at else {}
        spent = {at: now if own & freed else sys.maxsize for at, (own, behind) in enumerate(lineage) if behind & freed}
        self._spent: dict[int, int] = spent | earlier
        self.released_at = now
        if all(at in self._spent for at, (own, _) in enumerate(lineage) if own):
            super().release(used)

    def total_cotangent(self, position: int, arrived: dict[int, Cotangent], create_graph: bool) -> Any:
        """What arrived for a result, and what the results computed from it pass back inside the call."""
        lineage = self.attrs["lineage"]
        later = [at for at in arrived if lineage[at][1] & lineage[position][0]]
        present = [at for at in later if arrived[at] is not ZERO]
        if present in ([], [position]):
            return arrived.get(position, ZERO if later else None)
        assert self.routine
        program = self.routine.recorded
        seeds = [placeholder(*program.outputs[at].spec) for at in present]
        # The other outputs are listed too, so that the kept ones are read and not computed again.
        heads, given = [*[program.outputs[at] for at in present], *program.outputs], [None] * len(program.outputs)
        (total,) = gradients(heads, [*seeds, *given], [program.outputs[position]], program.inputs)
        if total is None:
            return ZERO
        (routine, reads), sources = routine_for([total], self.routine.known(), seeds), self.routine.links(self)
        self.require_unchanged(reads)
        pairs = [*[(self.saved[at], sources[at]) for at in reads], *[arrived[at] for at in present]]
        routine = routine.on(self.routine.backend)
        (data,), step = routine.record(self.operator, {}, [x for x, _ in pairs], [link for _, link in pairs])
        return data, (step, 0) if create_graph else None
