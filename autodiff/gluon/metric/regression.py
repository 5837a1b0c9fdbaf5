"""Metrics of predicted numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.core.errors import ShapeError
from autodiff.gluon.metric.base import EvalMetric, Names, PooledMetric, alias, register

__all__ = ["MAE", "MSE", "RMSE", "MeanCosineSimilarity", "MeanPairwiseDistance", "PearsonCorrelation"]


def aligned(label: Data, pred: Data) -> tuple[Data, Data]:
    """Both in float64 and in one shape of at least two axes, of which the first counts samples."""
    columns = [np.asarray(x.reshape(-1, 1) if x.ndim < 2 else x, float) for x in (label, pred)]
    if label.squeeze().shape == pred.squeeze().shape:
        return columns[0].reshape(columns[1].shape), columns[1]
    try:
        label, pred = np.broadcast_arrays(*columns)
    except ValueError:
        raise ShapeError(f"labels of shape {label.shape} need the shape of the predictions, {pred.shape}.") from None
    return label, pred


def _sum_over_samples(errors: Data) -> tuple[Any, int]:
    return errors.mean(tuple(range(1, errors.ndim))).sum(), len(errors)


@register
class MAE(EvalMetric):
    """The mean absolute error."""

    def __init__(self, name: str = "mae", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _measure(self, label: Data, pred: Data) -> tuple[Any, int]:
        return _sum_over_samples(abs(np.subtract(*aligned(label, pred))))


@register
class MSE(EvalMetric):
    """The mean squared error."""

    def __init__(self, name: str = "mse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _measure(self, label: Data, pred: Data) -> tuple[Any, int]:
        return _sum_over_samples(np.subtract(*aligned(label, pred)) ** 2)


@register
class RMSE(MSE):
    """The root of the mean squared error."""

    def __init__(self, name: str = "rmse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _finish(self, mean: Any) -> Any:
        return np.sqrt(mean)


@register
class MeanPairwiseDistance(EvalMetric):
    """The mean distance, in the `p`-norm, between a sample's label and its prediction."""

    def __init__(self, name: str = "mpd", output_names: Names = None, label_names: Names = None, p: float = 2) -> None:
        super().__init__(name, output_names, label_names, p=p)
        self.p = p

    def _measure(self, label: Data, pred: Data) -> tuple[Any, int]:
        errors = np.subtract(*aligned(label, pred))
        return np.linalg.norm(errors.reshape(len(errors), errors[:1].size), self.p, axis=1).sum(), len(errors)


@register
class MeanCosineSimilarity(EvalMetric):
    """The mean cosine between labels and predictions, as vectors along the last axis."""

    def __init__(
        self, name: str = "cos_sim", output_names: Names = None, label_names: Names = None, eps: float = 1e-8
    ) -> None:
        super().__init__(name, output_names, label_names, eps=eps)
        self.eps = eps

    def _measure(self, label: Data, pred: Data) -> tuple[Any, int]:
        label, pred = aligned(np.atleast_2d(label), np.atleast_2d(pred))
        lengths = np.linalg.norm(label, axis=-1) * np.linalg.norm(pred, axis=-1)
        return (np.vecdot(label, pred) / np.maximum(lengths, self.eps)).sum(), lengths.size


@register
@alias("pearsonr")
class PearsonCorrelation(PooledMetric):
    """Pearson's correlation between all the labels and all the predictions."""

    def __init__(self, name: str = "pearsonr", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _summarize(self, label: Data, pred: Data) -> tuple[int, Data, Data]:
        both = np.reshape(aligned(label, pred), (2, -1))
        centred = both - both.mean(1, keepdims=True)
        return both.shape[1], both.mean(1), centred @ centred.T

    def _merge(self, first: Any, second: Any) -> tuple[int, Data, Data]:
        # Sums about each batch's own mean lose nothing to a large offset (Chan, Golub and LeVeque, 1979).
        count, shift = first[0] + second[0], second[1] - first[1]
        scatter = first[2] + second[2] + np.outer(shift, shift) * (first[0] * second[0] / count)
        return count, first[1] + shift * (second[0] / count), scatter

    def _score(self, statistics: Any) -> Any:
        scatter = statistics[2]
        return scatter[0, 1] / np.sqrt(scatter[0, 0] * scatter[1, 1])
