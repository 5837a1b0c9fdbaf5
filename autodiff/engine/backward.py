"""The backward pass: one sweep over the tape, newest entry first, with no recursion."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.core.errors import AutogradError
from autodiff.core.modes import quiet
from autodiff.core.storage import tick
from autodiff.engine.routine import Routine
from autodiff.engine.tape import WRITTEN, ZERO, Cotangent, Entry, Label, Leaf, Link
from autodiff.primitives.program import Program
from autodiff.primitives.value import Spec

_TIME = operator.attrgetter("time")


class Sweep:
    """One backward pass from `heads`, which pair a place on the tape with its cotangent."""

    def __init__(self, heads: Sequence[tuple[Link, Cotangent]], addition: Label, create_graph: bool) -> None:
        self._addition, self._create_graph = addition, create_graph
        self._arrived: dict[Entry | Leaf, dict[int, Cotangent]] = {}
        self._uses: dict[Entry | Leaf, int] = {}
        self._entries: list[Entry] = []
        for link, cotangent in heads:
            self._collect((link,), 0)
            self._deliver(link, cotangent)
        for entry in self._entries:  # which grows meanwhile
            self._collect(entry.sources, entry.time)
        self._entries.sort(key=_TIME, reverse=True)

    def _collect(self, links: Sequence[Link | None], read_at: int) -> None:
        uses = self._uses
        for link in links:
            if link is not None:
                node = link[0]
                if node in uses:
                    uses[node] += 1
                elif isinstance(node, Leaf):
                    uses[node] = 1
                elif not node.released_at:
                    uses[node] = 1
                    self._entries.append(node)
                elif node.released_at > read_at:  # else it was a constant already when it was read
                    raise AutogradError(
                        f"{node.operator.title}: an earlier backward pass freed this part of the tape. "
                        "Give that pass retain_graph=True, or record the computation again."
                    )

    def _deliver(self, link: Link, cotangent: Cotangent) -> None:
        node, index = link
        arrived = self._arrived.get(node)
        if arrived is None:
            self._arrived[node] = {index: cotangent}
        elif (earlier := arrived.get(index, ZERO)) is ZERO:
            arrived[index] = cotangent
        elif cotangent is not ZERO:
            arrived[index] = self._add(earlier, cotangent)

    def _add(self, first: Cotangent, second: Cotangent) -> Cotangent:
        (a, a_link), (b, b_link) = first, second
        if not self._create_graph:
            return np.asarray(quiet().run(np.add, a, b)), None
        (total,), entry = _adder(Spec(a.shape, a.dtype)).record(self._addition, {}, [a, b], [a_link, b_link])
        return total, (entry, 0)

    def _pull(self, entry: Entry, targets: dict[int, Data]) -> None:
        cotangents = self._arrived.pop(entry, None)
        if cotangents:
            sources: Any = entry.sources
            for position, pulled in entry.pull(cotangents, targets, self._create_graph).items():
                if pulled is WRITTEN:
                    sources[position][0].fresh = True
                elif sources[position] is not None and sources[position][0] in self._uses:
                    self._deliver(sources[position], pulled)

    def _targets(self, entry: Entry) -> dict[int, Data]:
        """The gradient buffers that only this entry fills, so a compiled backward can write straight to them."""
        sources: Any = entry.sources
        targets, uses, now = {}, self._uses, tick()
        for position in entry.lease.plan.gradients:
            leaf = sources[position][0]
            if isinstance(leaf, Leaf) and uses[leaf] == 1 and leaf.request == "write":
                targets[position], leaf.storage.written_at = leaf.grad._data, now
        return targets

    def into_leaves(self, retain_graph: bool) -> None:
        """Leave the gradients in the variables' buffers."""
        for entry in self._entries:
            self._pull(entry, self._targets(entry) if entry.lease else {})
            if not retain_graph:
                entry.release()
        for leaf, arrived in self._arrived.items():
            if isinstance(leaf, Leaf) and leaf.request != "null":
                _store(leaf, arrived[0])

    def towards(self, variables: Sequence[Link], retain_graph: bool) -> list[Any]:
        """The cotangent of each variable: ZERO if it is zero, None if the heads do not depend on it."""
        found: dict[Link, Any] = dict.fromkeys(variables)
        useful: set[Entry | Leaf] = set()
        for entry in reversed(self._entries):
            if any(source in found or source[0] in useful for source in entry.sources if source):
                useful.add(entry)
        for entry in self._entries:
            found.update({(entry, i): got for i, got in self._arrived.get(entry, {}).items() if (entry, i) in found})
            if entry in useful:
                self._pull(entry, {})
        if not retain_graph:
            for entry in self._entries:
                entry.release()
        return [self._arrived[link[0]].get(link[1]) if link[0] in self._arrived else found[link] for link in variables]


def _store(leaf: Leaf, cotangent: Cotangent) -> None:
    buffer, grad = leaf.grad._data, 0 if cotangent is ZERO else cotangent[0]
    leaf.fresh = True
    leaf.storage.written_at = tick()
    if leaf.request == "add":
        quiet().run(np.add, buffer, grad, buffer)
    else:
        buffer[...] = grad


@functools.lru_cache(maxsize=256)
def _adder(spec: Spec) -> Routine:
    return Routine(Program.trace(lambda a, b: [a + b], [spec, spec]))
