"""What a replay does beside running its Plan, when the traced code took gradients or stepped an optimizer."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from autodiff.compiler.plan import Plan
from autodiff.core.bindings import Binding
from autodiff.core.device_arrays import HOST, moved_to
from autodiff.core.dtypes import Data
from autodiff.core.errors import MXNetError
from autodiff.core.interrupts import uninterrupted
from autodiff.core.storage import storages_of, write_all
from autodiff.engine.array import Array
from autodiff.engine.operator_call import write_back
from autodiff.engine.tape import Leaf, Link, is_live

_LINK = operator.attrgetter("_link")


class Action(NamedTuple):
    """A call for a replay to make. Its arguments may hold formulas."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...] = ()


class Hidden(NamedTuple):
    """Among an action's arguments: the data of an output that is no result."""

    position: int


def kind_of(link: Link | None) -> object:
    """What a trace that takes gradients depends on, of an argument's place on the tape."""
    if link is None:
        return None
    return (link[0].request, link[0].grad.stype) if isinstance(link[0], Leaf) else is_live(link)


def share_a_leaf(links: Sequence[Link | None]) -> bool:
    """Whether two of these are one place on the tape."""
    present = [link for link in links if link is not None]
    return len(set(present)) < len(present)


@dataclass
class Effects:
    """Positions count among the variables of the trace."""

    conditions: list[Action] = field(default_factory=list)  # each gives whether the trace serves the call
    attached: dict[int, str] = field(default_factory=dict)  # the arguments that become variables, with their requests
    buffers: dict[int, int] = field(default_factory=dict)  # the argument whose gradient buffer a variable is
    before: list[Action] = field(default_factory=list)  # they may be made twice
    early: dict[int, int] = field(default_factory=dict)  # buffers to overwrite at once, and whose gradients they are
    fresh: dict[int, bool] = field(default_factory=dict)  # what becomes of the marks of some variables' gradients
    commits: list[Action] = field(default_factory=list)  # made together with the writes
    after: list[Action] = field(default_factory=list)
    volatile: set[int] = field(default_factory=set)  # captured arrays that change with no record of a write
    watches: list[object] = field(default_factory=list)  # on the objects that the actions hold only weakly
    updates_weights: bool = False
    kinds: list[object] = field(default_factory=list)  # of the arguments' links
    links: list[Link | None] = field(default_factory=list)  # those of the captured arrays

    def _bound(self, binding: Binding) -> Effects:
        return replace(self, before=binding(self.before), after=binding(self.after))

    def hold(self, arguments: list[Array], captured: list[Array]) -> bool:
        """Whether the tape and the optimizers are as the trace found them."""
        if [*map(_LINK, captured)] != self.links:
            return False
        links = [*map(_LINK, arguments)]
        if [*map(kind_of, links)] != self.kinds or (any(links) and share_a_leaf(links + self.links)):
            return False
        return all([function(*given) for function, given in self.conditions])

    def prepare(self, arrays: list[Array]) -> None:
        """Do what comes before the Plan, and put the arguments' gradient buffers among the `arrays`."""
        for position, request in self.attached.items():
            arrays[position].attach_grad(request)
        for position, owner in self.buffers.items():
            arrays[position] = _leaf(arrays[owner]).grad
        for function, given in self.before:
            function(*given)

    def run_in_place(self, plan: Plan, arrays: list[Array], values: list[Data], updated: Sequence[int]) -> list[Data]:
        """Run a Plan that overwrites its inputs. Ctrl-C leaves all of its last table done and counted, or none."""
        storages = storages_of([*map(values.__getitem__, updated)])
        outputs: list[Data] = []
        write_all(storages, self._run_tables, plan, arrays, values, outputs)
        return outputs

    def _run_tables(self, plan: Plan, arrays: list[Array], values: list[Data], outputs: list[Data]) -> None:
        try:
            frame = plan.begin(values, outputs)
        except BaseException as error:
            for owner in () if isinstance(error, MXNetError) else self.early.values():
                _leaf(arrays[owner]).fresh = False  # perhaps half written, so no optimizer may use it
            raise
        with uninterrupted():
            plan.commit(frame)
            self._commit(arrays)

    def write_back(self, arrays: list[Array], values: list[Data], updated: Sequence[int], outputs: list[Data]) -> None:
        """Commit the results of a Plan that overwrote nothing."""
        if updated or self.fresh or self.commits:
            with uninterrupted():
                write_back(values, updated, outputs)
                self._commit(arrays)

    def _commit(self, arrays: list[Array]) -> None:
        for position, is_fresh in self.fresh.items():
            arrays[position]._link[0].fresh = is_fresh  # type: ignore[index, union-attr]
        for function, given in self.commits:
            function(*given)

    def finish(self, outputs: list[Data]) -> None:
        """Do what comes after the writes."""
        try:
            for function, given in self.after:
                function(*[moved_to(HOST, outputs[x.position]) if isinstance(x, Hidden) else x for x in given])
        except MXNetError as error:
            error.is_final = True
            raise


def _leaf(array: Array) -> Leaf:
    leaf = array._leaf
    assert leaf
    return leaf
