"""`DataLoader`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.reduction import ForkingPickler  # noqa: F401  (programs import it from here)
from typing import Any

import numpy as np

from autodiff.core.devices import cpu_pinned
from autodiff.core.errors import ArgumentError
from autodiff.core.modes import modes
from autodiff.engine.methods import MovableArray
from autodiff.gluon.data import batchify, workers
from autodiff.gluon.data.dataset import ArrayDataset
from autodiff.gluon.data.pool_iterator import _as_in_context, _MultiWorkerIter  # noqa: F401  (as above)
from autodiff.gluon.data.sampler import BatchSampler, LastBatch, RandomSampler, SequentialSampler

__all__ = ["DataLoader", "default_batchify_fn", "default_mp_batchify_fn"]

default_batchify_fn = default_mp_batchify_fn = batchify.stack


def _is_table(column: Any) -> bool:
    return isinstance(column, MovableArray) or (type(column) is np.ndarray and column.dtype != object)


def _fetch(dataset: Any, batchify_fn: Callable[[list[Any]], Any], indexes: Sequence[Any]) -> Any:
    if batchify_fn is batchify.stack and type(dataset) is ArrayDataset and not modes.recording and len(indexes):
        rows = np.asarray(indexes)
        if rows.dtype.kind == "i" and all(map(_is_table, dataset._data)):
            # One gather for each field gives the same batch without making an array of every sample.
            fields = [
                x._rows(rows) if isinstance(x, MovableArray) else batchify.batch_of(x[rows], x) for x in dataset._data
            ]
            return fields if len(fields) > 1 else fields[0]
    return batchify_fn([dataset[index] for index in indexes])


class DataLoader:
    """The batches of `dataset`, anew each time it is iterated.

    Give `batch_size` with `shuffle` or a `sampler`, or else a `batch_sampler`. `batchify_fn` makes a batch of a list of
    samples. `num_workers` processes, or threads with `thread_pool`, keep `prefetch` batches under way, twice their
    number by default, and each batch may take `timeout` seconds. Workers start with each epoch and end with it,
    so `auto_reload` and `try_nopython`, which tune MXNet's workers, change nothing.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Any = None,
        last_batch: LastBatch | None = None,
        batch_sampler: Any = None,
        batchify_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        thread_pool: bool = False,
        timeout: float | None = 120,
        auto_reload: bool = False,
        try_nopython: bool | None = None,
    ) -> None:
        if batch_sampler is not None:
            if shuffle or any(option is not None for option in (batch_size, sampler, last_batch)):
                raise ArgumentError(
                    "DataLoader: with batch_sampler, leave out batch_size, shuffle, sampler, last_batch."
                )
        elif batch_size is None:
            raise ArgumentError("DataLoader: give a batch_size or a batch_sampler.")
        elif sampler is not None and shuffle:
            raise ArgumentError("DataLoader: the sampler decides the order, so leave shuffle out.")
        else:
            if sampler is None:
                sampler = (RandomSampler if shuffle else SequentialSampler)(len(dataset))
            batch_sampler = BatchSampler(sampler, batch_size, last_batch or "keep")
        if timeout is not None and not timeout > 0:
            raise ArgumentError(f"DataLoader: timeout must be positive, or None for no limit, got {timeout}.")
        self._dataset, self._batch_sampler, self._batchify_fn = dataset, batch_sampler, batchify_fn or batchify.stack
        self._num_workers, self._thread_pool, self._timeout = max(num_workers, 0), thread_pool, timeout
        self._prefetch = 2 * self._num_workers if prefetch is None else max(int(prefetch), 0)
        self._pin_memory, self._pin_device_id = pin_memory, pin_device_id

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        fetch = functools.partial(_fetch, self._dataset, self._batchify_fn)
        if self._num_workers:
            kind = workers.Threads if self._thread_pool else workers.Processes
            start = functools.partial(kind, fetch, self._num_workers, self._timeout)
            batches = workers.in_order(start, self._batch_sampler, max(self._prefetch, 1))
        else:
            # A generator, unlike `map`, does not mistake a dataset's StopIteration for the end of the epoch.
            batches = (fetch(indexes) for indexes in self._batch_sampler)
        if self._pin_memory:
            return (_as_in_context(batch, cpu_pinned(self._pin_device_id)) for batch in batches)
        return batches
