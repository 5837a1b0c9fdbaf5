"""The table of a block's children, and the warning about blocks that are missing from it."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator
from typing import Any

from autodiff.engine.trace_cache import Watchers
from autodiff.engine.tracer import users_line

_DEEPEST_CONTAINER = 3


def _notifying(method: Callable[..., Any]) -> Any:
    def change(self: Children, *args: Any, **kwargs: Any) -> Any:
        result = method(self, *args, **kwargs)
        self._watchers.notify("changes the children of a block")
        return result

    return change


class Children(OrderedDict[str, Any]):
    """Blocks by name. Programs write to `_children` directly, so each change drops the owner's traces."""

    def __init__(self, watchers: Watchers) -> None:
        super().__init__()
        self._watchers = watchers

    __setitem__, __delitem__ = _notifying(OrderedDict.__setitem__), _notifying(OrderedDict.__delitem__)
    pop, popitem, clear = _notifying(OrderedDict.pop), _notifying(OrderedDict.popitem), _notifying(OrderedDict.clear)
    move_to_end = _notifying(OrderedDict.move_to_end)

    def copy(self) -> Any:
        """A plain table of the same blocks."""
        return OrderedDict(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Children, (self._watchers,), None, None, iter(self.items())


def warn_of_hidden_blocks(blocks: Collection[Any], kind: type) -> None:
    """Warn if one of `blocks` keeps, in a list, tuple or dict, a `kind` that is not among them."""
    known = set(map(id, blocks))
    for block in blocks:
        for name, value in vars(block).items():
            if not isinstance(value, list | tuple | dict):
                continue
            if any(isinstance(item, kind) and id(item) not in known for item in _contents(value, _DEEPEST_CONTAINER)):
                file, line = users_line() or (__file__, 0)
                message = (
                    f"{type(block).__name__}.{name} is a plain {type(value).__name__}, so the blocks in it are not "
                    "initialised, trained or saved. Use nn.Sequential or nn.HybridSequential, or call register_child."
                )
                warnings.warn_explicit(message, UserWarning, file, line)


def _contents(container: Any, depth: int) -> Iterator[Any]:
    for item in container.values() if isinstance(container, dict) else container:
        if depth and isinstance(item, list | tuple | dict):
            yield from _contents(item, depth - 1)
        else:
            yield item
