"""Losses. Each gives one value for each sample: the mean over every axis but `batch_axis`."""

from __future__ import annotations

from typing import Any

from autodiff.gluon.block import HybridBlock

__all__ = ["L2Loss", "Loss", "SoftmaxCELoss", "SoftmaxCrossEntropyLoss"]


class Loss(HybridBlock):
    """The base class. `weight` scales the whole loss, and a call's `sample_weight` broadcasts against its terms."""

    def __init__(self, weight: float | None, batch_axis: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._weight, self._batch_axis = weight, batch_axis

    def _per_sample(self, F: Any, terms: Any, sample_weight: Any, scale: float = 1.0) -> Any:
        terms = terms if sample_weight is None else terms * sample_weight
        scale *= 1.0 if self._weight is None else self._weight
        terms = terms if scale == 1 else terms * scale
        return (
            terms.mean(axis=tuple(axis for axis in range(terms.ndim) if axis != self._batch_axis % terms.ndim))
            if terms.ndim > 1
            else terms
        )

    def _describe(self) -> str:
        return f"batch_axis={self._batch_axis}, w={self._weight}"


class L2Loss(Loss):
    """Half the squared difference between `pred` and `label`."""

    def __init__(self, weight: float = 1.0, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        """The loss of each sample."""
        return self._per_sample(F, (label.reshape(pred.shape) - pred) ** 2, sample_weight, 0.5)


class SoftmaxCrossEntropyLoss(Loss):
    """The cross-entropy between `softmax(pred)` along `axis` and class indexes, or distributions without `sparse_label`.

    With `from_logits`, `pred` holds log-probabilities already.
    """

    def __init__(
        self,
        axis: int = -1,
        sparse_label: bool = True,
        from_logits: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._axis, self._sparse_label, self._from_logits = axis, sparse_label, from_logits

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        """The loss of each sample."""
        log_p = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        if self._sparse_label:
            chosen = F.pick(log_p, label, axis=self._axis, keepdims=True, mode="raise")
        else:
            chosen = (log_p * label.reshape(log_p.shape)).sum(axis=self._axis, keepdims=True)
        return self._per_sample(F, -chosen, sample_weight)


SoftmaxCELoss = SoftmaxCrossEntropyLoss
