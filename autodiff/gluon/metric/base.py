"""`EvalMetric` and `PooledMetric`, the bases of every metric."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy

from autodiff.core import registry
from autodiff.core.dtypes import Data
from autodiff.core.errors import ArgumentError, MXNetError, ShapeError, UnsupportedError
from autodiff.core.modes import quiet
from autodiff.distributed.job import world
from autodiff.engine.array import Array
from autodiff.optimizer import checkpoint

__all__ = ["EvalMetric", "alias", "check_label_shapes", "register"]

Names = Sequence[str] | None


def listed(arrays: Any) -> Any:
    """A lone array in a list, and a list as it is."""
    return [arrays] if isinstance(arrays, Array | numpy.ndarray) else arrays


def check_label_shapes(labels: Any, preds: Any, wrap: bool = False, shape: bool = False) -> tuple[Any, Any]:
    """Require as many labels as predictions, or with `shape`, equal shapes. `wrap` puts lone arrays in lists."""
    if wrap and not shape:
        labels, preds = listed(labels), listed(preds)
    sizes = [item.shape if shape else len(item) for item in (labels, preds)]
    if sizes[0] != sizes[1]:
        raise ShapeError(f"there are {sizes[0]} labels for {sizes[1]} predictions. Give one for each.")
    return (listed(labels), listed(preds)) if wrap else (labels, preds)


def _values(array: Any) -> Data:
    return array._read() if isinstance(array, Array) else numpy.asarray(array)


def as_number(value: Any) -> Any:
    """A lone number as a Python float, and any other array as a list."""
    if isinstance(value, Array | numpy.ndarray | numpy.generic):
        return float(value.item()) if value.size == 1 else value.tolist()
    return value


def picked(arrays: Mapping[str, Any], names: Names) -> dict[str, Any]:
    """The arrays that have these names, or all for None."""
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
        self.update(list(picked(label, self.label_names).values()), list(picked(pred, self.output_names).values()))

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
        if type(self)._measure is EvalMetric._measure:
            raise NotImplementedError(f"{type(self).__name__} must define update.")
        for label, pred in pairs:
            total, count = self._measure(label, pred)
            self._add(as_number(total), count)

    def _measure(self, label: Data, pred: Data) -> tuple[Any, int]:
        """The sum of a batch's scores, and their number."""
        raise NotImplementedError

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
