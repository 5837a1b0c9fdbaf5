"""`metric`: the metrics of MXNet 1.x.

They differ from `gluon.metric` in two ways. Errors, F1, MCC and correlation average the scores of batches, not of
samples. And each keeps a global tally beside the local one, which `reset_local` leaves alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Literal, Self

import numpy

from autodiff import ndarray
from autodiff.core import registry
from autodiff.core.dtypes import Data
from autodiff.core.errors import ArgumentError
from autodiff.gluon import metric as modern
from autodiff.gluon.metric import base, check_label_shapes, classification, wrappers
from autodiff.gluon.metric.base import Names

__all__ = [
    "F1", "MAE", "MCC", "MSE", "PCC", "RMSE", "Accuracy", "Caffe", "CompositeEvalMetric", "CrossEntropy",
    "CustomMetric", "EvalMetric", "Loss", "NegativeLogLikelihood", "PearsonCorrelation", "Perplexity", "TopKAccuracy",
    "Torch", "alias", "check_label_shapes", "create", "ndarray", "np", "register",
]  # fmt: skip

Average = Literal["macro", "micro"]


class EvalMetric(modern.EvalMetric):
    """The base class. A subclass's `update` adds to `sum_metric` and `num_inst`, whose ratio `get` reports.

    One that also adds to `global_sum_metric` and `global_num_inst` says so with `has_global_stats=True`.
    """

    global_sum_metric: Any
    global_num_inst: Any

    def __init__(self, name: str, output_names: Names = None, label_names: Names = None, **kwargs: Any) -> None:
        self._has_global_stats = kwargs.pop("has_global_stats", type(self).update is modern.EvalMetric.update)
        super().__init__(name, output_names, label_names, **kwargs)

    def reset(self) -> None:
        """Forget every batch."""
        super().reset()
        self.global_sum_metric, self.global_num_inst = 0.0, 0

    def reset_local(self) -> None:
        """Forget every batch for `get`, but not for `get_global`."""
        super().reset()

    def _add(self, total: float, count: int) -> None:
        super()._add(total, count)
        self.global_sum_metric += total
        self.global_num_inst += count

    def merge(self, other: Self) -> None:
        """Take in both tallies of `other`, a metric like this one."""
        super().merge(other)
        self.global_sum_metric = self.global_sum_metric + other.global_sum_metric
        self.global_num_inst = self.global_num_inst + other.global_num_inst

    def get_global(self) -> tuple[Any, Any]:
        """The name, and the value since the last `reset`."""
        if not self._has_global_stats:
            return self.get()
        return self.name, self._value(self.global_sum_metric, self.global_num_inst)

    def get_global_name_value(self) -> list[tuple[str, Any]]:
        """What `get_global` gives, as a list of pairs."""
        return base.name_value_pairs(*self.get_global())


register = registry.get_register_func(EvalMetric, "metric")
alias = registry.get_alias_func(EvalMetric, "metric")


@register
@alias("composite")
class CompositeEvalMetric(modern.CompositeEvalMetric, EvalMetric):
    """Several metrics that are updated together."""

    def add(self, metric: Any) -> None:
        """Add anything that `create` takes."""
        self.metrics.append(create(metric))

    def reset_local(self) -> None:
        """Reset each metric's local tally."""
        for metric in self.metrics:
            metric.reset_local()

    def get_global(self) -> tuple[Any, Any]:
        """A list of names and a list of values since the last `reset`."""
        return wrappers.joined(pair for metric in self.metrics for pair in metric.get_global_name_value())


@register
@alias("acc")
class Accuracy(modern.Accuracy, EvalMetric):
    """The share of right answers. Predictions are classes, or scores along `axis`."""


@register
@alias("top_k_accuracy", "top_k_acc")
class TopKAccuracy(modern.TopKAccuracy, EvalMetric):
    """The share of labels that are among the `top_k` best scores."""


@register
class Loss(modern.Loss, EvalMetric):
    """The mean of what is given as predictions. Labels are not read."""


@register
class Torch(modern.Torch, Loss):
    """`Loss` under another name."""


@register
class Caffe(Loss):
    """`Loss` under another name."""

    def __init__(self, name: str = "caffe", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)


@register
class CustomMetric(modern.CustomMetric, EvalMetric):
    """The mean of `feval(label, pred)`, which gets NumPy arrays and gives a score, or a sum and a count."""


class _MeanOfBatches(EvalMetric):
    """Scores each batch by itself as the metric of samples would, and then counts the batch once."""

    def _add(self, total: float, count: int) -> None:
        if count:
            super()._add(self._value_of_batch(total / count), 1)

    def _value_of_batch(self, mean: float) -> float:
        return mean


@register
class MAE(modern.MAE, _MeanOfBatches):
    """The mean over batches of the mean absolute error."""


@register
class MSE(modern.MSE, _MeanOfBatches):
    """The mean over batches of the mean squared error."""


@register
class RMSE(MSE):
    """The mean over batches of the root of the mean squared error."""

    def __init__(self, name: str = "rmse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _value_of_batch(self, mean: float) -> float:
        return float(numpy.sqrt(mean))


@register
@alias("ce")
class CrossEntropy(EvalMetric):
    """The mean negative logarithm of the probability that was predicted for each label, plus `eps`."""

    def __init__(
        self, eps: float = 1e-12, name: str = "cross-entropy", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, eps=eps)
        self.eps = eps

    def _measure(self, label: Data, pred: Data) -> tuple[Any, int]:
        return -numpy.log(classification.probabilities(label, pred, -1, None) + self.eps).sum(), label.size


@register
@alias("nll_loss")
class NegativeLogLikelihood(CrossEntropy):
    """`CrossEntropy` under another name."""

    def __init__(
        self, eps: float = 1e-12, name: str = "nll-loss", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(eps, name, output_names, label_names)


@register
class Perplexity(modern.Perplexity, EvalMetric):
    """The exponential of the cross-entropy, over the labels other than `ignore_label`."""

    def __init__(
        self,
        ignore_label: int | None,
        axis: int = -1,
        name: str = "perplexity",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(1e-10, ignore_label, axis, False, name, output_names, label_names)
        self._kwargs = {"ignore_label": ignore_label, "axis": axis}


class _Averaged(base.PooledMetric, EvalMetric):
    """Averages the scores of its updates ("macro"), or scores all their samples together ("micro")."""

    average: Average = "micro"

    def _set_average(self, average: Average) -> None:
        if average not in ("macro", "micro"):
            raise ArgumentError(f"{type(self).__name__}: got average={average!r}. Use 'macro' or 'micro'.")
        self.average = self._kwargs["average"] = average

    def reset(self) -> None:
        """Forget every batch."""
        super().reset()
        self._global_statistics: Any = None

    def reset_local(self) -> None:
        """Forget every batch for `get`, but not for `get_global`."""
        super().reset_local()
        self._statistics = None

    def merge(self, other: Self) -> None:
        """Take in both tallies of `other`, a metric like this one."""
        super().merge(other)
        self._global_statistics, self.global_sum_metric = self._united(
            self._global_statistics, other._global_statistics, self.global_sum_metric, self.global_num_inst
        )

    def _take(self, pairs: Iterable[tuple[Data, Data]]) -> None:
        pairs = list(pairs)
        if self.average == "micro":
            super()._take(pairs)
            pooled = self._pooled(self._global_statistics, self.global_num_inst, pairs)
            self._global_statistics, self.global_sum_metric, self.global_num_inst = pooled
        else:
            _, total, count = self._pooled(None, 0, pairs)
            self._add(float(total / (count or 1)), bool(count))


class _OfTwoClasses(_Averaged):
    def _summarize(self, label: Data, pred: Data) -> Data:
        actual, predicted = (classification.classes(x, 2) for x in (label, classification.likeliest(label, pred)))
        return classification.outcomes(actual == 1, predicted == 1)


@register
class F1(_OfTwoClasses):
    """The harmonic mean of precision and recall for two classes: of each update ("macro"), or of all ("micro")."""

    def __init__(
        self, name: str = "f1", output_names: Names = None, label_names: Names = None, average: Average = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names)
        self._set_average(average)

    def _score(self, statistics: Data) -> Any:
        return classification.f_score(statistics)


@register
class MCC(_OfTwoClasses):
    """The Matthews correlation of two classes: of each update ("macro"), or of all ("micro")."""

    def __init__(
        self, name: str = "mcc", output_names: Names = None, label_names: Names = None, average: Average = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names)
        self._set_average(average)

    def _score(self, statistics: Data) -> Any:
        return classification.matthews(statistics)


@register
@alias("pearsonr")
class PearsonCorrelation(modern.PearsonCorrelation, _Averaged):
    """Pearson's correlation: of each batch ("macro"), or of all ("micro")."""

    def __init__(
        self, name: str = "pearsonr", output_names: Names = None, label_names: Names = None, average: Average = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names)
        self._set_average(average)

    def _take(self, pairs: Iterable[tuple[Data, Data]]) -> None:
        for pair in pairs:
            super()._take([pair])


@register
class PCC(modern.PCC, _Averaged):
    """The Matthews correlation of any number of classes, over all samples."""

    def __init__(
        self, name: str = "pcc", output_names: Names = None, label_names: Names = None, has_global_stats: bool = True
    ) -> None:
        super().__init__(name, output_names, label_names)
        self._has_global_stats = has_global_stats


create = wrappers.creator(EvalMetric, CustomMetric, CompositeEvalMetric)


def np(numpy_feval: Callable[[Data, Data], Any], name: str | None = None, allow_extra_outputs: bool = False) -> Any:
    """A `CustomMetric` of this function."""
    return CustomMetric(numpy_feval, name, allow_extra_outputs)
