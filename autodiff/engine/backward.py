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
from autodiff.core.storage import note_write, owner_of
from autodiff.engine.routine import Routine
from autodiff.engine.tape import ZERO, Cotangent, Entry, Label, Leaf, Link
from autodiff.primitives.program import Program
from autodiff.primitives.value import Spec


class Sweep:
    """One backward pass from `heads`, which pair a place on the tape with its cotangent."""

    def __init__(self, heads: Sequence[tuple[Link, Cotangent]], addition: Label, create_graph: bool) -> None:
        self._addition, self._create_graph = addition, create_graph
        self._arrived: dict[Entry | Leaf, dict[int, Cotangent]] = {}
        self._uses: dict[Entry | Leaf, int] = {}
        self._entries = self._collect([link for link, _ in heads])
        self._head_memory = [owner_of(data) for _, (data, _) in heads]
        for link, cotangent in heads:
            self._deliver(link, cotangent)

    def _collect(self, links: list[Link]) -> list[Entry]:
        uses, entries = self._uses, []
        pending: list[tuple[Link, int]] = [(link, 0) for link in links]
        while pending:
            (node, _), reader_time = pending.pop()
            if isinstance(node, Entry) and node.released_at:
                if node.released_at < reader_time:
                    continue  # it was a constant already when it was used
                raise AutogradError(
                    f"{node.operator.title}: an earlier backward pass freed this part of the tape. "
                    "Give that pass retain_graph=True, or record the computation again."
                )
            uses[node] = uses.get(node, 0) + 1
            if uses[node] == 1 and isinstance(node, Entry):
                entries.append(node)
                pending += [(source, node.time) for source in node.sources if source is not None]
        return sorted(entries, key=operator.attrgetter("time"), reverse=True)

    def _deliver(self, link: Link, cotangent: Cotangent) -> None:
        node, index = link
        arrived = self._arrived.setdefault(node, {})
        earlier = arrived.get(index, ZERO)
        if earlier is ZERO:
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
            for source, pulled in zip(entry.sources, entry.pull(cotangents, targets, self._create_graph), strict=True):
                if pulled is not None and source is not None and source[0] in self._uses:
                    self._deliver(source, pulled)

    def _targets(self, entry: Entry) -> dict[int, Data]:
        """The gradient buffers that only this entry fills, so a compiled backward can write straight to them."""
        targets = {}
        for position, source in enumerate(entry.sources):
            if source and isinstance(leaf := source[0], Leaf) and leaf.request == "write" and self._uses[leaf] == 1:
                buffer = leaf.grad._data
                if buffer.base is None and not any([buffer is memory for memory in self._head_memory]):
                    note_write(buffer)
                    targets[position] = buffer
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
    if grad is not buffer:
        note_write(buffer)
        if leaf.request == "add":
            quiet().run(np.add, buffer, grad, buffer)
        else:
            buffer[...] = grad


@functools.lru_cache(maxsize=256)
def _adder(spec: Spec) -> Routine:
    return Routine(Program.trace(lambda a, b: [a + b], [spec, spec]))
