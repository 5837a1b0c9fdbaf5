"""The handlers that do a loop's regular work: updating parameters and metrics, and validating."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.gluon.contrib.estimator.events import BatchEnd, EpochBegin, Periodic
from autodiff.gluon.contrib.estimator.metrics import listed_metrics
from autodiff.gluon.metric import Loss


def count_samples(loss: Any) -> int:
    """The number of samples behind a loss, or a list of them; a lone number counts as one."""
    return sum(map(count_samples, loss)) if isinstance(loss, list | tuple) else len(loss) if loss.ndim else 1


class GradientUpdateHandler(BatchEnd):
    """Steps the trainer after each batch. Subclass it to clip or to accumulate gradients."""

    def __init__(self, priority: float = -2000) -> None:
        self.priority = priority

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        """Update the parameters, by the mean gradient of the samples of all ranks."""
        batch_size = np.array([count_samples(kwargs["loss"])])
        estimator.trainer._ranks().sum("counts the batch", [batch_size])
        estimator.trainer.step(batch_size.item())


class MetricHandler(EpochBegin, BatchEnd):
    """Keeps `metrics` up to date over an epoch. A `Loss` metric gets the losses, and any other the predictions."""

    def __init__(self, metrics: Any, priority: float = -1000) -> None:
        self.metrics, self.priority = listed_metrics(metrics), priority

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        """Reset the metrics."""
        for metric in self.metrics:
            metric.reset()

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        """Update the metrics."""
        for metric in self.metrics:
            metric.update(kwargs["label"], kwargs["loss" if isinstance(metric, Loss) else "pred"])


class ValidationHandler(Periodic):
    """Calls `eval_fn`, usually the estimator's `evaluate`, on `val_data` every so many epochs or batches."""

    def __init__(
        self,
        val_data: Any,
        eval_fn: Callable[..., Any],
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        priority: float = -1000,
        event_handlers: Any = None,
    ) -> None:
        super().__init__(epoch_period, batch_period)
        self.val_data, self.eval_fn, self.priority, self.event_handlers = val_data, eval_fn, priority, event_handlers

    def _act(self, estimator: Any, within_epoch: bool) -> None:
        self.eval_fn(val_data=self.val_data, batch_axis=estimator.batch_axis, event_handlers=self.event_handlers)
