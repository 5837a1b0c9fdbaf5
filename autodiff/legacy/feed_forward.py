"""`model.FeedForward`: the API before Module, as a wrapper round one."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from autodiff.core.errors import ArgumentError, MXNetError
from autodiff.engine.array import Array
from autodiff.formats.atomic import Path
from autodiff.legacy.io import NDArrayIter, ResizeIter
from autodiff.legacy.model import load_checkpoint, save_checkpoint
from autodiff.legacy.module import Module

_OF_FIT = (
    "eval_data", "eval_metric", "epoch_end_callback", "batch_end_callback", "kvstore", "logger", "work_load_list",
    "monitor", "eval_end_callback", "eval_batch_end_callback",
)  # fmt: skip


class FeedForward:
    """A Symbol with its values, which trains and predicts on arrays or iterators. `kwargs` go to the optimizer.

    An epoch has `epoch_size` batches if that is given. Arrays are cut into batches of `numpy_batch_size`.
    """

    def __init__(
        self,
        symbol: Any,
        ctx: Any = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: Any = "sgd",
        initializer: Any = "default",
        numpy_batch_size: int = 128,
        arg_params: Mapping[str, Any] | None = None,
        aux_params: Mapping[str, Any] | None = None,
        allow_extra_params: bool = False,
        begin_epoch: int = 0,
        **kwargs: Any,
    ) -> None:
        self.symbol = symbol
        self.ctx = ctx
        self.num_epoch = num_epoch
        self.epoch_size = epoch_size
        self.optimizer = optimizer
        self.initializer = initializer
        self.numpy_batch_size = numpy_batch_size
        self.arg_params = arg_params
        self.aux_params = aux_params
        self.allow_extra_params = allow_extra_params
        self.begin_epoch = begin_epoch
        self.kwargs = kwargs

    def _batches(self, X: Any, y: Any, is_train: bool) -> Any:
        if not isinstance(X, Array | np.ndarray):
            return X
        if y is None and is_train:
            raise ArgumentError("FeedForward: X is an array, so give its labels as y.")
        size, handle = min(len(X), self.numpy_batch_size), "roll_over" if is_train else "pad"
        labels = None if y is None else y.reshape(-1) if y.shape[1:] == (1,) else y
        return NDArrayIter(X, labels, size, shuffle=is_train, last_batch_handle=handle)

    def _module(self, batches: Any, for_training: bool, logger: Any = None) -> Module:
        if self.arg_params is None and not for_training:
            raise MXNetError("FeedForward: it has no values yet. Call fit, or use load.")
        data, labels = ([name for name, _ in shapes or ()] for shapes in (batches.provide_data, batches.provide_label))
        module = Module(self.symbol, data, labels, logger or logging, self.ctx)
        module.bind(batches.provide_data, batches.provide_label, for_training)
        values = self.arg_params, self.aux_params
        module.init_params(self.initializer, *values, allow_missing=for_training, allow_extra=self.allow_extra_params)
        return module

    def fit(
        self,
        X: Any,
        y: Any = None,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        logger: Any = None,
        work_load_list: Any = None,
        monitor: Any = None,
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
    ) -> None:
        """As `Module.fit`. `X` is an iterator or an array, and `eval_data` an iterator or a pair of arrays."""
        batches = self._batches(X, y, is_train=True)
        if self.epoch_size:
            batches = ResizeIter(batches, self.epoch_size, reset_internal=False)
        if isinstance(eval_data, list | tuple):
            eval_data = self._batches(eval_data[0], eval_data[1], is_train=False)
        module = self._module(batches, True, logger)
        module.init_optimizer(kvstore, self.optimizer, self.kwargs)
        if monitor is not None:
            module.install_monitor(monitor)
        callbacks = epoch_end_callback, batch_end_callback, eval_end_callback, eval_batch_end_callback
        if self.num_epoch is None:
            raise ArgumentError("FeedForward.fit: num_epoch is missing. Give it to the constructor.")
        module._train(
            batches, eval_data, eval_metric, None, range(self.begin_epoch, self.num_epoch), *callbacks, monitor
        )
        self.arg_params, self.aux_params = module.get_params()

    def predict(self, X: Any, num_batch: int | None = None, return_data: bool = False, reset: bool = True) -> Any:
        """The outputs in NumPy, a list if there are several; with `return_data`, also the data and the labels."""
        batches = self._batches(X, None, is_train=False)
        rows = []
        for outputs, _, batch in self._module(batches, False).iter_predict(batches, num_batch, reset):
            row = [[x.asnumpy() for x in outputs]]
            if return_data:
                unpadded = len(batch.data[0]) - (batch.pad or 0)
                row += [[x.asnumpy()[:unpadded] for x in group] for group in (batch.data, batch.label or [])]
            rows.append(row)
        merged = [list(map(np.concatenate, zip(*group, strict=True))) for group in zip(*rows, strict=True)]
        found = [arrays[0] if len(arrays) == 1 else arrays for arrays in merged]
        return tuple(found) if return_data else found[0]

    def score(
        self,
        X: Any,
        eval_metric: Any = "acc",
        num_batch: int | None = None,
        batch_end_callback: Any = None,
        reset: bool = True,
    ) -> Any:
        """The value of a metric over an iterator, or a list if it has several."""
        found = self._module(X, False).score(X, eval_metric, num_batch, batch_end_callback, reset=reset)
        return found[0][1] if len(found) == 1 else [value for _, value in found]

    def save(self, prefix: Path, epoch: int | None = None, remove_amp_cast: bool = True) -> None:
        """Write a checkpoint, by default of epoch `num_epoch`."""
        epoch = self.num_epoch if epoch is None else epoch
        if epoch is None or self.arg_params is None:
            raise ArgumentError("FeedForward.save: it needs values, and an epoch. Call fit first.")
        save_checkpoint(prefix, epoch, self.symbol, self.arg_params, self.aux_params or {}, remove_amp_cast)

    @classmethod
    def load(cls, prefix: Path, epoch: int, ctx: Any = None, **kwargs: Any) -> Self:
        """The model in a checkpoint, which trains on from that epoch."""
        symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
        return cls(symbol, ctx, arg_params=arg_params, aux_params=aux_params, begin_epoch=epoch, **kwargs)

    @classmethod
    def create(cls, symbol: Any, X: Any, y: Any = None, *args: Any, **kwargs: Any) -> Self:
        """A model that is already fitted. The other arguments are the constructor's, and by name those of `fit`."""
        of_fit = {name: kwargs.pop(name) for name in _OF_FIT if name in kwargs}
        model = cls(symbol, *args, **kwargs)
        model.fit(X, y, **of_fit)
        return model
