"""Tables of a block that programs write to directly, as GluonCV does to `_children` and `_kwargs`."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

from autodiff.tracing.watchers import Watchers


def _notifying(method: Callable[..., Any]) -> Any:
    def change(self: WatchedTable, *args: Any, **kwargs: Any) -> Any:
        result = method(self, *args, **kwargs)
        self._watchers.notify(f"changes the {self._subject} of a block")
        return result

    return change


class WatchedTable(OrderedDict[str, Any]):
    """A dict whose every change drops its owner's traces. `subject` says what it holds."""

    def __init__(self, watchers: Watchers, subject: str, items: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self._watchers, self._subject = watchers, subject
        self.update(items or {})

    __setitem__, __delitem__ = _notifying(OrderedDict.__setitem__), _notifying(OrderedDict.__delitem__)
    pop, popitem, clear = _notifying(OrderedDict.pop), _notifying(OrderedDict.popitem), _notifying(OrderedDict.clear)
    move_to_end = _notifying(OrderedDict.move_to_end)

    def copy(self) -> Any:
        """A plain table of the same items."""
        return OrderedDict(self)

    def __or__(self, other: Any) -> Any:
        return self.copy() | other

    def __ror__(self, other: Any) -> Any:
        return other | self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return WatchedTable, (self._watchers, self._subject), None, None, iter(self.items())
