"""When each block of memory was last written, so that stale saved values and caches are caught.

Most arrays are never written in place, so they carry nothing: a `Storage` record is made on the
first write and dropped with the memory. Views share the record of the array that owns the memory.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

from autodiff.core.device_arrays import COMPUTED
from autodiff.core.dtypes import Data

tick = itertools.count(1).__next__  # one clock orders writes and tape entries
latest_write = 0
_ARRAYS: Any = tuple(COMPUTED)


class Storage:
    """The history of one block of memory."""

    __slots__ = ("_watch", "written_at")

    def __init__(self, owner: Data) -> None:
        key, records, shared = id(owner), _records, exposed

        def forget(_: object) -> None:
            records.pop(key, None)
            shared.discard(key)

        self.written_at = 0
        self._watch = weakref.ref(owner, forget)


_records: dict[int, Storage] = {}
exposed: set[int] = set()  # owners that another library can write to without our knowing


def owner_of(data: Data) -> Data:
    """The outermost array whose memory `data` views."""
    while isinstance(data.base, _ARRAYS):
        data = data.base
    return data


def storage_of(data: Data) -> Storage:
    """The record of the memory behind `data`."""
    owner = owner_of(data)
    return _records.get(id(owner)) or _records.setdefault(id(owner), Storage(owner))


def time_of_write() -> int:
    """The time to give `written_at`, for memory that is being changed now."""
    global latest_write
    latest_write = now = tick()
    return now


def note_write(data: Data) -> None:
    """Record that `data` is being changed in place."""
    storage_of(data).written_at = time_of_write()


def put_back(data: Data, saved: Data) -> None:
    """Give `data` the values of an earlier copy. If it has them, it does not count as written."""
    if data.tobytes() != saved.tobytes():
        note_write(data)
        data[...] = saved


def first_written_since(arrays: Sequence[Data], positions: Iterable[int], time: int) -> int | None:
    """The first of these positions whose array changed after `time`."""
    for position in positions:
        data = arrays[position]
        storage = _records.get(id(data if data.base is None else owner_of(data)))
        if storage is not None and storage.written_at > time:
            return position
    return None


def expose(data: Data) -> None:
    """Record that another library shares `data`, so that it is copied when saved and never cached."""
    note_write(data)
    exposed.add(id(owner_of(data)))


def is_exposed(data: Data) -> bool:
    """Whether another library may write to `data`."""
    return id(owner_of(data)) in exposed
