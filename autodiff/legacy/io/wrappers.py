"""Iterators over other iterators."""

from __future__ import annotations

from typing import Any

from autodiff.core.errors import ArgumentError
from autodiff.gluon.data.daemon_pool import DaemonPool
from autodiff.legacy.io.base import BatchSource, DataBatch, DataDesc, DataIter

__all__ = ["PrefetchingIter", "ResizeIter"]


class ResizeIter(BatchSource):
    """Epochs of `size` batches from `data_iter`, which restarts when it ends and, with `reset_internal`, on `reset`."""

    def __init__(self, data_iter: DataIter, size: int, reset_internal: bool = True) -> None:
        super().__init__(data_iter.batch_size)
        self.data_iter, self.size, self.reset_internal = data_iter, size, reset_internal
        self.provide_data, self.provide_label = data_iter.provide_data, data_iter.provide_label
        self.cur = 0

    def reset(self) -> None:
        """Start the next epoch."""
        self.cur = 0
        if self.reset_internal:
            self.data_iter.reset()

    def _advance(self) -> DataBatch | None:
        if self.cur >= self.size:
            return None
        self.cur += 1
        batch = next(self.data_iter, None)
        if batch is None:
            self.data_iter.reset()
        return batch or next(self.data_iter, None)


def _renamed(descriptions: list[Any], names: list[dict[str, str]] | None) -> list[Any]:
    if names is None:
        return [desc for part in descriptions for desc in part or ()]
    return [
        DataDesc(table[desc[0]], desc[1], **getattr(desc, "__dict__", {}))
        for table, part in zip(names, descriptions, strict=True)
        for desc in part or ()
    ]


class PrefetchingIter(BatchSource):
    """Joins the batches of one or more iterators, each of which works a batch ahead on a thread.

    `rename_data` and `rename_label` have, for each iterator, a dict from its inputs' names to new ones.
    """

    def __init__(self, iters: Any, rename_data: Any = None, rename_label: Any = None) -> None:
        self.iters = list(iters) if isinstance(iters, list | tuple) else [iters]
        if not self.iters:
            raise ArgumentError("PrefetchingIter: the list of iterators is empty.")
        self.provide_data = _renamed([source.provide_data for source in self.iters], rename_data)
        self.provide_label = _renamed([source.provide_label for source in self.iters], rename_label)
        super().__init__(self.provide_data[0][1][0])
        self._threads = DaemonPool(len(self.iters))
        self._fetch()

    def _fetch(self) -> None:
        self._coming = [self._threads.submit(next, source, None) for source in self.iters]

    def reset(self) -> None:
        """Start the next epoch."""
        for source, coming in zip(self.iters, self._coming, strict=True):
            coming.exception()  # waits; the batch, or its failure, belongs to the epoch that is left
            source.reset()
        self._fetch()

    def _advance(self) -> DataBatch | None:
        batches: list[Any] = [coming.result() for coming in self._coming]
        if len({batch and (batch.pad,) for batch in batches}) > 1:
            raise ArgumentError("PrefetchingIter: the iterators have different numbers of examples.")
        if batches[0] is None:
            return None
        self._fetch()
        data, label = [x for batch in batches for x in batch.data], [x for batch in batches for x in batch.label or ()]
        return DataBatch(data, label, batches[0].pad, batches[0].index)
