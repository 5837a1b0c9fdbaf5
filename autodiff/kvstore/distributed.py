"""The store that spans the ranks of an MPI job. There is no server: each rank holds, and updates, the same values."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from autodiff.core.device_arrays import HOST, moved_to
from autodiff.core.dtypes import Data
from autodiff.core.random_keys import keys
from autodiff.core.sparse_data import RowSparse, as_dense
from autodiff.core.storage import storage_of, write_all
from autodiff.distributed.job import world
from autodiff.engine.array import Array
from autodiff.kvstore.local import KVStore, entries, total
from autodiff.optimizer.base import Index, Optimizer, is_built_in


@contextlib.contextmanager
def exchanged(arrays: Sequence[Array]) -> Iterator[list[Data]]:
    """The values of arrays, for an exchange to overwrite. Those of a GPU pass through the host.

    Sparse arrays travel as dense ones. After all the values come marks of the rows that each row-sparse one stores.
    """
    buffers: list[Any] = [array._buffer("exchanges arrays with other ranks") for array in arrays]
    values = [as_dense(moved_to(HOST, data)) for data in buffers]
    marks = {id(data): _stored_rows(data) for data in buffers if isinstance(data, RowSparse)}
    storages = list(map(storage_of, buffers))
    write_all(storages, lambda: None)  # whoever saved the old values gets them now

    def take_in() -> None:
        for data, received in zip(buffers, values, strict=True):
            if isinstance(data, RowSparse):
                rows = np.flatnonzero(marks[id(data)])
                data[...] = RowSparse(data.shape, received[rows], rows)
            elif data is not received:
                data[...] = received

    try:
        yield [*values, *marks.values()]
    finally:
        write_all(storages, take_in)


def _stored_rows(data: RowSparse) -> Data:
    marks = np.zeros(data.shape[0], bool)
    marks[data.indices] = True
    return marks


def _update_details(optimizer: Optimizer, weights: Mapping[Any, Index]) -> list[str]:
    """What decides an update. A user's optimizer may hold other attributes, such as its rank, that rightly differ."""
    own = sorted(name for name in vars(optimizer) if name[0] != "_") if is_built_in(optimizer) else []
    settings = {name: getattr(optimizer, name) for name in ("learning_rate", "wd", "clip_gradient", "num_update", *own)}
    plain = {name: x for name, x in settings.items() if isinstance(x, Real | str | None)}
    factors = zip(weights, optimizer._all_multipliers([*weights.values()]), strict=True)
    return [
        type(optimizer).__name__,
        f"rescale_grad={float(optimizer.rescale_grad)!r} (the batch size must be that of all ranks together)",
        *[f"{name}={float(x) if isinstance(x, Real) else x}" for name, x in plain.items()],
        f"lr_mult and wd_mult of { {name: (float(x[0]), float(x[1])) for name, x in factors if x[:2] != (1, 1)} }",
    ]


@contextlib.contextmanager
def same_update(optimizer: Optimizer, weights: Mapping[Any, Index]) -> Iterator[None]:
    """Check that every rank is about to update alike, and lend them rank 0's generator, in case the optimizer draws.

    `weights` gives the optimizer's index of each weight, under a name that all ranks share.
    """
    shared = np.array([keys.state], np.uint64)
    world().spread("updates parameters", [shared], _update_details(optimizer, weights))
    lead, keys.state = keys.state - shared.item(), shared.item()
    try:
        yield
    finally:
        keys.state = (keys.state + lead) % 2**64


class DistributedKVStore(KVStore):
    """A store that every rank holds. `init` takes rank 0's value, and `push` sums over devices and ranks.

    Every rank must call `init`, `push`, `pushpull`, `broadcast` and `barrier` in the same order, with the same keys.
    """

    def __init__(self, kind: str = "dist_sync") -> None:
        super().__init__(kind)
        self.rank, self.num_workers = world().rank, world().size

    def barrier(self) -> None:
        """Return once every rank has called this."""
        world().meet("waits at a barrier")

    def _join_first(self, values: dict[Any, Any]) -> None:
        with exchanged([*values.values()]) as data:
            world().spread("initialises keys of a store", data, _described(values))

    def _join_pushed(self, sums: dict[Any, Any]) -> None:
        with exchanged([*sums.values()]) as data:
            world().sum("pushes to a store", data, _described(sums))

    def _apply(self, sums: dict[Any, Any]) -> None:
        optimizer = getattr(self._updater, "optimizer", None)
        with same_update(optimizer, {name: name for name in sums}) if optimizer else contextlib.nullcontext():
            super()._apply(sums)

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        """Push `value`, then pull into `out`, or back into `value`. Without an optimizer, a key needs no `init`."""
        if self._updater is None:
            self._values |= {
                name: total(arrays[:1]) for name, arrays in entries(key, value) if name not in self._values
            }
        super().pushpull(key, value, out)


def _storage(array: Array) -> str:
    return "" if array.stype == "default" else f" as {array.stype}"


def _described(values: dict[Any, Any]) -> list[str]:
    return [f"key {name!r} of {array._data.dtype} {array.shape}{_storage(array)}" for name, array in values.items()]
