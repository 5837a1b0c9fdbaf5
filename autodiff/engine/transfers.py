"""The tape entry of a copy from one memory to another. Its gradient goes back the same way."""

from __future__ import annotations

from collections.abc import Set

from autodiff.core.device_arrays import Backend, backend_of, moved_to
from autodiff.engine.tape import ZERO, Cotangents, Entry, Label, Leaf, Link


class Transfer(Entry):
    """A copy of `source`, whose data lay in `origin`."""

    __slots__ = ("origin",)

    def __init__(self, label: Label, source: Link | None, origin: Backend) -> None:
        super().__init__(label, {}, [source], ())
        self.origin = origin

    def pull(self, cotangents: Cotangents, own: Set[Leaf], create_graph: bool) -> Cotangents:
        """The cotangent, in the memory that the source lay in."""
        if cotangents[0] is ZERO:
            return {0: ZERO}
        data, link = cotangents[0]
        recorded = (Transfer(self.operator, link, backend_of(data)), 0) if create_graph else None
        return {0: (moved_to(self.origin, data), recorded)}
