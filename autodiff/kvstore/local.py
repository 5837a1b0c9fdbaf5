"""A key-value store within one process, which sums the values of several devices and can apply an optimizer."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from autodiff.core.device_arrays import HOST, moved_to
from autodiff.core.errors import ArgumentError, ArgumentTypeError, MXNetError, ShapeError
from autodiff.core.modes import quiet, switched
from autodiff.core.sparse_checks import index_vector
from autodiff.core.sparse_data import DENSE, RowSparse, distinct
from autodiff.core.storage import overwrite
from autodiff.engine.array import Array
from autodiff.engine.backward import added
from autodiff.engine.storage_types import in_storage
from autodiff.formats.atomic import Path
from autodiff.operators.row_access import read_rows
from autodiff.optimizer import Optimizer, Updater, checkpoint, create


def total(arrays: Sequence[Array]) -> Any:
    """The sum of arrays of one shape, as a new array on the first one's device. It is sparse if they all are."""
    first, *others = arrays
    if any(other.stype != first.stype for other in others):
        with switched(recording=False):
            first, *others = [in_storage(array, DENSE) for array in arrays]
    summed = first._buffer()
    if any(other._data.dtype != summed.dtype for other in others):  # rounded once, at the end
        wide = quiet().run(sum, [other._read() for other in others], first._read())
        return type(first)(quiet().run(np.array, wide, summed.dtype), first.device)
    backend = first._device._backend
    for other in others:
        summed = added(summed, other._buffer() if other.stype != DENSE else moved_to(backend, other._buffer()))
    return type(first)(summed if others else summed.copy(), first.device)


def entries(key: Any, value: Any) -> Iterator[tuple[Any, list[Any]]]:
    """Each key with its arrays, from one key or a list of them, and one array or a list for each."""
    if not isinstance(key, list | tuple):
        key, value = [key], [value]
    if not isinstance(value, list | tuple) or len(key) != len(value):
        raise ArgumentError(f"KVStore: the {len(key)} keys {key} need a list of as many values.")
    grouped: dict[Any, list[Any]] = {}
    for name, given in zip(key, value, strict=True):
        arrays = list(given) if isinstance(given, list | tuple) else [given]
        if not (isinstance(name, int | str) and arrays and all(isinstance(array, Array) for array in arrays)):
            raise ArgumentTypeError(f"KVStore: key {name!r} must be an int or a str, with an array or a list of them.")
        grouped.setdefault(name, []).extend(arrays)
    return iter(grouped.items())


def _for_each(key: Any, row_ids: Any) -> Any:
    if row_ids is None:
        raise ArgumentTypeError("KVStore.row_sparse_pull: row_ids is missing. Give an array of the rows to pull.")
    return [row_ids] * len(key) if isinstance(key, list | tuple) and isinstance(row_ids, Array) else row_ids


def _only_rows(stored: Array, row_ids: Array) -> RowSparse:
    rows = distinct(index_vector(row_ids._read().reshape(-1), "KVStore.row_sparse_pull: row_ids", len(stored)))
    return RowSparse(stored.shape, moved_to(HOST, read_rows(stored, rows)._data), rows)


class KVStore:
    """Arrays by key; make one with `create`. Every call finishes before it returns, so `priority` changes nothing."""

    OPTIMIZER = "optimizer"
    rank, num_workers = 0, 1

    def __init__(self, kind: str = "local") -> None:
        self.type = kind
        self._values: dict[int | str, Any] = {}
        self._updater: Callable[[Any, Any, Any], None] | None = None

    @staticmethod
    def is_capable(capability: str) -> bool:
        """Whether the store has a capability; the only one is "optimizer"."""
        return capability.lower() == KVStore.OPTIMIZER

    def _stored(self, key: Any, arrays: list[Array]) -> Any:
        if key not in self._values:
            raise ArgumentError(f"KVStore: key {key!r} has no value. Call init with it first.")
        stored = self._values[key]
        if shapes := {array.shape for array in arrays} - {stored.shape}:
            raise ShapeError(f"KVStore: key {key!r} holds shape {stored.shape}, so it cannot take {shapes.pop()}.")
        return stored

    def init(self, key: Any, value: Any) -> None:
        """Store a copy of a first value under each key."""
        values = {name: total(arrays[:1]) for name, arrays in entries(key, value)}
        for name in values.keys() & self._values.keys():
            raise ArgumentError(f"KVStore: key {name!r} has a value already. Use push to change it.")
        self._join_first(values)
        self._values |= values

    def push(self, key: Any, value: Any, priority: int = 0) -> None:
        """Sum each key's arrays. The sum replaces its value, or is its gradient if there is an optimizer."""
        sums = {}
        for name, arrays in entries(key, value):
            stored = self._stored(name, arrays)
            sums[name] = total(arrays)._beside(stored.device)
        self._join_pushed(sums)
        with switched(recording=False):
            self._apply(sums)

    def _join_first(self, values: dict[Any, Any]) -> None:
        """Agree on first values with the other processes, of which there are none here."""

    def _join_pushed(self, sums: dict[Any, Any]) -> None:
        """Add what the other processes pushed."""

    def _apply(self, sums: dict[Any, Any]) -> None:
        for name, summed in sums.items():
            if self._updater is None:
                self._values[name][...] = summed
            else:
                self._updater(name, summed, self._values[name])

    def pull(self, key: Any, out: Any = None, priority: int = 0, ignore_sparse: bool = True) -> None:
        """Copy each key's value into its arrays in `out`. Sparse ones are skipped unless `ignore_sparse` is off."""
        for name, arrays in entries(key, out):
            stored = self._stored(name, arrays)
            wanted = [array for array in arrays if array.stype == DENSE or not ignore_sparse]
            if len(wanted) < len(arrays):
                warnings.warn(
                    f"KVStore.pull skips the sparse arrays of key {name!r}. "
                    "Use row_sparse_pull, or pass ignore_sparse=False.",
                    stacklevel=2,
                )
            with switched(recording=False):
                for array in wanted:
                    array[...] = stored

    def row_sparse_pull(self, key: Any, out: Any = None, priority: int = 0, row_ids: Any = None) -> None:
        """Make each row-sparse array in `out` hold just the rows `row_ids` of its key's value.

        `row_ids` is one array for all of `out`, or is nested as `out` is. Its rows may repeat and come in any order.
        """
        pulls = []
        for (name, arrays), (_, ids) in zip(entries(key, out), entries(key, _for_each(key, row_ids)), strict=True):
            stored = self._stored(name, arrays)
            if len(ids) not in (1, len(arrays)) or any(array.stype != RowSparse.stype for array in arrays):
                raise ArgumentError(
                    f"KVStore.row_sparse_pull: key {name!r} has {len(ids)} row_ids for arrays of storage "
                    f"{[array.stype for array in arrays]}. Give row_sparse arrays, and row_ids for each or for all."
                )
            for array, wanted in zip(arrays, itertools.cycle(ids)):
                pulls.append((array, _only_rows(stored, wanted)))
        for array, rows in pulls:
            overwrite(array._buffer(), rows)

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        """Push `value`, then pull into `out`, or back into `value`."""
        self.push(key, value)
        self.pull(key, value if out is None else out, ignore_sparse=False)

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        """Store a first value under each key, and copy it into `out`."""
        self.init(key, value)
        self.pull(key, out, ignore_sparse=False)

    def barrier(self) -> None:
        """Return once every rank has called this; in one process, at once."""

    def set_optimizer(self, optimizer: Optimizer | str) -> None:
        """Treat what is pushed from now on as gradients for `optimizer`."""
        self._set_updater(Updater(create(optimizer)))

    def _set_updater(self, updater: Callable[[Any, Any, Any], None]) -> None:
        self._updater = updater

    def _optimizer_updater(self) -> Updater:
        if not isinstance(self._updater, Updater):
            raise MXNetError("KVStore: there are no optimizer states. Call set_optimizer first.")
        return self._updater

    def save_optimizer_states(self, fname: Path, dump_optimizer: bool = False) -> None:
        """Write the optimizer's states; with `dump_optimizer`, its settings too."""
        checkpoint.write(fname, self._optimizer_updater().get_states(dump_optimizer))

    def load_optimizer_states(self, fname: Path) -> None:
        """Resume from `save_optimizer_states`."""
        checkpoint.read(fname, self._optimizer_updater().set_states)
