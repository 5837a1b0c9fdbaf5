"""The tape. It is no global list: each recorded array points to its entry, and entries to their sources."""

from __future__ import annotations

from collections.abc import Collection, Sequence, Set
from typing import TYPE_CHECKING, Any, TypeAlias

from autodiff.core import storage
from autodiff.core.dtypes import Data
from autodiff.core.errors import AutogradError
from autodiff.core.storage import tick

if TYPE_CHECKING:
    from autodiff.engine.array import Array, Dialect
    from autodiff.engine.routine import Routine

Link: TypeAlias = "tuple[Entry | Leaf, int]"  # which result of which entry
Cotangent: TypeAlias = "tuple[Data, Link | None]"  # a gradient, itself recorded under `create_graph`

ZERO: Any = object()  # a cotangent known to be zero, so nothing is computed from it
NO_LEAVES: frozenset[Leaf] = frozenset()


class Label:
    """What the tape says of an entry: a name as MXNet serialises it, a dialect, and a title for errors."""

    def __init__(self, name: str, dialect: Dialect, title: str | None = None) -> None:
        self.name, self.dialect, self.title = name, dialect, title or name

    def specialize_for(self, values: Sequence[Any], attrs: dict[str, Any]) -> Routine:
        """The routine of a call that was recorded without one."""
        raise NotImplementedError


class Leaf:
    """A variable: the place where gradients arrive."""

    __slots__ = ("fresh", "grad", "request", "storage")

    def __init__(self, grad: Array, request: str) -> None:
        self.grad, self.request = grad, request
        self.storage = storage.storage_of(grad._data)
        self.fresh = False  # whether a backward pass wrote `grad` since an optimizer last used it


class LeafGroup:
    """Distinct "write" variables that are an entry's sources from `start` on, as a block's parameters are in each step.

    A backward pass handles them as one, which spares a small model most of its time in Python.
    """

    __slots__ = ("buffers", "leaves", "links", "positions", "start")

    def __init__(self, start: int, links: list[Any]) -> None:
        self.start, self.links = start, links
        self.positions = [position for position, link in enumerate(links, start) if link]
        self.leaves = frozenset(link[0] for link in links if link)
        self.buffers = [link[0].grad._data for link in links if link]

    @classmethod
    def of(cls, start: int, links: list[Link | None]) -> LeafGroup | None:
        """The group of these sources, if they make one."""
        nodes = [link[0] for link in links if link]
        plain = all(isinstance(node, Leaf) and node.request == "write" for node in nodes)
        return cls(start, links) if plain and 0 < len(nodes) == len(set(nodes)) else None


class Entry:
    """One recorded call.

    `saved` holds its inputs, then its outputs, with None for any that no gradient needs.
    `routine` is None on the shortest eager path, which leaves finding it to the backward pass.
    """

    __slots__ = ("attrs", "group", "lease", "operator", "released_at", "routine", "saved", "sources", "time")

    def __init__(
        self,
        operator: Label,
        attrs: dict[str, Any],
        sources: Sequence[Link | None],
        saved: Sequence[Any],
        routine: Routine | None = None,
        lease: Any = None,
    ) -> None:
        self.operator = operator
        self.attrs = attrs
        self.sources = sources
        self.saved = _private(saved) if storage.exposed else saved
        self.routine = routine
        self.lease = lease  # a compiled call's activations
        self.group: LeafGroup | None = None
        self.time = tick()
        self.released_at = 0

    def pull(self, cotangents: dict[int, Cotangent], own: Set[Leaf], create_graph: bool) -> dict[int, Cotangent]:
        """Cotangents for the sources, by position, from those of some outputs.

        Nothing else adds to the gradients of the leaves in `own`, so it may fill those itself and leave them out.
        """
        routine = self.routine or self.operator.specialize_for(self.saved[: len(self.sources)], self.attrs)
        return routine.pull(self, cotangents, own, create_graph)

    def is_unchanged(self, positions: Sequence[int]) -> bool:
        """Whether these saved values are all as they were."""
        return storage.first_written_since(self.saved, positions, self.time) is None

    def require_unchanged(self, positions: Sequence[int]) -> None:
        """Refuse to go on if one of these saved values was overwritten."""
        if storage.latest_write < self.time:
            return
        position = storage.first_written_since(self.saved, positions, self.time)
        if position is not None:
            raise AutogradError(
                f"its gradient needs a saved array of shape {self.saved[position].shape}, "
                "which was overwritten in place after the call. Write to a copy, or call backward first."
            ).within(self.operator.title)

    def total_cotangent(self, position: int, arrived: dict[int, Cotangent], create_graph: bool) -> Any:
        """The whole gradient for one result, given what arrived for each; None if nothing did."""
        return arrived.get(position)

    def freed_at(self, position: int) -> int:
        """When a backward pass freed the way to this result; 0 if none has."""
        return self.released_at

    def release(self, used: Collection[int]) -> None:
        """Free what was saved, after a pass through the `used` results. Later calls see them as constants."""
        self.sources = self.saved = ()
        self.lease = self.group = None
        self.released_at = tick()


def _private(saved: Sequence[Any]) -> list[Any]:
    return [data.copy() if data is not None and storage.is_exposed(data) else data for data in saved]


def is_live(link: Link | None) -> bool:
    """Whether gradients can still flow through `link`."""
    return link is not None and not (isinstance(link[0], Entry) and link[0].freed_at(link[1]))
