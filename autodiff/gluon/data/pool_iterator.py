"""The iterator that libraries subclass to load batches through a process pool of their own."""

from __future__ import annotations

import multiprocessing
import pickle
from collections.abc import Callable
from typing import Any, Self

from autodiff.core.devices import Device, cpu_pinned
from autodiff.engine.methods import MovableArray
from autodiff.gluon.data import workers


def _as_in_context(data: Any, ctx: Device) -> Any:
    if isinstance(data, list | tuple):
        return [_as_in_context(part, ctx) for part in data]
    if isinstance(data, dict):
        return {key: _as_in_context(part, ctx) for key, part in data.items()}
    return data.to_device(ctx) if isinstance(data, MovableArray) else data


class _MultiWorkerIter:
    """One epoch of `worker_fn(indexes, batchify_fn, dataset)`, run in `worker_pool`, in the sampler's order.

    With no `dataset`, the workers are processes that have their own, and `worker_fn` returns its batch pickled.
    Subclasses override `_push_next`, so the attributes keep MXNet's names.
    """

    def __init__(
        self,
        worker_pool: Any,
        batchify_fn: Callable[[list[Any]], Any],
        batch_sampler: Any,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        *,
        worker_fn: Callable[..., Any],
        prefetch: int = 0,
        dataset: Any = None,
        data_loader: Any = None,
        timeout: float | None = 120,
    ) -> None:
        self._worker_pool, self._worker_fn, self._timeout = worker_pool, worker_fn, timeout
        self._dataset, self._batchify_fn, self._batch_sampler = dataset, batchify_fn, batch_sampler
        self._pin_memory, self._pin_device_id = pin_memory, pin_device_id
        self._data_loader = data_loader  # its pool must outlive this epoch
        self._iter, self._sent_idx = iter(batch_sampler), 0
        self._data_buffer: dict[int, Any] = {}
        for _ in range(prefetch):
            self._push_next()

    def _push_next(self) -> None:
        if (indexes := next(self._iter, None)) is not None:
            task = (indexes, self._batchify_fn, self._dataset)
            self._data_buffer[self._sent_idx] = self._worker_pool.apply_async(self._worker_fn, task)
            self._sent_idx += 1

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        self._push_next()
        if not self._data_buffer:
            raise StopIteration
        try:
            result = self._data_buffer.pop(min(self._data_buffer)).get(self._timeout)
        except multiprocessing.TimeoutError:
            raise workers.too_slow(self._timeout) from None
        batch = pickle.loads(result) if self._dataset is None else result
        return _as_in_context(batch, cpu_pinned(self._pin_device_id)) if self._pin_memory else batch

    next = __next__
