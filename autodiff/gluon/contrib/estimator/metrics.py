"""Lists of metrics, and the watch on one of them that early stopping and checkpoints share."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from typing import Any, Literal

from autodiff.core.errors import ArgumentError, ArgumentTypeError
from autodiff.distributed.communicator import World
from autodiff.gluon.metric import CompositeEvalMetric, EvalMetric

Mode = Literal["auto", "min", "max"]

_HIGHER_IS_BETTER = ("acc", "f1", "fbeta", "mcc", "pcc", "pearsonr", "cos_sim")


def listed_metrics(given: Any) -> list[EvalMetric]:
    """A metric, a list of them or None, as a list in which composites are taken apart."""
    if isinstance(given, CompositeEvalMetric):
        return listed_metrics(given.metrics)
    if isinstance(given, list | tuple | None):
        return [metric for item in given or () for metric in listed_metrics(item)]
    if not isinstance(given, EvalMetric):
        raise ArgumentTypeError(f"Estimator: {given!r} is no metric. Give one such as gluon.metric.Accuracy().")
    return [given]


def values_of(metrics: Iterable[EvalMetric]) -> dict[str, Any]:
    """What the metrics that have seen a batch report, by name."""
    pairs = (pair for metric in metrics for pair in metric.get_name_value() if not _is_idle(metric, pair[1]))
    return dict(pairs)


def _is_idle(metric: EvalMetric, value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value) and not getattr(metric, "num_inst", 0)


class Watch:
    """The best value of a metric so far. It must be beaten by more than `margin`, which NaN never does."""

    def __init__(self, owner: str, metric: Any, mode: Mode, margin: float = 0) -> None:
        if not isinstance(metric, EvalMetric) or isinstance(metric, CompositeEvalMetric):
            raise ArgumentError(
                f"{owner}: monitor must be one of the estimator's train_metrics or val_metrics, got {metric!r}."
            )
        if mode not in ("auto", "min", "max"):
            raise ArgumentError(f"{owner}: mode must be 'auto', 'min' or 'max', got {mode!r}.")
        rises = mode == "max" or (mode == "auto" and any(part in metric.name.lower() for part in _HIGHER_IS_BETTER))
        self._owner, self._metric, self._sign, self._margin = owner, metric, 1 if rises else -1, abs(margin)
        self.restart()

    def restart(self, best: float | None = None) -> None:
        """Start from `best`, or from the worst possible."""
        self.best = -self._sign * math.inf if best is None else best

    def improved(self, ranks: World) -> bool | None:
        """Whether the metric, over all `ranks`, is now at a new best. None, with a warning, if it has no value."""
        metric = self._metric.sum_over_ranks() if ranks.size > 1 else self._metric
        name, value = metric.get()
        if _is_idle(metric, value):
            warnings.warn(
                f"{self._owner}: {name!r} has no value yet. Monitor one of the estimator's train_metrics, or give "
                "val_data and monitor one of its val_metrics.",
                RuntimeWarning,
                stacklevel=2,
            )
            return None
        if better := bool(self._sign * (value - self.best) > self._margin):
            self.best = float(value)
        return better
