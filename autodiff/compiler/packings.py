"""Packed weights and the like. Every Plan that needs the same work on the same arrays shares its result."""

from __future__ import annotations

import functools
import itertools
import operator
import os
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from autodiff.compiler.steps import Runnable
from autodiff.core import storage
from autodiff.core.dtypes import Data
from autodiff.core.errors import ArgumentError

_DEFAULT_MB = 8192
_WRITTEN_AT = operator.attrgetter("written_at")
_next_use = itertools.count().__next__


@dataclass(eq=False, slots=True)
class _Packed:
    """The result for some arrays, which holds while the sum of their times of writing is `clock`."""

    arena: Data
    storages: list[storage.Storage]
    clock: int
    watches: list[object]
    used_at: int


class _Results(dict[tuple[int, ...], _Packed]):
    """Those of one kind of work, by the ids of the arrays. They go with an array, or with the last Plan."""


_by_form: weakref.WeakValueDictionary[Hashable, _Results] = weakref.WeakValueDictionary()
_lock = threading.RLock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class Packing:
    """A table that fills `size` bytes from some `inputs` of a call. Those of one `form` do the same with theirs."""

    def __init__(
        self,
        form: Hashable,
        table: Runnable,
        inputs: Sequence[int],
        size: int,
        scratch_size: int,
        allocate: Callable[[int], Any],
    ) -> None:
        self.table = table
        self.size = size
        self._pick = _picker(inputs)
        self._scratch_size = scratch_size
        self._allocate = allocate
        with _lock:
            self._results = _by_form.setdefault(form, _Results())

    def arena(self, values: Sequence[Data]) -> Data:
        """The result for a call's inputs, made again if one was written since. Calls may share it."""
        arrays = self._pick(values)
        key = tuple(map(id, arrays))
        packed = self._results.get(key)
        if (
            packed is not None
            and packed.clock == sum(map(_WRITTEN_AT, packed.storages))
            and not (storage.exposed and any(map(storage.is_exposed, arrays)))
        ):
            packed.used_at = _next_use()
            return packed.arena
        del packed
        self._results.pop(key, None)
        return self._pack(key, arrays, values)

    def _pack(self, key: tuple[int, ...], arrays: Sequence[Data], values: Sequence[Data]) -> Data:
        storages = [*map(storage.storage_of, arrays)]
        clock = sum(map(_WRITTEN_AT, storages))
        is_kept = _make_room(self.size)
        arena: Data = self._allocate(self.size)
        self.table.run((self._allocate(self._scratch_size) if self._scratch_size else None, arena, *values))
        if is_kept:
            drop = functools.partial(_drop, weakref.ref(self._results), key)
            self._results[key] = _Packed(arena, storages, clock, [weakref.ref(x, drop) for x in arrays], _next_use())
        return arena


def _picker(positions: Sequence[int]) -> Callable[[Sequence[Data]], Sequence[Data]]:
    """What gives the items at these positions, as a sequence even if there is one or none."""
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return operator.itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


def _drop(results: weakref.ref[_Results], key: tuple[int, ...], _: object) -> None:
    if (alive := results()) is not None:
        alive.pop(key, None)


def _allowance() -> int:
    asked = os.environ.get("AUTODIFF_PACKED_MB", "").strip()
    if asked and not asked.isdecimal():
        raise ArgumentError(f"AUTODIFF_PACKED_MB is {asked!r}. Unset it, or give a whole number of mebibytes.")
    return int(asked or _DEFAULT_MB) << 20


def _kept() -> list[tuple[_Packed, _Results, tuple[int, ...]]]:
    with _lock:
        return [(packed, results, key) for results in _by_form.values() for key, packed in results.copy().items()]


def kept_bytes() -> int:
    """The memory that all results take."""
    return sum(packed.arena.nbytes for packed, _, _ in _kept())


def _make_room(size: int) -> bool:
    """Drop the results that were least recently used until `size` more bytes fit, if they ever can."""
    room = _allowance() - size
    excess = kept_bytes() - room
    for packed, results, key in sorted(_kept(), key=lambda found: found[0].used_at) if excess > 0 <= room else ():
        if excess > 0:
            results.pop(key, None)
            excess -= packed.arena.nbytes
    return room >= 0
