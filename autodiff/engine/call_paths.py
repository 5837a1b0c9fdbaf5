"""Which blocks a call was made in, and the names that views give them."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple


class BlockName(NamedTuple):
    """A block's class, and its structural name within the block that called it, such as `features.0`."""

    key: str
    kind: str


def name_within(caller: Any, block: Any) -> BlockName:
    """The name of `block`. If it is not below `caller`, which may be None, its key is its own `name`."""
    keys = {"": caller} if caller is not None else {}
    while keys:  # breadth first, since it is nearly always a child
        keys = {f"{key}{name}.": child for key, parent in keys.items() for name, child in parent._children.items()}
        for key, child in keys.items():
            if child is block:
                return BlockName(key[:-1], type(block).__name__)
    return BlockName(block.name, type(block).__name__)


class CallPath(str):
    """A node's `path`: block names joined by slashes. Each traced call of a block has one, shared by its nodes."""

    _outer: str
    _block: weakref.ref[Any]
    _name: BlockName

    @classmethod
    def into(cls, block: Any, outer: str) -> CallPath:
        """The path of a call of `block` from the one at `outer`."""
        path = cls(f"{outer}/{block.name}".lstrip("/"))
        path._outer, path._block, path._name = outer, weakref.ref(block), name_within(None, block)
        return path

    @property
    def block(self) -> Any:
        """Its innermost block, or None if that is gone."""
        return self._block()

    @property
    def name(self) -> BlockName:
        """The name of its innermost block."""
        block, caller = self._block(), self._outer._block() if isinstance(self._outer, CallPath) else None
        return self._name if block is None else name_within(caller, block)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def calls_of(path: str) -> list[CallPath]:
    """The calls that `path` lies in, outermost first."""
    calls = []
    while isinstance(path, CallPath):
        calls.append(path)
        path = path._outer
    return calls[::-1]
