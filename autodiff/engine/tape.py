"""The tape. It is no global list: each recorded array points to its entry, and entries to their sources."""

from __future__ import annotations

import weakref
from collections.abc import Collection, Sequence, Set
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from autodiff.core import storage
from autodiff.core.dtypes import Data
from autodiff.core.storage import tick
from autodiff.engine.signature import Attrs

if TYPE_CHECKING:
    from autodiff.compiler.plan import Lease
    from autodiff.engine.array import Array, Dialect
    from autodiff.engine.differentiable_program import DifferentiableProgram
    from autodiff.engine.ready_steps import ReadyStep

Link: TypeAlias = "tuple[Entry | Leaf, int]"  # which result of which entry
Cotangent: TypeAlias = "tuple[Data, Link | None]"  # a gradient, itself recorded under `create_graph`
Cotangents: TypeAlias = "dict[int, Cotangent]"  # by the position of a result or of a source
Saved: TypeAlias = Sequence[Any]  # a call's inputs and outputs, with None for any that no gradient needs

ZERO: Any = object()  # a cotangent known to be zero, so nothing is computed from it
NO_LEAVES: frozenset[Leaf] = frozenset()
_add_reader = storage.new_readers.add
_drop_reader = storage.new_readers.discard


class Label:
    """What the tape says of an entry: a name as MXNet serialises it, a dialect, and a title for errors."""

    def __init__(self, name: str, dialect: Dialect, title: str | None = None) -> None:
        self.name = name
        self.dialect = dialect
        self.title = title or name

    def specialize_for(self, values: Saved, attrs: Attrs) -> DifferentiableProgram:
        """The program of a call that was recorded without one."""
        raise NotImplementedError

    def step_for(self, entry: Entry) -> ReadyStep | None:
        """The backward step of one of its entries from the first result's cotangent, if it keeps such steps."""
        return None


class Leaf:
    """A variable: the place where gradients arrive."""

    __slots__ = ("fresh", "grad", "is_overwritten", "request", "storage")
    released_at = 0  # as of an entry that no pass has freed

    def __init__(self, grad: Array, request: str) -> None:
        self.grad = grad
        self.request = request
        self.is_overwritten = request == "write" and grad.stype == "default"  # so a Plan may write straight to it
        self.storage = storage.storage_of(grad._data)
        self.fresh = False  # whether a backward pass wrote `grad` since an optimizer last used it


class Retained(NamedTuple):
    """An intermediate result whose gradient is kept as well as passed on."""

    leaf: Leaf
    array: weakref.ref[Array]


class LeafGroup:
    """Distinct "write" variables that are an entry's sources from `start` on, as a block's parameters are in each step.

    A backward pass handles them as one, which spares a small model most of its time in Python.
    """

    __slots__ = ("buffers", "leaves", "links", "positions", "start", "storages")

    def __init__(self, start: int, links: list[Link | None], leaves: list[Leaf]) -> None:
        self.start = start
        self.links = links
        self.positions = [position for position, link in enumerate(links, start) if link]
        self.leaves = frozenset(leaves)
        self.storages = [leaf.storage for leaf in leaves]
        self.buffers = [leaf.grad._data for leaf in leaves]

    @classmethod
    def of(cls, start: int, links: list[Link | None]) -> LeafGroup | None:
        """The group of these sources, if they make one."""
        nodes = [link[0] for link in links if link]
        leaves = [node for node in nodes if isinstance(node, Leaf) and node.is_overwritten]
        if not nodes or len(set(leaves)) < len(nodes):
            return None
        return cls(start, links, leaves)


class Entry:
    """One recorded call. If what it `saved` is about to be overwritten, it is given a copy.

    `differentiable` is None on the shortest eager path, which leaves finding it to the backward pass.
    """

    __slots__ = (
        "__weakref__", "attrs", "differentiable", "group", "keepsakes", "lease", "needed", "operator", "reader",
        "released_at", "retained", "saved", "sources", "time",
    )  # fmt: skip
    needed: (
        tuple[bool, ...] | None
    )  # while it is pulled under `create_graph`: the sources whose gradients are asked for
    keepsakes: Sequence[object]  # what the backward step of a user's operator needs, if there is one

    def __init__(
        self,
        operator: Label,
        attrs: Attrs,
        sources: Sequence[Link | None],
        saved: Saved,
        differentiable: DifferentiableProgram | None = None,
        lease: Lease | None = None,
    ) -> None:
        self.operator = operator
        self.attrs = attrs
        self.sources = sources
        self.saved = _private(saved) if storage.exposed else saved
        self.differentiable = differentiable
        self.lease = lease  # a compiled call's activations
        self.group: LeafGroup | None = None
        self.time = tick()
        self.released_at = 0
        self.retained: dict[int, Retained] | None = None  # by the position of a result
        self.reader: weakref.ref[Any] | None = None  # how writers know of it, if it saved anything
        if saved:
            self.reader = weakref.ref(self, _drop_reader)
            _add_reader(self.reader)

    def pull(self, cotangents: Cotangents, own: Set[Leaf], create_graph: bool) -> Cotangents:
        """Cotangents for the sources, by position, from those of some outputs.

        Nothing else adds to the gradients of the leaves in `own`, so it may fill those itself and leave them out.
        """
        differentiable = self.differentiable
        if differentiable is None:
            inputs = self.saved[: len(self.sources)]
            differentiable = self.operator.specialize_for(inputs, self.attrs)
        return differentiable.pull(self, cotangents, own, create_graph)

    def total_cotangent(self, position: int, arrived: Cotangents, create_graph: bool) -> Cotangent | None:
        """The whole gradient for one result, given what arrived for each; None if nothing did."""
        return arrived.get(position)

    def freed_at(self, position: int) -> int:
        """When a backward pass freed the way to this result; 0 if none has."""
        return self.released_at

    def release(self, used: Collection[int]) -> None:
        """Free what was saved, after a pass through the `used` results. Later calls see them as constants."""
        self.sources = self.saved = ()
        self.lease = self.group = None
        self.keepsakes = ()
        if self.reader is not None:
            _drop_reader(self.reader)
            self.reader = None
        if self.retained:
            self._make_variables(self.retained)
        self.released_at = tick()

    def _make_variables(self, retained: dict[int, Retained]) -> None:
        """Results that have a gradient buffer go on as variables."""
        for position, (leaf, reference) in retained.items():
            array = reference()
            if array is not None and array._link == (self, position):
                array._link = (leaf, 0)


def _private(saved: Saved) -> Saved:
    """With copies of the data that another library can write to unseen."""
    return [data.copy() if data is not None and storage.is_exposed(data) else data for data in saved]


def is_live(link: Link | None) -> bool:
    """Whether gradients can still flow through `link`."""
    return link is not None and not (isinstance(link[0], Entry) and link[0].freed_at(link[1]))
