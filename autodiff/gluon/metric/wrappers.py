"""The metrics that score nothing themselves, but wrap other metrics, a loss or a user's function; and `create`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from autodiff.core import registry
from autodiff.core.dtypes import Data
from autodiff.core.errors import OutOfRangeError
from autodiff.gluon.metric.base import EvalMetric, Names, alias, listed, picked, register

__all__ = ["CompositeEvalMetric", "CustomMetric", "Loss", "Torch", "create", "np"]


def joined(pairs: Iterable[tuple[str, Any]]) -> tuple[list[str], list[Any]]:
    """A list of names and a list of values, from pairs."""
    pairs = list(pairs)
    return [name for name, _ in pairs], [value for _, value in pairs]


def creator(base: type, custom: type, composite: type) -> Callable[..., Any]:
    """The `create` function of one generation's metrics."""
    by_name = registry.get_create_func(base, "metric")

    def create(metric: Any, *args: Any, **kwargs: Any) -> Any:
        """Make a metric from its name, from a function of labels and predictions, or from a list of those."""
        if isinstance(metric, EvalMetric):
            return metric
        if callable(metric):
            return custom(metric, *args, **kwargs)
        if isinstance(metric, list):
            return composite([create(child, *args, **kwargs) for child in metric])
        return by_name(metric, *args, **kwargs)

    return create


@register
@alias("composite")
class CompositeEvalMetric(EvalMetric):
    """Several metrics that are updated together."""

    def __init__(
        self, metrics: Any = None, name: str = "composite", output_names: Names = None, label_names: Names = None
    ) -> None:
        self.metrics: list[Any] = []
        super().__init__(name, output_names, label_names)
        for metric in metrics or ():
            self.add(metric)

    def add(self, metric: Any) -> None:
        """Add anything that `create` takes."""
        self.metrics.append(create(metric))

    def get_metric(self, index: int) -> Any:
        """One of the metrics."""
        if not -len(self.metrics) <= index < len(self.metrics):
            raise OutOfRangeError(f"get_metric: there are {len(self.metrics)} metrics, so none is number {index}.")
        return self.metrics[index]

    def update_dict(self, labels: Mapping[str, Any], preds: Mapping[str, Any]) -> None:
        """Update each metric with the arrays that it picks from those that this one picks."""
        for metric in self.metrics:
            metric.update_dict(picked(labels, self.label_names), picked(preds, self.output_names))

    def update(self, labels: Any, preds: Any) -> None:
        """Update each metric."""
        for metric in self.metrics:
            metric.update(labels, preds)

    def reset(self) -> None:
        """Reset each metric."""
        for metric in self.metrics:
            metric.reset()

    def get(self) -> tuple[Any, Any]:
        """A list of names and a list of values."""
        return joined(pair for metric in self.metrics for pair in metric.get_name_value())

    def merge(self, other: Self) -> None:
        """Merge each metric with its like in `other`."""
        for metric, like in zip(self.metrics, other.metrics, strict=True):
            metric.merge(like)

    def sum_over_ranks(self) -> Self:
        """A new composite of each metric's `sum_over_ranks`."""
        summed = copy.copy(self)
        summed.metrics = [metric.sum_over_ranks() for metric in self.metrics]
        return summed

    def get_config(self) -> dict[str, Any]:
        """The keywords from which `create` makes these metrics again."""
        return super().get_config() | {"metrics": [metric.get_config() for metric in self.metrics]}


@register
class Loss(EvalMetric):
    """The mean of what is given as predictions. Labels are not read."""

    def __init__(self, name: str = "loss", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _pairs(self, labels: Any, preds: Any) -> Iterator[tuple[Data, Data]]:
        return super()._pairs(preds, preds)

    def _measure(self, label: Data, pred: Data) -> tuple[Any, int]:
        return pred.sum(dtype=float), pred.size


@register
class Torch(Loss):
    """`Loss` under another name."""

    def __init__(self, name: str = "torch", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)


@register
class CustomMetric(EvalMetric):
    """The mean of `feval(label, pred)`, which gets NumPy arrays and gives a score, or a sum and a count."""

    def __init__(
        self,
        feval: Callable[[Data, Data], Any],
        name: str | None = None,
        allow_extra_outputs: bool = False,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        own = getattr(feval, "__name__", type(feval).__name__)
        name = name or (own if own.isidentifier() else f"custom({own})")
        super().__init__(name, output_names, label_names, feval=feval, allow_extra_outputs=allow_extra_outputs)
        self._feval, self._allow_extra_outputs = feval, allow_extra_outputs

    def _pairs(self, labels: Any, preds: Any) -> Iterator[tuple[Data, Data]]:
        return super()._pairs(labels, listed(preds)[: len(listed(labels))] if self._allow_extra_outputs else preds)

    def _measure(self, label: Data, pred: Data) -> tuple[Any, int]:
        result = self._feval(label.copy(), pred.copy())
        return result if isinstance(result, tuple) else (result, 1)


create = creator(EvalMetric, CustomMetric, CompositeEvalMetric)


def np(numpy_feval: Callable[[Data, Data], Any], name: str | None = None, allow_extra_outputs: bool = False) -> Any:
    """A `CustomMetric` of this function."""
    return CustomMetric(numpy_feval, name, allow_extra_outputs)
