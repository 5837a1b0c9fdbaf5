"""Writes in place. Whoever saved the old values gets a copy first, and caches learn of the write by its time.

Most arrays are never written in place, so they carry nothing: a `Storage` record is made on the
first write and dropped with the memory. Views share the record of the array that owns the memory.
"""

from __future__ import annotations

import functools
import itertools
import operator
import os
import threading
import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from autodiff.core.device_arrays import COMPUTED
from autodiff.core.dtypes import Data

tick = itertools.count(1).__next__  # one clock orders writes and tape entries
_ARRAYS: Any = tuple(COMPUTED)
_READERS, _IS_LENT = map(operator.attrgetter, ("readers", "is_lent"))


class Reader(Protocol):
    """What needs some data as it is now, such as a tape entry. It adds a weak reference to `new_readers`."""

    saved: Sequence[Any]  # data, or None


class Storage:
    """The history of one block of memory."""

    __slots__ = ("_watch", "is_lent", "lock", "readers", "written_at")

    def __init__(self, owner: Data) -> None:
        self.written_at = 0
        self.is_lent = False  # whether a lazy copy has viewed it
        self.readers: set[weakref.ref[Reader]] = set()
        self.lock = threading.RLock()
        # The callbacks are not Python's, in which a Ctrl-C would be lost.
        self._watch = [weakref.ref(owner, functools.partial(table.pop, id(owner))) for table in (_records, exposed)]


_records: dict[int, Storage] = {}
exposed: dict[int, None] = {}  # owners that another library can write to without our knowing
new_readers: set[weakref.ref[Reader]] = set()  # most are gone before the next write, so only that looks at them
_sorting = threading.RLock()


def _renew_locks() -> None:
    global _sorting
    _sorting = threading.RLock()
    for storage in _records.values():
        storage.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


def owner_of(data: Data) -> Data:
    """The outermost array whose memory `data` views."""
    while isinstance(data.base, _ARRAYS):
        data = data.base
    return data


def storage_of(data: Data) -> Storage:
    """The record of the memory behind `data`."""
    owner = owner_of(data)
    return _records.get(id(owner)) or _records.setdefault(id(owner), Storage(owner))


def storages_of(datas: Sequence[Data]) -> list[Storage]:
    """`storage_of` each, which is quick if they own their memory and have records."""
    found: list[Any] = [*map(_records.get, map(id, datas))]
    return found if all(found) else [*map(storage_of, datas)]


def write(data: Data, change: Callable[..., object], *args: object) -> None:
    """Call `change(*args)`, which writes to `data`. Threads take turns, so that none of their additions is lost."""
    storage = storage_of(data)
    with storage.lock:
        write_all((storage,), change, *args)


def overwrite(data: Data, values: object) -> None:
    """`data[...] = values`."""
    write(data, data.__setitem__, ..., values)


def write_all(storages: Collection[Storage], change: Callable[..., object], *args: object) -> None:
    """Call `change(*args)`, which writes to the memory of all these."""
    if new_readers or any(map(_READERS, storages)):
        with _sorting:
            _sort_readers()
            if any(map(_READERS, storages)):
                _give_copies(storages)
    write_unread(storages, change, *args)


def write_unread(storages: Collection[Storage], change: Callable[..., object], *args: object) -> None:
    """`write_all`, for memory that `is_unread`."""
    try:
        change(*args)
    finally:  # afterwards, or what another thread caches meanwhile would pass for current
        try:
            _stamp(storages)
        except KeyboardInterrupt:
            _stamp(storages)
            raise


def _stamp(storages: Iterable[Storage]) -> None:
    now = tick()
    for storage in storages:
        storage.written_at = now


def is_unread(owners: Iterable[Data], storages: Collection[Storage]) -> bool:
    """Whether no reader has saved these arrays, which have no views. It costs less than what `write_all` does."""
    if any(map(_IS_LENT, storages)):  # then a reader may have saved a view after all
        _sort_readers()
    saved: set[int] = set()
    for reference in list(new_readers):
        if reader := reference():
            saved.update(map(id, reader.saved))
    return saved.isdisjoint(map(id, owners)) and not any(map(_READERS, storages))


def lend(view: Data, reader: Reader) -> None:
    """Note a new reader that has saved `view`, of memory that no array shows as having views."""
    storage_of(view).is_lent = True
    new_readers.add(weakref.ref(reader, new_readers.discard))


def no_copies_given() -> AbstractContextManager[object]:
    """A `with` block in which no writer is between finding its readers and giving them copies."""
    return _sorting


def _sort_readers() -> None:
    """Note each new reader in the records of what it has saved."""
    with _sorting:
        for reference in list(new_readers):
            if reader := reference():
                for data in reader.saved:
                    if data is not None:
                        readers = storage_of(data).readers
                        readers.add(weakref.ref(reader, readers.discard))
            new_readers.discard(reference)


def _give_copies(storages: Collection[Storage]) -> None:
    with _sorting:
        written = set(storages)
        copies: dict[int, tuple[Data, Data]] = {}  # readers of one array share a copy

        def kept(data: Data | None) -> Data | None:
            if data is None or _records.get(id(owner_of(data))) not in written:
                return data
            if id(data) not in copies:
                copies[id(data)] = (data, data.copy())
            return copies[id(data)][1]

        for reference in set().union(*map(_READERS, storages)):
            if reader := reference():
                reader.saved = list(map(kept, reader.saved))
        for storage in storages:
            storage.readers.clear()


def put_back(data: Data, saved: Data) -> None:
    """Give `data` the values of an earlier copy. If it has them, it does not count as written."""
    if data.tobytes() != saved.tobytes():
        overwrite(data, saved)


def expose(data: Data) -> None:
    """Record that another library shares `data`, so that it is copied when saved and never cached."""
    write(data, exposed.setdefault, id(owner_of(data)))


def is_exposed(data: Data) -> bool:
    """Whether another library may write to `data`."""
    return id(owner_of(data)) in exposed
