"""Metrics of predicted classes."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.core.errors import ArgumentError, ArgumentTypeError, OutOfRangeError, ShapeError
from autodiff.gluon.metric.base import EvalMetric, Names, PooledMetric, alias, register

__all__ = ["F1", "MCC", "PCC", "Accuracy", "BinaryAccuracy", "CrossEntropy", "Fbeta", "Perplexity", "TopKAccuracy"]

_MOST_CLASSES = 2**24


def _misfit(label: Data, pred: Data) -> ShapeError:
    return ShapeError(f"labels of shape {label.shape} do not fit predictions of shape {pred.shape}. Give one for each.")


def _score_rows(label: Data, pred: Data, axis: int) -> Data:
    """One row of class scores for each label."""
    if not -pred.ndim <= axis < pred.ndim or not pred.shape[axis] or label.size * pred.shape[axis] != pred.size:
        raise _misfit(label, pred)
    return np.moveaxis(pred, axis, -1).reshape(label.size, pred.shape[axis])


def likeliest(label: Data, pred: Data, axis: int = 1) -> Data:
    """The predicted class for each label: `pred` itself if it has their shape, else the best score along `axis`."""
    if pred.shape == label.shape or (pred.ndim < 2 and pred.size == label.size):
        return pred.ravel().astype(np.int64)
    return _score_rows(label, pred, axis).argmax(1)


def classes(label: Data, count: int) -> Data:
    """Labels as a flat array of integers, each of which must name one of `count` classes."""
    if label.size and not 0 <= label.min() <= label.max() < count:
        raise OutOfRangeError(f"classes must lie in 0 to {count - 1}, got {label.min()} to {label.max()}.")
    return label.ravel().astype(np.int64)


def probabilities(label: Data, pred: Data, axis: int, ignore_label: int | None, from_logits: bool = False) -> Data:
    """The probability that was predicted for each label but the ignored ones."""
    rows, kept = _score_rows(label, pred, axis), np.flatnonzero(label.ravel() != ignore_label)
    if from_logits:
        rows = np.exp(rows - rows.max(1, keepdims=True), dtype=float)
        rows /= rows.sum(1, keepdims=True)
    return rows[kept, classes(label.ravel()[kept], rows.shape[1])].astype(float)


@register
@alias("acc")
class Accuracy(EvalMetric):
    """The share of right answers. Predictions are classes, or scores along `axis`."""

    def __init__(
        self, axis: int = 1, name: str = "accuracy", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, axis=axis)
        self.axis = axis

    def _measure(self, label: Data, pred: Data) -> tuple[Any, int]:
        return np.count_nonzero(likeliest(label, pred, self.axis) == label.ravel().astype(np.int64)), label.size


@register
@alias("top_k_accuracy", "top_k_acc")
class TopKAccuracy(EvalMetric):
    """The share of labels that are among the `top_k` best scores. Its name ends in that number."""

    def __init__(
        self, top_k: int = 1, name: str = "top_k_accuracy", output_names: Names = None, label_names: Names = None
    ) -> None:
        if top_k < 1:
            raise ArgumentError(f"TopKAccuracy: top_k must be at least 1, got {top_k}.")
        super().__init__(f"{name.removesuffix(f'_{top_k}')}_{top_k}", output_names, label_names, top_k=top_k)
        self.top_k = top_k

    def _measure(self, label: Data, pred: Data) -> tuple[Any, int]:
        rows = _score_rows(label, pred, -1)
        count = min(self.top_k, rows.shape[1])
        best = np.argpartition(rows, -count)[:, -count:]
        return np.count_nonzero(best == label.reshape(-1, 1).astype(np.int64)), label.size


@register
class BinaryAccuracy(EvalMetric):
    """The share of right answers, where a prediction above `threshold` answers 1."""

    def __init__(
        self, name: str = "binary_accuracy", output_names: Names = None, label_names: Names = None, threshold: Any = 0.5
    ) -> None:
        super().__init__(name, output_names, label_names, threshold=threshold)
        self.threshold = threshold

    def _measure(self, label: Data, pred: Data) -> tuple[Any, int]:
        if label.size != pred.size:
            raise _misfit(label, pred)
        return np.count_nonzero((pred > np.asarray(self.threshold)).ravel() == label.ravel()), label.size


def outcomes(actual: Data, predicted: Data) -> Data:
    """The counts of true positives, false positives, false negatives and true negatives, for each column."""
    masks = (actual & predicted, ~actual & predicted, actual & ~predicted, ~actual & ~predicted)
    return np.array([np.count_nonzero(mask, axis=0) for mask in masks], float)


def _binary_outcomes(label: Data, pred: Data, threshold: Any) -> Data:
    if pred.size != label.size and (pred.shape[-1:] != (2,) or pred.size != 2 * label.size):
        raise _misfit(label, pred)
    positive = pred.reshape(label.size, -1)[:, -1] > np.asarray(threshold)
    return outcomes(classes(label, 2) == 1, positive)


def f_score(counts: Data, beta: float = 1) -> Data:
    """The F-score of the counts from `outcomes`; 0 where nothing is positive."""
    hits, false_alarms, misses, _ = counts
    return np.nan_to_num((1 + beta**2) * hits / ((1 + beta**2) * hits + beta**2 * misses + false_alarms))


def matthews(counts: Data) -> float:
    """The Matthews correlation of the counts from `outcomes`; 0 where a row or a column of them is empty."""
    hits, false_alarms, misses, rejections = counts
    spread = (hits + false_alarms) * (hits + misses) * (rejections + false_alarms) * (rejections + misses)
    return float((hits * rejections - false_alarms * misses) / np.sqrt(spread or 1))


@register
class F1(PooledMetric):
    """The harmonic mean of precision and recall.

    With several classes, `average` pools their counts ("micro"), takes the mean of their scores ("macro"),
    or lists the scores (None).
    """

    beta: float = 1

    def __init__(
        self,
        name: str = "f1",
        output_names: Names = None,
        label_names: Names = None,
        class_type: Literal["binary", "multiclass", "multilabel"] = "binary",
        threshold: Any = 0.5,
        average: Literal["micro", "macro"] | None = "micro",
    ) -> None:
        if class_type not in ("binary", "multiclass", "multilabel") or average not in ("micro", "macro", None):
            raise ArgumentError(
                f"{type(self).__name__}: got class_type={class_type!r} and average={average!r}. "
                "Use 'binary', 'multiclass' or 'multilabel', and 'micro', 'macro' or None."
            )
        super().__init__(name, output_names, label_names, class_type=class_type, threshold=threshold, average=average)
        self.class_type, self.threshold, self.average = class_type, threshold, average

    def _summarize(self, label: Data, pred: Data) -> Data:
        if self.class_type == "binary":
            return _binary_outcomes(label, pred, self.threshold)[:, None]
        if self.class_type == "multiclass":
            rows = _score_rows(label, pred, -1)
            every = np.arange(rows.shape[1])
            return outcomes(classes(label, every.size)[:, None] == every, rows.argmax(1)[:, None] == every)
        if label.shape != pred.shape or not pred.ndim:
            raise _misfit(label, pred)
        rows = pred.reshape(-1, pred.shape[-1])
        return outcomes(classes(label, 2).reshape(rows.shape) == 1, rows > np.asarray(self.threshold))

    def _merge(self, first: Data, second: Data) -> Data:
        if first.shape != second.shape:
            raise ShapeError(f"earlier batches had {first.shape[1]} classes, not {second.shape[1]}. Call reset first.")
        return first + second

    def _score(self, statistics: Data) -> Any:
        scores = f_score(statistics.sum(1) if self.average == "micro" else statistics, self.beta)
        return scores if self.average is None else scores.mean()


@register
class Fbeta(F1):
    """As `F1`, but recall counts `beta` times as much as precision."""

    def __init__(
        self,
        name: str = "fbeta",
        output_names: Names = None,
        label_names: Names = None,
        class_type: Literal["binary", "multiclass", "multilabel"] = "binary",
        beta: float = 1,
        threshold: Any = 0.5,
        average: Literal["micro", "macro"] | None = "micro",
    ) -> None:
        super().__init__(name, output_names, label_names, class_type, threshold, average)
        self.beta = self._kwargs["beta"] = beta


@register
class MCC(PooledMetric):
    """The Matthews correlation of two classes."""

    def __init__(self, name: str = "mcc", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _summarize(self, label: Data, pred: Data) -> Data:
        return _binary_outcomes(label, pred, 0.5)

    def _score(self, statistics: Data) -> float:
        return matthews(statistics)


@register
class PCC(PooledMetric):
    """The Matthews correlation of any number of classes (Gorodkin, 2004)."""

    def __init__(self, name: str = "pcc", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _summarize(self, label: Data, pred: Data) -> Data:
        actual, predicted = classes(label, _MOST_CLASSES), classes(likeliest(label, pred), _MOST_CLASSES)
        size = max(actual.max(), predicted.max()) + 1
        return np.array(
            [np.bincount(x, minlength=size) for x in (actual, predicted, actual[actual == predicted])], float
        )

    def _merge(self, first: Data, second: Data) -> Data:
        size = max(first.shape[1], second.shape[1])
        return sum(np.pad(counts, [(0, 0), (0, size - counts.shape[1])]) for counts in (first, second))  # type: ignore[return-value]

    def _score(self, statistics: Data) -> Any:
        actual, predicted, right = statistics
        count = actual.sum()
        spread = (count**2 - actual @ actual) * (count**2 - predicted @ predicted)
        return (count * right.sum() - actual @ predicted) / np.sqrt(spread)


@register
@alias("ce")
class CrossEntropy(EvalMetric):
    """The mean negative logarithm of the probability, at least `eps`, that was predicted for each label."""

    def __init__(
        self,
        eps: float = 1e-12,
        ignore_label: int | None = None,
        axis: int = -1,
        from_logits: bool = False,
        name: str = "cross-entropy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if eps is None:  # `mx.metric.Perplexity` has `ignore_label` in this place
            raise ArgumentTypeError(
                f"{type(self).__name__}: eps must be a number, got None. Give ignore_label by name."
            )
        options = {"eps": eps, "ignore_label": ignore_label, "axis": axis, "from_logits": from_logits}
        super().__init__(name, output_names, label_names, **options)
        self.eps, self.ignore_label, self.axis, self.from_logits = eps, ignore_label, axis, from_logits

    def _measure(self, label: Data, pred: Data) -> tuple[Any, int]:
        picked = probabilities(label, pred, self.axis, self.ignore_label, self.from_logits)
        return -np.log(np.maximum(picked, self.eps)).sum(), picked.size


@register
class Perplexity(CrossEntropy):
    """The exponential of the cross-entropy."""

    def __init__(
        self,
        eps: float = 1e-12,
        ignore_label: int | None = None,
        axis: int = -1,
        from_logits: bool = False,
        name: str = "perplexity",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(eps, ignore_label, axis, from_logits, name, output_names, label_names)

    def _finish(self, mean: Any) -> Any:
        return np.exp(mean)
