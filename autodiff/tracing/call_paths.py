"""Which objects, such as blocks, a call was made in, and the names that views give them."""

from __future__ import annotations

import weakref
from typing import NamedTuple

from autodiff.tracing.state import Stateful


class OwnerName(NamedTuple):
    """An object's class, and its structural name within the one that called it, such as `features.0`."""

    key: str
    kind: str


def name_within(caller: Stateful | None, owner: Stateful) -> OwnerName:
    """The name of `owner`. If it is not below `caller`, its key is its own `name`."""
    kind = type(owner).__name__
    level = {} if caller is None else {"": caller}
    while level:  # breadth first, since it is nearly always a child
        level = {
            f"{key}{name}.": child for key, parent in level.items() for name, child in parent._named_children().items()
        }
        for key, child in level.items():
            if child is owner:
                return OwnerName(key.removesuffix("."), kind)
    return OwnerName(owner.name, kind)


class CallPath(str):
    """A node's `path`: names joined by slashes. Each traced call of an object has one, shared by its nodes."""

    _outer: str
    _owner: weakref.ref[Stateful]
    _name: OwnerName

    @classmethod
    def into(cls, owner: Stateful, outer: str) -> CallPath:
        """The path of a call of `owner` from the one at `outer`."""
        path = cls(f"{outer}/{owner.name}".lstrip("/"))
        path._outer = outer
        path._owner = weakref.ref(owner)
        path._name = name_within(None, owner)
        return path

    @property
    def owner(self) -> Stateful | None:
        """Its innermost object, or None if that is gone."""
        return self._owner()

    @property
    def name(self) -> OwnerName:
        """The name of its innermost object."""
        owner = self.owner
        if owner is None or not isinstance(self._outer, CallPath):
            return self._name
        return name_within(self._outer.owner, owner)

    def __reduce__(self) -> tuple[object, ...]:
        return str, (str(self),)


def calls_of(path: str) -> list[CallPath]:
    """The calls that `path` lies in, outermost first."""
    calls = []
    while isinstance(path, CallPath):
        calls.append(path)
        path = path._outer
    return calls[::-1]
