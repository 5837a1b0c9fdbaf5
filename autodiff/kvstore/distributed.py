"""The store that spans the ranks of an MPI job. There is no server: each rank holds, and updates, the same values."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.core.random_keys import keys
from autodiff.core.ranks import world
from autodiff.core.storage import note_write
from autodiff.engine.array import Array
from autodiff.kvstore.local import KVStore, entries, total
from autodiff.optimizer import Optimizer


def writable(arrays: Sequence[Array]) -> list[Data]:
    """The data of arrays that an exchange is about to overwrite."""
    values = [array._read("exchanges arrays with other ranks") for array in arrays]
    for data in values:
        note_write(data)
    return values


@contextlib.contextmanager
def same_update(optimizer: Optimizer) -> Iterator[None]:
    """Check that every rank is about to update alike, and lend them rank 0's generator, in case the optimizer draws."""
    settings = [f"{name}={float(getattr(optimizer, name))!r}" for name in ("learning_rate", "wd", "num_update")]
    scale = f"rescale_grad={float(optimizer.rescale_grad)!r} (the batch size must be that of all ranks together)"
    shared = np.array([keys.state], np.uint64)
    world().spread("updates parameters", [shared], [type(optimizer).__name__, scale, *settings])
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
        world().spread("initialises keys of a store", writable([*values.values()]), _described(values))

    def _join_pushed(self, sums: dict[Any, Any]) -> None:
        world().sum("pushes to a store", writable([*sums.values()]), _described(sums))

    def _apply(self, sums: dict[Any, Any]) -> None:
        optimizer = getattr(self._updater, "optimizer", None)
        with same_update(optimizer) if optimizer else contextlib.nullcontext():
            super()._apply(sums)

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        """Push `value`, then pull into `out`, or back into `value`. Without an optimizer, a key needs no `init`."""
        if self._updater is None:
            self._values |= {
                name: total(arrays[:1]) for name, arrays in entries(key, value) if name not in self._values
            }
        super().pushpull(key, value, out)


def _described(values: dict[Any, Any]) -> list[str]:
    return [f"key {name!r} of {array._data.dtype} {array.shape}" for name, array in values.items()]
