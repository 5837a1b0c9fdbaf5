"""`BaseModule`: the loops that fit, score and predict, over steps that a subclass defines."""

from __future__ import annotations

import itertools
import logging
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from autodiff import ndarray as nd
from autodiff.core.errors import ArgumentError
from autodiff.engine.array import Array
from autodiff.formats import kinds
from autodiff.formats.atomic import Path
from autodiff.legacy import metric as metrics
from autodiff.legacy.io import DataBatch
from autodiff.legacy.model import BatchEndParam, read_params
from autodiff.symbol.checkpoints import with_roles

__all__ = ["BaseModule"]


def _call_each(callbacks: Any, *args: Any) -> None:
    for callback in callbacks if isinstance(callbacks, list | tuple) else filter(None, [callbacks]):
        callback(*args)


def _as_metric(given: Any) -> Any:
    return given if hasattr(given, "update_dict") else metrics.create(given)


def _batches(data: Any, count: int | None, reset: bool) -> Iterator[tuple[int, DataBatch]]:
    if reset:
        data.reset()
    return enumerate(itertools.islice(data, count))


class BaseModule:
    """A subclass defines `bind`, `init_params`, `get_params`, `init_optimizer`, `forward`, `backward`, `update`,
    `get_outputs` and `update_metric`, as `Module` does.
    """

    def __init__(self, logger: Any = logging) -> None:
        self.logger = logger
        self.binded = self.for_training = self.inputs_need_grad = False
        self.params_initialized = self.optimizer_initialized = False
        self._symbol: Any = None

    @property
    def symbol(self) -> Any:
        """The graph that it runs."""
        return self._symbol

    def _stays_bound(self, force_rebind: bool) -> bool:
        """Whether `bind` has nothing to do, which it warns of."""
        if self.binded and not force_rebind:
            self.logger.warning("%s: it is bound already. Pass force_rebind=True to bind again.", type(self).__name__)
            return True
        return False

    def prepare(self, data_batch: DataBatch, sparse_row_id_fn: Any = None) -> None:
        """A hook for subclasses, which `fit` calls before each batch.

        Every row of a parameter is always at hand, so those that `sparse_row_id_fn` names need no fetching.
        """

    def forward_backward(self: Any, data_batch: DataBatch) -> None:
        """Compute the outputs and the gradients for a batch."""
        self.forward(data_batch, is_train=True)
        self.backward()

    def set_params(
        self: Any,
        arg_params: Any,
        aux_params: Any,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """Copy values into the parameters and auxiliary states. With `allow_missing`, the others stay as they are."""
        self.init_params(None, arg_params, aux_params, allow_missing, force_init, allow_extra)

    def save_params(self: Any, fname: Path) -> None:
        """Save the parameters and auxiliary states."""
        nd.save(fname, with_roles(*self.get_params()))

    def load_params(self, fname: Path) -> None:
        """Load what `save_params` or a checkpoint wrote."""
        found = read_params(fname)
        with kinds.naming(fname):
            self.set_params(*found)

    def iter_predict(
        self: Any, eval_data: Any, num_batch: int | None = None, reset: bool = True, sparse_row_id_fn: Any = None
    ) -> Iterator[Any]:
        """For each batch: its outputs without the padding, its number, and the batch."""
        for nbatch, batch in _batches(eval_data, num_batch, reset):
            self.forward(batch, is_train=False)
            yield [x[: len(x) - (batch.pad or 0)].copy() for x in self.get_outputs()], nbatch, batch

    def predict(
        self: Any,
        eval_data: Any,
        num_batch: int | None = None,
        merge_batches: bool = True,
        reset: bool = True,
        always_output_list: bool = False,
        sparse_row_id_fn: Any = None,
    ) -> Any:
        """The outputs for an iterator or one array: an array, a list if there are several, or a list for each batch."""
        if isinstance(eval_data, Array | np.ndarray):
            self.forward(DataBatch([eval_data]), is_train=False)
            batches = [self.get_outputs()]
        else:
            batches = [outputs for outputs, _, _ in self.iter_predict(eval_data, num_batch, reset)]
        if not merge_batches or not batches:
            return batches
        merged = [nd.concat(*parts, dim=0) for parts in zip(*batches, strict=True)]
        return merged if always_output_list or len(merged) > 1 else merged[0]

    def score(
        self: Any,
        eval_data: Any,
        eval_metric: Any,
        num_batch: int | None = None,
        batch_end_callback: Any = None,
        score_end_callback: Any = None,
        reset: bool = True,
        epoch: int = 0,
        sparse_row_id_fn: Any = None,
    ) -> list[tuple[str, float]]:
        """The names and values of a metric over an iterator. As in MXNet, a batch's padding counts too."""
        eval_metric, nbatch = _as_metric(eval_metric), -1
        eval_metric.reset()
        for nbatch, data_batch in _batches(eval_data, num_batch, reset):
            self.forward(data_batch, is_train=False)
            self.update_metric(eval_metric, data_batch.label)
            _call_each(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
        _call_each(score_end_callback, BatchEndParam(epoch, nbatch + 1, eval_metric, locals()))
        return eval_metric.get_name_value()

    def fit(
        self: Any,
        train_data: Any,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = (("learning_rate", 0.01),),
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
        initializer: Any = "default",
        arg_params: Any = None,
        aux_params: Any = None,
        allow_missing: bool = False,
        force_rebind: bool = False,
        force_init: bool = False,
        begin_epoch: int = 0,
        num_epoch: int | None = None,
        validation_metric: Any = None,
        monitor: Any = None,
        sparse_row_id_fn: Any = None,
    ) -> None:
        """Bind and initialise whatever is not yet, then train from `begin_epoch` up to `num_epoch`.

        `epoch_end_callback` gets the epoch, the graph and both dicts of parameters; the others a `BatchEndParam`.
        """
        if num_epoch is None:
            raise ArgumentError("fit: num_epoch is missing. Say at which epoch to stop.")
        self.bind(train_data.provide_data, train_data.provide_label, for_training=True, force_rebind=force_rebind)
        if monitor is not None:
            self.install_monitor(monitor)
        self.init_params(initializer, arg_params, aux_params, allow_missing, force_init)
        self.init_optimizer(kvstore, optimizer, optimizer_params)
        callbacks = epoch_end_callback, batch_end_callback, eval_end_callback, eval_batch_end_callback
        epochs = range(begin_epoch, num_epoch)
        self._train(
            train_data, eval_data, eval_metric, validation_metric, epochs, *callbacks, monitor, sparse_row_id_fn
        )

    def _start_epoch(self, epoch: int, train_data: Any) -> None:
        """A hook for subclasses."""

    def _train(
        self: Any,
        train_data: Any,
        eval_data: Any,
        eval_metric: Any,
        validation_metric: Any,
        epochs: range,
        epoch_end_callback: Any,
        batch_end_callback: Any,
        eval_end_callback: Any,
        eval_batch_end_callback: Any,
        monitor: Any,
        sparse_row_id_fn: Any = None,
    ) -> None:
        eval_metric = _as_metric(eval_metric)
        for epoch in epochs:
            start = time.perf_counter()
            self._start_epoch(epoch, train_data)
            eval_metric.reset()
            for nbatch, data_batch in enumerate(train_data):
                self.prepare(data_batch, *[sparse_row_id_fn] if sparse_row_id_fn else [])
                if monitor is not None:
                    monitor.tic()
                self.forward_backward(data_batch)
                self.update()
                if monitor is not None:
                    monitor.toc_print()
                self.update_metric(eval_metric, data_batch.label)
                _call_each(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
            for name, value in getattr(eval_metric, "get_global_name_value", eval_metric.get_name_value)():
                self.logger.info("Epoch[%d] Train-%s=%f", epoch, name, value)
            self.logger.info("Epoch[%d] Time cost=%.3f", epoch, time.perf_counter() - start)
            _call_each(epoch_end_callback, epoch, self.symbol, *self.get_params())
            if eval_data is not None:
                metric = eval_metric if validation_metric is None else validation_metric
                for name, value in self.score(
                    eval_data, metric, None, eval_batch_end_callback, eval_end_callback, True, epoch
                ):
                    self.logger.info("Epoch[%d] Validation-%s=%f", epoch, name, value)
            train_data.reset()
