"""The backward pass: one sweep over the tape, newest entry first, with no recursion."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from autodiff.core.device_arrays import DeviceArray, backend_of
from autodiff.core.dtypes import Data
from autodiff.core.errors import AutogradError, MXNetError
from autodiff.core.modes import observation, quiet
from autodiff.core.sparse_data import SparseData, as_dense, sparse_sum
from autodiff.core.storage import is_unread, overwrite, write
from autodiff.engine.assignments import Cut, unlink_assigned
from autodiff.engine.differentiable_program import DifferentiableProgram
from autodiff.engine.slice_entries import SliceEntry
from autodiff.engine.tape import NO_LEAVES, ZERO, Cotangent, Cotangents, Entry, Label, Leaf, Link, Retained, is_live
from autodiff.ir.program import Program
from autodiff.ir.value import Spec

_TIME, _LEASE, _STORAGE = map(operator.attrgetter, ("time", "lease", "storage"))
_BUFFER, _HAS_VIEWS = map(operator.attrgetter, ("grad._held", "grad._aliased"))


class BackwardPass:
    """One backward pass from `heads`, which pair a place on the tape with its cotangent.

    It stops at the entries that are no newer than `since`.
    """

    def __init__(
        self, heads: Sequence[tuple[Link, Cotangent]], addition: Label, create_graph: bool, since: int = 0
    ) -> None:
        self._since = since
        self._addition = addition
        self._create_graph = create_graph
        self._arrived: dict[Entry | Leaf, Cotangents] = {}
        self._reached: set[Entry | Leaf] = set()
        self._own: set[Leaf] = set()  # leaves whose gradient is whatever their one reader gives
        self._entries: list[Entry] = []
        self._totals: set[Link] = set()  # whose cotangents nothing else holds, so they may be added to in place
        for link, cotangent in heads:
            self._collect((link,), 0)
            self._deliver(link, cotangent)
        for entry in self._entries:  # which grows meanwhile
            group = entry.group
            if group and self._reached.isdisjoint(group.leaves):
                self._reached |= group.leaves
                self._own |= group.leaves
                self._collect(entry.sources[: group.start], entry.time)
            else:
                self._collect(entry.sources, entry.time)
        self._entries.sort(key=_TIME, reverse=True)

    def _collect(self, links: Sequence[Link | None], read_at: int) -> None:
        reached = self._reached
        for link in links:
            if link is None:
                continue
            node, position = link
            if isinstance(node, Leaf):
                if node in reached:
                    self._own.discard(node)
                elif node.is_overwritten:
                    self._own.add(node)
                reached.add(node)
            elif node.released_at and node.freed_at(position):
                if node.freed_at(position) > read_at:  # else it was a constant already when it was read
                    raise AutogradError(
                        f"{node.operator.title}: an earlier backward pass freed this part of the tape. "
                        "Give that pass retain_graph=True, or record the computation again."
                    )
            elif node not in reached and node.time > self._since:
                reached.add(node)
                self._entries.append(node)

    def _deliver(self, link: Link, cotangent: Cotangent) -> None:
        node, index = link
        arrived = self._arrived.get(node)
        if arrived is None:
            self._arrived[node] = {index: cotangent}
        elif (earlier := arrived.get(index, ZERO)) is ZERO:
            arrived[index] = cotangent
        elif cotangent is ZERO:
            pass
        elif link in self._totals and type(cotangent[0]) is np.ndarray:
            quiet().run(np.add, earlier[0], cotangent[0], earlier[0])
        else:
            self._totals.discard(link)
            arrived[index] = self._add(earlier, cotangent)
            if observation.checker is not None:
                observation.checker.check_sum(arrived[index][0], [earlier[0], cotangent[0]])

    def _deliver_slice(self, entry: SliceEntry, link: Link, cotangent: Data) -> None:
        """Add the cotangent of a slice to that of its source, in a time that depends on the slice alone."""
        node, index = link
        if link in self._totals:
            quiet().run(entry.add, self._arrived[node][index][0], cotangent)
            return
        arrived = self._arrived.setdefault(node, {})
        earlier = arrived.get(index, ZERO)
        if earlier is ZERO:
            total = np.zeros(entry.shape, entry.dtype)
            entry.write(total, cotangent)
        else:
            total = as_dense(earlier[0]).copy()
            quiet().run(entry.add, total, cotangent)
        arrived[index] = (total, None)
        self._totals.add(link)

    def _add(self, first: Cotangent, second: Cotangent) -> Cotangent:
        (a, a_link) = first
        (b, b_link) = second
        if not self._create_graph:
            return added(a, b), None
        adder = _adder(Spec(a.shape, a.dtype)).on(backend_of(a))
        (total,), entry = adder.record(self._addition, {}, [a, b], [a_link, b_link])
        return total, (entry, 0)

    def _pull(self, entry: Entry, cotangents: Cotangents, own: Set[Leaf]) -> None:
        seed = cotangents.get(0, ZERO)
        is_simple = seed is not ZERO and len(cotangents) == 1 and not self._create_graph
        if observation.observer is None:
            if is_simple and self._pull_readily(entry, seed[0]):
                return
            grads = entry.pull(cotangents, own, self._create_graph)
        elif (checker := observation.checker) is not None:
            grads = checker.pull(entry, cotangents, self._create_graph)
        else:
            with observation.observer.gradient(entry):
                if is_simple and self._pull_readily(entry, seed[0]):
                    return
                grads = entry.pull(cotangents, own, self._create_graph)
        for position, pulled in grads.items():
            source = entry.sources[position]
            if source is not None and is_live(source):
                self._deliver(source, pulled)

    def _pull_readily(self, entry: Entry, seed: Data) -> bool:
        """Take the backward step from the first result's cotangent by a short way, if there is one."""
        sources: Sequence[Any] = entry.sources
        if type(entry) is not Entry:
            if not isinstance(entry, SliceEntry):
                return False
            if not sources[0][0].released_at or is_live(sources[0]):
                self._deliver_slice(entry, sources[0], seed)
            return True
        step = entry.operator.step_for(entry)
        if step is None:
            return False
        code, reads, gives, zeros = step
        try:
            grads = quiet().run(code, *entry.saved, seed) if reads else quiet().run(code, seed)
        except MXNetError as error:
            raise error.within(entry.operator.title) from None
        arrived = self._arrived
        for position, grad in zip(gives, grads):  # noqa: B905, since the keyword doubles its cost
            node, index = source = sources[position]
            if node.released_at and not is_live(source):
                continue
            if node in arrived:
                self._deliver(source, (grad, None))
            else:
                arrived[node] = {index: (grad, None)}
        for position in zeros:
            if is_live(sources[position]):
                self._deliver(sources[position], ZERO)
        return True

    def _pull_for(self, entry: Entry, cotangents: Cotangents, needed: Sequence[bool]) -> None:
        """`_pull`, in which a recorded backward step leaves out the sources that are not `needed`."""
        entry.needed = tuple(needed) if self._create_graph else None
        try:
            self._pull(entry, cotangents, NO_LEAVES)
        finally:
            entry.needed = None

    def _may_write_early(self) -> bool:
        """Whether no entry has saved one of the buffers that a compiled backward would write straight into."""
        own = self._own
        return not any(map(_HAS_VIEWS, own)) and is_unread(map(_BUFFER, own), [*map(_STORAGE, own)])

    def into_leaves(self, retain_graph: bool) -> None:
        """Leave the gradients in the variables' buffers."""
        if len(self._reached) == len(self._entries):
            raise AutogradError(
                "backward: an earlier backward pass freed every way from this array to a variable. "
                "Give that pass retain_graph=True, or record the computation again."
            )
        own: Set[Leaf] = NO_LEAVES
        if any(map(_LEASE, self._entries)) and self._may_write_early():
            own = self._own
        for entry in self._entries:
            cotangents = self._arrived.pop(entry, {})
            if cotangents:
                if entry.retained:
                    self._retain(entry, entry.retained, cotangents)
                self._pull(entry, cotangents, own)
            if not retain_graph:
                entry.release(cotangents)
        for leaf, arrived in self._arrived.items():
            if isinstance(leaf, Leaf) and leaf.request != "null":
                _store(leaf, arrived[0])
        if not retain_graph:
            unlink_assigned()

    def _retain(self, entry: Entry, retained: dict[int, Retained], cotangents: Cotangents) -> None:
        for position, (leaf, _) in retained.items():
            if (total := entry.total_cotangent(position, cotangents, create_graph=False)) is not None:
                self._deliver((leaf, 0), total)

    def towards(self, variables: Sequence[Link], retain_graph: bool) -> list[Cotangent | None]:
        """The cotangent of each variable: ZERO if it is zero, None if the heads do not depend on it."""
        wanted: dict[Entry | Leaf, dict[int, Cotangent | None]] = {}
        for node, position in variables:
            wanted.setdefault(node, {})[position] = None
        useful: set[Entry | Leaf] = set()
        for entry in reversed(self._entries):
            if type(entry) is Cut or any(x[0] in wanted or x[0] in useful for x in entry.sources if x):
                useful.add(entry)
        for entry in self._entries:
            cotangents = self._arrived.pop(entry, {})
            for position in wanted.get(entry, ()):
                wanted[entry][position] = entry.total_cotangent(position, cotangents, self._create_graph)
            if cotangents and entry in useful:
                self._pull_for(
                    entry, cotangents, [x is not None and (x[0] in wanted or x[0] in useful) for x in entry.sources]
                )
            if not retain_graph:
                entry.release(cotangents)
        if not (retain_graph or self._since):
            unlink_assigned()
        return [(self._arrived.get(node) or wanted[node]).get(position) for node, position in variables]


def _store(leaf: Leaf, cotangent: Cotangent) -> None:
    buffer = leaf.grad._data
    grad = 0 if cotangent is ZERO else cotangent[0]
    if leaf.request != "add":
        overwrite(buffer, grad)
    else:
        write(buffer, _accumulate, buffer, grad)
    leaf.fresh = True


def _accumulate(buffer: Data, grad: Data | int) -> None:
    if isinstance(buffer, SparseData):
        if not isinstance(grad, int):
            buffer[...] = sparse_sum(buffer, grad)
    elif isinstance(grad, DeviceArray):
        buffer[...] = added(buffer, grad)
    elif isinstance(buffer, np.ndarray):
        quiet().run(np.add, buffer, grad, buffer)


def added(a: Data, b: Data) -> Data:
    """The sum of data of one shape and dtype, which lies in one memory."""
    if type(a) is type(b) is np.ndarray:
        return np.asarray(quiet().run(np.add, a, b))
    if isinstance(a, SparseData) or isinstance(b, SparseData):
        return sparse_sum(a, b)
    return _adder(Spec(a.shape, a.dtype)).on(backend_of(a)).run([a, b])[0]


@functools.lru_cache(maxsize=256)
def _adder(spec: Spec) -> DifferentiableProgram:
    return DifferentiableProgram(Program.trace(lambda a, b: [a + b], [spec, spec]))
