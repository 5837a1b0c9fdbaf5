"""Losses. Unless its docstring says otherwise, each gives one value a sample: the mean over all axes but `batch_axis`.

A label is reshaped to the prediction's shape. No loss reads a shape, so their graphs serve any batch size.
The loss of 16-bit floats is computed in float32, and rounded last.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

from autodiff.core.dtypes import FLOAT32, is_float, is_half
from autodiff.core.errors import ArgumentError
from autodiff.core.settings import checked
from autodiff.engine.array import NUMPY, Array
from autodiff.gluon.block import HybridBlock
from autodiff.gluon.dialects import namespace_of, of_kind
from autodiff.gluon.nn import options

__all__ = [
    "CTCLoss", "CosineEmbeddingLoss", "HingeLoss", "HuberLoss", "KLDivLoss", "L1Loss", "L2Loss", "LogisticLoss", "Loss",
    "PoissonNLLLoss", "SDMLLoss", "SigmoidBCELoss", "SigmoidBinaryCrossEntropyLoss", "SoftmaxCELoss",
    "SoftmaxCrossEntropyLoss", "SquaredHingeLoss", "TripletLoss",
]  # fmt: skip

_TINY = 1e-12  # keeps a logarithm or a quotient finite
_HUGE = 3e38  # a logarithm beyond this stands for a probability of 0


_Method = TypeVar("_Method", bound=Callable[..., Any])


def _rounded_once(method: _Method) -> _Method:
    """`method`, given float32 for its 16-bit floats. If it has no others, its result is rounded to their dtype."""

    def widened(x: Any) -> Any:
        is_narrow = isinstance(x, Array) and is_half(x._data.dtype)
        return x.astype(FLOAT32) if is_narrow else x

    @functools.wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        dtypes = {x._data.dtype for x in (*args, *kwargs.values()) if isinstance(x, Array)}
        if not any(map(is_half, dtypes)):
            return method(*args, **kwargs)
        result = method(*map(widened, args), **{name: widened(x) for name, x in kwargs.items()})
        floats = [*filter(is_float, dtypes)]
        return result.astype(floats[0]) if len(floats) == 1 else result

    return wrapper  # type: ignore[return-value]


def _reshape_like(F: Any, x: Any, y: Any) -> Any:
    """`x` in the shape of `y`."""
    return of_kind(F.reshape_like(x, y), y)


def _apply_weighting(*args: Any, **kwargs: Any) -> Any:
    """`(F, loss, weight=None, sample_weight=None)`, or the same without `F` as in Gluon 2.0: their product."""
    return _weighted(*args[bool(args) and isinstance(args[0], ModuleType) :], **kwargs)


def _weighted(loss: Any, weight: float | None = None, sample_weight: Any = None) -> Any:
    if sample_weight is not None:
        loss = of_kind(namespace_of(loss).broadcast_mul(loss, sample_weight), loss)
    return loss if weight is None or weight == 1 else loss * weight


class Loss(HybridBlock):
    """The base class. `weight` scales the whole loss, and a call's `sample_weight` broadcasts against its terms."""

    def __init__(self, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._weight, self._batch_axis = weight, batch_axis

    def _weigh(self, terms: Any, sample_weight: Any, scale: float = 1) -> Any:
        return _weighted(terms, scale if self._weight is None else scale * self._weight, sample_weight)

    def _per_sample(self, reduce: Any, pred: Any, terms: Any, sample_weight: Any, scale: float = 1) -> Any:
        return of_kind(reduce(self._weigh(terms, sample_weight, scale), axis=self._batch_axis, exclude=True), pred)

    def _repr_settings(self) -> str:
        return f"batch_axis={self._batch_axis}, w={self._weight}"


class _Pointwise(Loss):
    """A loss with one term for each element of the prediction."""

    _scale = 1.0

    def _terms(self, F: Any, pred: Any, label: Any) -> Any:
        raise NotImplementedError

    @_rounded_once
    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        """The loss of each sample."""
        terms = self._terms(F, pred, _reshape_like(F, label, pred))
        return self._per_sample(F.mean, pred, terms, sample_weight, self._scale)


class L2Loss(_Pointwise):
    """Half the squared difference between `pred` and `label`."""

    _scale = 0.5

    def __init__(self, weight: float | None = 1.0, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def _terms(self, F: Any, pred: Any, label: Any) -> Any:
        return F.square(label - pred)


class L1Loss(_Pointwise):
    """The absolute difference between `pred` and `label`."""

    def _terms(self, F: Any, pred: Any, label: Any) -> Any:
        return F.abs(label - pred)


class HuberLoss(_Pointwise):
    """`d**2 / (2 * rho)` for a difference `d` of at most `rho`, and `|d| - rho / 2` beyond."""

    def __init__(self, rho: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        if not rho > 0:
            raise ArgumentError(f"HuberLoss: rho must be positive, got {rho}.")
        self._rho = rho

    def _terms(self, F: Any, pred: Any, label: Any) -> Any:
        size = F.abs(label - pred)
        near = F.minimum(size, self._rho)  # the square of an infinite error has no slope
        return F.square(near) * (0.5 / self._rho) + (size - near)


class _Margin(Loss):
    def __init__(self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin


class HingeLoss(_Margin, _Pointwise):
    """`max(0, margin - pred * label)`, for labels of -1 and 1."""

    def _terms(self, F: Any, pred: Any, label: Any) -> Any:
        return F.relu(self._margin - pred * label)


class SquaredHingeLoss(HingeLoss):
    """The square of each term of `HingeLoss`."""

    def _terms(self, F: Any, pred: Any, label: Any) -> Any:
        return F.square(super()._terms(F, pred, label))


class TripletLoss(_Margin):
    """`max(0, margin + |positive - pred|**2 - |negative - pred|**2)`, with norms over each whole sample."""

    @_rounded_once
    def hybrid_forward(self, F: Any, pred: Any, positive: Any, negative: Any, sample_weight: Any = None) -> Any:
        """The loss of each sample."""
        near, far = (F.square(_reshape_like(F, other, pred) - pred) for other in (positive, negative))
        excess = F.sum(near - far, axis=self._batch_axis, exclude=True) + self._margin
        return of_kind(self._weigh(F.relu(excess), sample_weight), pred)


def _binary_cross_entropy(F: Any, pred: Any, label: Any, from_sigmoid: bool, pos_weight: Any = None) -> Any:
    if from_sigmoid:
        if_one, if_zero = -F.log(pred + _TINY), -F.log(1 - pred + _TINY)
    else:
        if_one, if_zero = F.Activation(-pred, act_type="softrelu"), F.Activation(pred, act_type="softrelu")
    return _weighted(if_one * label, None, pos_weight) + if_zero * (1 - label)


class LogisticLoss(_Pointwise):
    """`log(1 + exp(-pred * label))` for "signed" labels of -1 and 1; "binary" ones are 0 and 1."""

    def __init__(
        self, weight: float | None = None, batch_axis: int = 0, label_format: str = "signed", **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._label_format = options.choice(self, "label_format", label_format, ["signed", "binary"])

    def _terms(self, F: Any, pred: Any, label: Any) -> Any:
        return _binary_cross_entropy(F, pred, (label + 1) / 2 if self._label_format == "signed" else label, False)


class SigmoidBinaryCrossEntropyLoss(Loss):
    """The cross-entropy between `sigmoid(pred)`, or `pred` itself with `from_sigmoid`, and labels from 0 to 1."""

    def __init__(
        self, from_sigmoid: bool = False, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_sigmoid = from_sigmoid

    @_rounded_once
    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None, pos_weight: Any = None) -> Any:
        """The loss of each sample. `pos_weight` broadcasts against the terms of positive labels."""
        terms = _binary_cross_entropy(F, pred, _reshape_like(F, label, pred), self._from_sigmoid, pos_weight)
        return self._per_sample(F.mean, pred, terms, sample_weight)


def _times_logarithm(F: Any, probability: Any, logarithm: Any) -> Any:
    """Their product, in which 0 times infinity is 0: a class that is masked out and has no label costs nothing."""
    is_masked = F.broadcast_mul(F.logical_not(probability), F.abs(logarithm) > _HUGE)
    return F.broadcast_mul(probability, F.where(is_masked, F.zeros_like(logarithm), logarithm))


def _without_ignored(F: Any, label: Any, sample_weight: Any, terms: Any) -> Any:
    """`label`, held between the extremes of the labels that have weight, so that only those can be out of range."""
    if isinstance(label, Array) and not label.size:
        return label
    label = F.reshape_like(F.cast(label, dtype="float64"), terms)
    counted = F.broadcast_mul(label, F.cast(sample_weight, dtype="float64") != 0)
    return F.broadcast_minimum(F.broadcast_maximum(label, F.min(counted)), F.max(counted))


class SoftmaxCrossEntropyLoss(Loss):
    """The cross-entropy between `softmax(pred)` along `axis` and class indexes.

    An index must be in range, unless its `sample_weight` is 0: that is how to ignore a label such as -1 or 255.
    So is `ignore_index`: then a sample's loss is the mean over its other labels, or 0 if it has none.
    Without `sparse_label` the labels are distributions. With `from_logits`, `pred` holds log-probabilities already.
    `label_smoothing` is the share of each label that is spread evenly over all classes.
    """

    _ignore_index: int | None = None
    _label_smoothing = 0.0

    def __init__(
        self,
        axis: int = -1,
        sparse_label: bool = True,
        from_logits: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        *,
        ignore_index: int | None = None,
        label_smoothing: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._axis, self._sparse_label, self._from_logits = axis, sparse_label, from_logits
        self._label_smoothing = options.share(self, "label_smoothing", label_smoothing)
        if ignore_index is not None:
            self._ignore_index = checked(self, "ignore_index", ignore_index, "an integer", convert=operator.index)
            checked(self, "sparse_label", sparse_label, "True if there is an ignore_index", bool)

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        """The loss of each sample."""
        if not self._sparse_label:
            return self._of_distributions(F, pred, label, sample_weight)
        if self._ignore_index is not None:
            return self._of_counted_labels(F, pred, label, sample_weight)
        return self._per_sample(F.mean, pred, self._of_indexes(F, pred, label, sample_weight), sample_weight, -1)

    def _of_indexes(self, F: Any, pred: Any, label: Any, sample_weight: Any) -> Any:
        """The log-likelihood of each label, with size 1 along `axis`."""
        if sample_weight is not None:
            label = _without_ignored(F, label, sample_weight, F.slice_axis(pred, axis=self._axis, begin=0, end=1))
        logarithms = self._log_probabilities(F, pred)
        return self._smoothed(F, F.pick(logarithms, label, axis=self._axis, keepdims=True, mode="raise"), logarithms)

    def _of_counted_labels(self, F: Any, pred: Any, label: Any, sample_weight: Any) -> Any:
        counted = F.cast(label, dtype="float64") != self._ignore_index
        terms = self._of_indexes(F, pred, F.where(counted, label, F.zeros_like(label)), sample_weight)
        counted = F.reshape_like(counted, terms)
        zeros = F.zeros_like(terms)
        mean = self._per_sample(F.mean, pred, F.where(counted, terms, zeros), sample_weight, -1)
        share = F.mean(F.where(counted, F.ones_like(terms), zeros), axis=self._batch_axis, exclude=True)
        return of_kind(mean / F.where(share, share, F.ones_like(share)), pred)

    def _smoothed(self, F: Any, likelihoods: Any, logarithms: Any) -> Any:
        share = self._label_smoothing
        if not share:
            return likelihoods
        return likelihoods * (1 - share) + F.mean(logarithms, axis=self._axis, keepdims=True) * share

    def _log_probabilities(self, F: Any, pred: Any) -> Any:
        return pred if self._from_logits else F.log_softmax(pred, axis=self._axis)

    @_rounded_once
    def _of_distributions(self, F: Any, pred: Any, label: Any, sample_weight: Any) -> Any:
        logarithms = self._log_probabilities(F, pred)
        terms = _times_logarithm(F, _reshape_like(F, label, pred), logarithms)
        likelihoods = self._smoothed(F, F.sum(terms, axis=self._axis, keepdims=True), logarithms)
        return self._per_sample(F.mean, pred, likelihoods, sample_weight, -1)


SigmoidBCELoss, SoftmaxCELoss = SigmoidBinaryCrossEntropyLoss, SoftmaxCrossEntropyLoss


def _divergence(F: Any, log_p: Any, target: Any) -> Any:
    return _times_logarithm(F, target, F.log(target + _TINY) - log_p)


class KLDivLoss(Loss):
    """The Kullback-Leibler divergence of `pred` from the distributions in `label`.

    `pred` holds log-probabilities, or without `from_logits` scores along `axis`. A sample's terms are summed for
    legacy arrays, as in Gluon 1.x, and averaged for `np` arrays, as in 2.0.
    """

    def __init__(
        self, from_logits: bool = True, axis: int = -1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._axis = from_logits, axis

    @_rounded_once
    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        """The loss of each sample."""
        terms = _divergence(F, pred if self._from_logits else F.log_softmax(pred, axis=self._axis), label)
        return self._per_sample(F.mean if pred.dialect is NUMPY else F.sum, pred, terms, sample_weight)


class SDMLLoss(Loss):
    """Smoothed deep metric learning: row i of `x1` should lie nearer to row i of `x2` than to its other rows.

    It is `KLDivLoss` between the softmax of the negated squared distances and a target that spreads
    `smoothing_parameter` evenly over the other rows.
    """

    def __init__(
        self, smoothing_parameter: float = 0.3, weight: float = 1.0, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self.smoothing_parameter = options.share(self, "smoothing_parameter", smoothing_parameter)

    @_rounded_once
    def hybrid_forward(self, F: Any, x1: Any, x2: Any) -> Any:
        """The loss of each row of `x1`."""
        offsets = F.broadcast_sub(F.expand_dims(x1, axis=1), F.expand_dims(x2, axis=0))
        distances = F.sum(F.square(offsets), axis=2)
        ones = F.ones_like(distances)
        other = F.broadcast_not_equal(F.cumsum(ones, axis=0), F.cumsum(ones, axis=1))
        spread = F.broadcast_div(other, F.maximum(F.sum(other, axis=1, keepdims=True), 1))
        target = (1 - other) * (1 - self.smoothing_parameter) + spread * self.smoothing_parameter
        terms = _divergence(F, F.log_softmax(-distances, axis=1), target)
        return self._per_sample(F.mean if x1.dialect is NUMPY else F.sum, x1, terms, None)


class PoissonNLLLoss(Loss):
    """The negative log-likelihood of counts under a Poisson rate, which is `exp(pred)` with `from_logits`.

    `compute_full` adds Stirling's approximation of `log(target!)`. Legacy arrays give one mean of all terms, as in
    Gluon 1.x, and `np` arrays one for each sample.
    """

    def __init__(
        self,
        weight: float | None = None,
        from_logits: bool = True,
        batch_axis: int = 0,
        compute_full: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._compute_full = from_logits, compute_full

    @_rounded_once
    def hybrid_forward(self, F: Any, pred: Any, target: Any, sample_weight: Any = None, epsilon: float = 1e-8) -> Any:
        """The loss. `epsilon` is added to a rate before its logarithm is taken."""
        target = _reshape_like(F, target, pred)
        terms = F.exp(pred) - target * pred if self._from_logits else pred - target * F.log(pred + epsilon)
        if self._compute_full:
            count = F.maximum(target, 1)
            stirling = count * F.log(count) - count + 0.5 * F.log(count * (2 * math.pi))
            terms = terms + F.where(target > 1, stirling, F.zeros_like(stirling))
        if pred.dialect is NUMPY:
            return self._per_sample(F.mean, pred, terms, sample_weight)
        return F.mean(self._weigh(terms, sample_weight))


class CosineEmbeddingLoss(Loss):
    """`1 - cos` of two vectors where the label is 1, and `max(0, cos - margin)` where it is -1.

    The result has shape `(N, 1)` for legacy arrays, as in Gluon 1.x, and `(N,)` for `np` arrays.
    """

    def __init__(self, weight: float | None = None, batch_axis: int = 0, margin: float = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    @_rounded_once
    def hybrid_forward(self, F: Any, input1: Any, input2: Any, label: Any, sample_weight: Any = None) -> Any:
        """The loss of each pair."""

        def dot(a: Any, b: Any) -> Any:
            return F.reshape(F.sum(a * b, axis=-1), shape=(-1, 1))

        first = _reshape_like(F, input1, input2)
        lengths = [F.sqrt(F.maximum(dot(x, x), _TINY**2)) for x in (first, input2)]
        cosine, label = dot(first, input2) / (lengths[0] * lengths[1]), F.reshape(label, shape=(-1, 1))
        unlike = F.where(label == -1, F.relu(cosine - self._margin), F.zeros_like(cosine))
        terms = F.where(label == 1, 1 - cosine, unlike)
        if input1.dialect is NUMPY:
            return self._per_sample(F.mean, input1, terms, sample_weight)
        return of_kind(self._weigh(terms, sample_weight), input1)


class CTCLoss(Loss):
    """Connectionist temporal classification. The last class is the blank, and labels are padded with -1.

    `pred` holds scores laid out "NTC" or "TNC", and `label` classes laid out "NT" or "TN".
    """

    def __init__(
        self, layout: str = "NTC", label_layout: str = "NT", weight: float | None = None, **kwargs: Any
    ) -> None:
        super().__init__(weight, options.choice(self, "label_layout", label_layout, ["NT", "TN"]).index("N"), **kwargs)
        self._layout = options.choice(self, "layout", layout, ["NTC", "TNC"])

    def hybrid_forward(
        self,
        F: Any,
        pred: Any,
        label: Any,
        pred_lengths: Any = None,
        label_lengths: Any = None,
        sample_weight: Any = None,
    ) -> Any:
        """The negative log-likelihood of each sample's labels."""
        terms = F.CTCLoss(
            F.swapaxes(pred, dim1=0, dim2=1) if self._layout == "NTC" else pred,
            F.swapaxes(label, dim1=0, dim2=1) if self._batch_axis else label,
            data_lengths=pred_lengths,
            label_lengths=label_lengths,
            use_data_lengths=pred_lengths is not None,
            use_label_lengths=label_lengths is not None,
            blank_label="last",
        )
        return of_kind(self._weigh(terms, sample_weight), pred)
