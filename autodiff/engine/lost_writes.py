"""Reporting a write such as `x.T[0] = 1`, which in NumPy would reach `x`, and here reaches a copy that nobody reads.

Such a copy notes its `_origin`. After a write its data is withheld, so the next use of its values is noticed at no cost
to other arrays.
"""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable
from typing import Any, TypeAlias

from autodiff.core.device_arrays import COMPUTED
from autodiff.core.dtypes import Data
from autodiff.core.modes import modes
from autodiff.core.sources import users_line
from autodiff.core.storage import is_exposed, owner_of
from autodiff.engine.lazy_copies import Withheld

Origin: TypeAlias = Callable[[], object]  # gives the memory that NumPy would have shared, while that is alive

_MOST_SHARERS = 4  # each write withholds the data of all of them
_shown: dict[Any, Any] = {}  # where `warnings` notes what it has said already


class _Sharers:
    """The origin of a copy that has views, through any of which a write may be read."""

    __slots__ = ("arrays", "origin")

    def __init__(self, origin: Origin, array: object) -> None:
        self.origin = origin
        self.arrays: list[weakref.ref[Any]] = [weakref.ref(array)]

    def __call__(self) -> object:
        return self.origin()


class _Write:
    """One that nothing has read, unless `line` is None."""

    __slots__ = ("line",)

    def __init__(self) -> None:
        self.line: tuple[str, int] | None = users_line()

    def __del__(self) -> None:
        line: tuple[str, int] | None = getattr(self, "line", None)
        if line:
            warnings.warn_explicit(
                "this writes to a copy, which was then dropped unread: a transpose, a reshape or a strided slice "
                "leaves its array as it was. Assign to the array itself, as in `x[:, 0] = y`.",
                UserWarning,
                *line,
                registry=_shown,
            )


class _Unread(Withheld):
    """The data of an array that shows a write."""

    __slots__ = ("_data", "_write")

    def __init__(self, data: Data, write: _Write) -> None:
        self.shape = data.shape
        self.dtype = data.dtype
        self._data = data
        self._write = write

    def take(self) -> Data:
        self._write.line = None
        return self._data


def origin_for(source: Any, data: Data) -> Origin:
    """The `_origin` of a copy of the array `source`, which NumPy would have made a view of `data`."""
    origin: Origin | None = source._origin
    if origin is None or origin() is None:
        return weakref.ref(data if data.base is None else owner_of(data))
    return origin.origin if type(origin) is _Sharers else origin


def note_view(array: Any, view: Any) -> None:
    """Note that `view` is about to share the memory of `array`, which has an `_origin`."""
    sharers = array._origin
    if sharers() is None or (array._aliased and type(sharers) is not _Sharers):
        array._origin = None
        return
    if type(sharers) is not _Sharers:
        sharers = array._origin = _Sharers(sharers, array)
    sharers.arrays = [*[x for x in sharers.arrays if x() is not None], weakref.ref(view)]
    if len(sharers.arrays) > _MOST_SHARERS:
        sharers.origin = type(None)
    view._origin = sharers


def note_write(array: Any) -> None:
    """Note that the user's code has written to `array`, which has an `_origin`."""
    origin = array._origin
    if (
        origin is None
        or origin() is None
        or modes.tracer is not None
        or (array._aliased and type(origin) is not _Sharers)
    ):
        return
    arrays = [x for found in origin.arrays if (x := found()) is not None] if type(origin) is _Sharers else [array]
    if all(map(_is_watchable, arrays)):
        write = _Write()
        for each in arrays:
            each._held = _Unread(each._data, write)


def _is_watchable(array: Any) -> bool:
    """A variable is meant to be its own, and another library reads unseen."""
    data = array._data
    return type(data) in COMPUTED and not array._leaf and not is_exposed(data) and bool(data.size)
