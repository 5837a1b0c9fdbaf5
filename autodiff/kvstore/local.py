"""A key-value store within one process, which sums the values of several devices and can apply an optimizer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from autodiff.core.device_arrays import moved_to
from autodiff.core.errors import ArgumentError, ArgumentTypeError, MXNetError, ShapeError
from autodiff.core.modes import quiet, switched
from autodiff.engine.array import Array
from autodiff.engine.backward import added
from autodiff.formats.atomic import Path
from autodiff.optimizer import Optimizer, Updater, checkpoint, create


def total(arrays: Sequence[Array]) -> Any:
    """The sum of arrays of one shape, as a new array on the first one's device."""
    first, *others = arrays
    summed = first._buffer()
    if any(other._data.dtype != summed.dtype for other in others):  # rounded once, at the end
        wide = quiet().run(sum, [other._read() for other in others], first._read())
        return type(first)(quiet().run(np.array, wide, summed.dtype), first.device)
    for other in others:
        summed = added(summed, moved_to(first._device._backend, other._buffer()))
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
        """Copy each key's value into its arrays in `out`."""
        for name, arrays in entries(key, out):
            stored = self._stored(name, arrays)
            with switched(recording=False):
                for array in arrays:
                    array[...] = stored

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        """Push `value`, then pull into `out`, or back into `value`."""
        self.push(key, value)
        self.pull(key, value if out is None else out)

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        """Store a first value under each key, and copy it into `out`."""
        self.init(key, value)
        self.pull(key, out)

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
