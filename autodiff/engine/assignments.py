"""Recorded assignments to arrays that outlive a step, such as running statistics, without a tape that grows.

Such an array is on the tape until the next backward pass ends, and is a constant from then on.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Collection, Set
from typing import TYPE_CHECKING

from autodiff.core.device_arrays import HOST, moved_to
from autodiff.core.errors import AutogradError
from autodiff.core.sparse_data import as_dense
from autodiff.engine.tape import ZERO, Cotangents, Entry, Label, Leaf, Link, is_live

if TYPE_CHECKING:
    from autodiff.engine.array import Array


class Cut(Entry):
    """Where the way to an assigned value was not kept. It may have led to any variable."""

    __slots__ = ()

    def pull(self, cotangents: Cotangents, own: Set[Leaf], create_graph: bool) -> Cotangents:
        """Raise, unless the gradient is zero."""
        if cotangents[0] is not ZERO and moved_to(HOST, as_dense(cotangents[0][0])).any():
            raise AutogradError(
                "set_data: no gradient can pass through a parameter that was set from a recorded array twice since "
                "the last backward pass, or in a compiled call that has returned. Compute with that array instead, "
                "or pass its detach() if no gradient is wanted."
            )
        return {}

    def release(self, used: Collection[int]) -> None:
        """Nothing is freed, since every tape shares it."""


class _Assigned(threading.local):
    def __init__(self) -> None:
        self.arrays: dict[int, weakref.ref[Array]] = {}


_assigned = _Assigned()
_cut: list[Link] = []  # the one such link, so that a trace finds the tape as it was


def link_assigned(array: Array, link: Link | None) -> None:
    """Put `array` on the tape at `link`. Without one, or if it is there already, a gradient through it will raise."""
    if link is None or is_live(array._link):
        if not _cut:
            _cut.append((Cut(Label("_copy", array.dialect, "set_data"), {}, (), ()), 0))
        link = _cut[0]
    array._link = link
    _assigned.arrays[id(array)] = weakref.ref(array)


def unlink_assigned() -> None:
    """Make constants of the arrays that this thread has assigned."""
    while _assigned.arrays:
        array = _assigned.arrays.popitem()[1]()
        if array is not None and not array._leaf:
            array._link = None
