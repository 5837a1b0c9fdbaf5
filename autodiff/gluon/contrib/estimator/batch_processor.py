"""`BatchProcessor`: what an Estimator does with one batch."""

from __future__ import annotations

from typing import Any

from autodiff import autograd
from autodiff.core.errors import ArgumentTypeError
from autodiff.gluon.utils import split_and_load

__all__ = ["BatchProcessor"]

Parts = list[Any]  # an array for each device


class BatchProcessor:
    """Runs batches of `(data, label)`. Subclass it for several inputs, several losses or another backward pass."""

    def _get_data_and_label(self, batch: Any, ctx: Any, batch_axis: int = 0) -> tuple[Parts, Parts]:
        if not isinstance(batch, list | tuple) or len(batch) < 2:
            raise ArgumentTypeError(
                f"Estimator: a batch must be (data, label), got a {type(batch).__name__}. "
                "Give a DataLoader of pairs, or a batch_processor of your own."
            )
        data, label = (split_and_load(x, ctx, batch_axis, even_split=False) for x in batch[:2])
        return data, label

    def evaluate_batch(self, estimator: Any, val_batch: Any, batch_axis: int = 0) -> tuple[Parts, Parts, Parts, Parts]:
        """The data, labels, predictions and losses of a validation batch, each as a list over devices."""
        data, label = self._get_data_and_label(val_batch, estimator.device, batch_axis)
        pred = [estimator.val_net(x) for x in data]
        return data, label, pred, list(map(estimator.val_loss, pred, label))

    def fit_batch(self, estimator: Any, train_batch: Any, batch_axis: int = 0) -> tuple[Parts, Parts, Parts, Parts]:
        """The same of a training batch, whose gradients it also computes."""
        data, label = self._get_data_and_label(train_batch, estimator.device, batch_axis)
        return data, label, *losses_with_gradients(estimator.net, estimator.loss, data, label)


def losses_with_gradients(net: Any, loss_of: Any, data: Parts, label: Parts) -> tuple[Parts, Parts]:
    """The predictions and the losses on each device, after a backward pass from those."""
    with autograd.record():
        pred = [net(x) for x in data]
        loss = list(map(loss_of, pred, label))
    autograd.backward(loss)
    return pred, loss
