"""`EvalMetric`, and the metrics that are made of others or of a user's function."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy

from autodiff import registry
from autodiff.core.dtypes import Data
from autodiff.core.errors import ArgumentError, MXNetError, OutOfRangeError, ShapeError, UnsupportedError
from autodiff.core.modes import quiet
from autodiff.core.ranks import world
from autodiff.engine.array import Array
from autodiff.optimizer import checkpoint

__all__ = [
    "CompositeEvalMetric", "CustomMetric", "EvalMetric", "Loss", "Torch", "alias", "check_label_shapes", "create", "np",
    "register",
]  # fmt: skip

Names = Sequence[str] | None


def _listed(arrays: Any) -> Any:
    return [arrays] if isinstance(arrays, Array | numpy.ndarray) else arrays


def check_label_shapes(labels: Any, preds: Any, wrap: bool = False, shape: bool = False) -> tuple[Any, Any]:
    """Require as many labels as predictions, or with `shape`, equal shapes. `wrap` puts lone arrays in lists."""
    if wrap and not shape:
        labels, preds = _listed(labels), _listed(preds)
    sizes = [item.shape if shape else len(item) for item in (labels, preds)]
    if sizes[0] != sizes[1]:
        raise ShapeError(f"there are {sizes[0]} labels for {sizes[1]} predictions. Give one for each.")
    return (_listed(labels), _listed(preds)) if wrap else (labels, preds)


def _values(array: Any) -> Data:
    return array._read() if isinstance(array, Array) else numpy.asarray(array)


def as_number(value: Any) -> Any:
    """A lone number as a Python float, and any other array as a list."""
    if isinstance(value, Array | numpy.ndarray | numpy.generic):
        return float(value.item()) if value.size == 1 else value.tolist()
    return value


def _picked(arrays: Mapping[str, Any], names: Names) -> dict[str, Any]:
    if missing := set(names or ()) - set(arrays):
        raise ArgumentError(f"the metric wants {sorted(missing)}, but there are only {list(arrays)}.")
    return {name: arrays[name] for name in (arrays if names is None else names)}


class EvalMetric:
    """The base class. A subclass's `update` adds to `sum_metric` and `num_inst`, whose ratio `get` reports."""

    sum_metric: Any
    num_inst: Any

    def __init__(self, name: str, output_names: Names = None, label_names: Names = None, **kwargs: Any) -> None:
        self.name, self.output_names, self.label_names, self._kwargs = str(name), output_names, label_names, kwargs
        self.reset()

    def __str__(self) -> str:
        return f"EvalMetric: {dict(self.get_name_value())}"

    def get_config(self) -> dict[str, Any]:
        """The keywords from which `create` makes this metric again."""
        names = {"name": self.name, "output_names": self.output_names, "label_names": self.label_names}
        return self._kwargs | {"metric": type(self).__name__} | names

    def reset(self) -> None:
        """Forget every batch."""
        self.sum_metric, self.num_inst = 0.0, 0

    def update_dict(self, label: Mapping[str, Any], pred: Mapping[str, Any]) -> None:
        """As `update`, with the arrays that `label_names` and `output_names` pick."""
        self.update(list(_picked(label, self.label_names).values()), list(_picked(pred, self.output_names).values()))

    def update(self, labels: Any, preds: Any) -> None:
        """Take in a batch: an array of labels and one of predictions, or equally long lists of them."""
        try:
            quiet().run(self._take, self._pairs(labels, preds))
        except MXNetError as error:
            raise error.within(type(self).__name__) from None

    def _pairs(self, labels: Any, preds: Any) -> Iterator[tuple[Data, Data]]:
        labels, preds = check_label_shapes(labels, preds, wrap=True)
        return zip(map(_values, labels), map(_values, preds), strict=True)

    def _take(self, pairs: Iterable[tuple[Data, Data]]) -> None:
        for label, pred in pairs:
            total, count = self._measure(label, pred)
            self._add(as_number(total), count)

    def _measure(self, label: Data, pred: Data) -> tuple[Any, int]:
        """The sum of a batch's scores, and their number."""
        raise NotImplementedError(f"{type(self).__name__} must define update.")

    def _add(self, total: float, count: int) -> None:
        self.sum_metric += total
        self.num_inst += count

    def _value(self, total: Any, count: Any) -> Any:
        return as_number(quiet().run(self._finish, total / count)) if count else math.nan

    def _finish(self, mean: Any) -> Any:
        return mean

    def get(self) -> tuple[Any, Any]:
        """The name and the value, which is NaN before the first batch."""
        return self.name, self._value(self.sum_metric, self.num_inst)

    def get_name_value(self) -> list[tuple[str, Any]]:
        """What `get` gives, as a list of pairs."""
        return name_value_pairs(*self.get())

    def merge(self, other: Self) -> None:
        """Take in the batches that `other`, a metric like this one, has seen. A subclass with more state extends it."""
        if not _defines_merge_for_its_get(type(self)):
            raise UnsupportedError(f"{type(self).__name__} has a get of its own, so it must define merge(other) too.")
        self.sum_metric, self.num_inst = self.sum_metric + other.sum_metric, self.num_inst + other.num_inst

    def sum_over_ranks(self) -> Self:
        """A new metric that has seen the batches of every rank of an MPI job. Every rank must call this."""
        own = checkpoint.encode(checkpoint.plain_attributes(self))
        parts = []
        for state in world().gather(f"sums the metric {self.name!r}", own):
            parts.append(copy.copy(self))
            vars(parts[-1]).update(checkpoint.decode(state))
        for part in parts[1:]:
            parts[0].merge(part)
        return parts[0]


def _defines_merge_for_its_get(kind: type) -> bool:
    return "merge" in next(vars(base) for base in kind.__mro__ if {"get", "merge"} & vars(base).keys())


def name_value_pairs(name: Any, value: Any) -> list[tuple[str, Any]]:
    """A name and a value, or lists of them, as a list of pairs."""
    return list(zip(name, value, strict=True)) if isinstance(name, list) else [(name, value)]


def joined(pairs: Iterable[tuple[str, Any]]) -> tuple[list[str], list[Any]]:
    """A list of names and a list of values, from pairs."""
    pairs = list(pairs)
    return [name for name, _ in pairs], [value for _, value in pairs]


class PooledMetric(EvalMetric):
    """A metric that is no mean of scores, so it keeps statistics of all its samples and scores those."""

    def reset(self) -> None:
        """Forget every batch."""
        super().reset()
        self._statistics: Any = None

    def _summarize(self, label: Data, pred: Data) -> Any:
        """The statistics of one batch."""
        raise NotImplementedError

    def _merge(self, first: Any, second: Any) -> Any:
        return first + second

    def _score(self, statistics: Any) -> Any:
        raise NotImplementedError

    def _pooled(self, statistics: Any, count: int, pairs: Iterable[tuple[Data, Data]]) -> tuple[Any, Any, int]:
        """The statistics, the score times the count, and the count, once they have taken in more batches."""
        for label, pred in pairs:
            if label.size:
                more = self._summarize(label, pred)
                statistics, count = more if statistics is None else self._merge(statistics, more), count + label.size
        return statistics, self._score(statistics) * count if count else 0.0, count

    def _take(self, pairs: Iterable[tuple[Data, Data]]) -> None:
        self._statistics, self.sum_metric, self.num_inst = self._pooled(self._statistics, self.num_inst, pairs)

    def _united(self, first: Any, second: Any, total: Any, count: int) -> tuple[Any, Any]:
        """Two metrics' statistics as one, and their score times `count`; `total` if neither has any."""
        if first is None or second is None:
            return second if first is None else first, total
        statistics = self._merge(first, second)
        return statistics, quiet().run(self._score, statistics) * count

    def merge(self, other: Self) -> None:
        """Take in the batches that `other`, a metric like this one, has seen."""
        super().merge(other)
        united = self._united(self._statistics, other._statistics, self.sum_metric, self.num_inst)
        self._statistics, self.sum_metric = united


register = registry.get_register_func(EvalMetric, "metric")
alias = registry.get_alias_func(EvalMetric, "metric")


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
            metric.update_dict(_picked(labels, self.label_names), _picked(preds, self.output_names))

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
        return super()._pairs(labels, _listed(preds)[: len(_listed(labels))] if self._allow_extra_outputs else preds)

    def _measure(self, label: Data, pred: Data) -> tuple[Any, int]:
        result = self._feval(label.copy(), pred.copy())
        return result if isinstance(result, tuple) else (result, 1)


create = creator(EvalMetric, CustomMetric, CompositeEvalMetric)


def np(numpy_feval: Callable[[Data, Data], Any], name: str | None = None, allow_extra_outputs: bool = False) -> Any:
    """A `CustomMetric` of this function."""
    return CustomMetric(numpy_feval, name, allow_extra_outputs)
