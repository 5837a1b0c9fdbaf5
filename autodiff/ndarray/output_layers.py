"""Operators that end a network: each returns a prediction, and passes back the gradient of its own loss.

Most ignore the gradient that reaches them, so `backward()` needs none.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT64, Shape
from autodiff.core.errors import ArgumentError, OutOfRangeError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import operator
from autodiff.engine.signature import Training
from autodiff.operators.softmaxes import flat_samples
from autodiff.primitives import Value

__all__ = [
    "BlockGrad", "IdentityAttachKLSparseReg", "LinearRegressionOutput", "LogisticRegressionOutput",
    "MAERegressionOutput", "MakeLoss", "SVMOutput", "Softmax", "SoftmaxOutput", "make_loss", "stop_gradient",
]  # fmt: skip

Normalization: TypeAlias = Literal["null", "batch", "valid"]


def _count(flags: Value, like: Value) -> Value:
    """How many of `flags` hold, but at least 1, to divide `like` by."""
    return P.cast(P.maximum(P.reduce_sum(flags), 1), like.dtype)


def _class_labels(data: Shape, multi_output: bool, preserve_shape: bool, **_: Any) -> dict[str, Shape]:
    if len(data) < 2:
        raise ShapeError(f"data has shape {data}. It needs an axis for the batch and one for the classes.")
    return {"label": (data[0], math.prod(data[2:])) if multi_output else data[:-1] if preserve_shape else data[:1]}


@operator(
    "SoftmaxOutput",
    LEGACY,
    aliases=("Softmax",),
    weights=_class_labels,
    flexible=("label",),
    heavy=True,
    is_loss=True,
    precision="full",
)
def SoftmaxOutput(
    data: Value,
    label: Value,
    grad_scale: float = 1,
    ignore_label: float = -1,
    multi_output: bool = False,
    use_ignore: bool = False,
    preserve_shape: bool = False,
    normalization: Normalization = "null",
    out_grad: bool = False,
    smooth_alpha: float = 0,
) -> Value:
    """Softmax, with the gradient of the cross-entropy against `label`, times `grad_scale`.

    The classes are all of each sample, or axis 1 with `multi_output`, or the last axis with
    `preserve_shape`. With `use_ignore`, labels equal to `ignore_label` give no gradient.
    "batch" divides the gradient by the batch size and "valid" by the number of labels not ignored;
    unless "valid", `multi_output` also divides by the number of positions. `smooth_alpha` moves that
    share of each label to the other classes, and `out_grad` multiplies by the incoming gradient.
    A `label` of the shape of `data` holds probabilities, and is neither normalised nor smoothed.
    """
    expected = _class_labels(data.shape, multi_output, preserve_shape)["label"]
    if label.shape != data.shape and (label.shape[:1] != expected[:1] or label.size != math.prod(expected)):
        raise ShapeError(
            f"label has shape {label.shape}, but data of shape {data.shape} needs {expected}, "
            "or probabilities of its own shape."
        )
    if not 0 <= smooth_alpha <= 1:
        raise ArgumentError(f"smooth_alpha must be between 0 and 1, got {smooth_alpha}.")
    positions = expected[1] if multi_output else 1
    rows = math.prod(expected) if preserve_shape and not multi_output else data.shape[0]
    classes = data.shape[1] if multi_output else data.shape[-1] if preserve_shape else math.prod(data.shape[1:])
    lines = (rows, classes, positions)

    def against_classes(probabilities: Value, label: Value) -> Value:
        label = P.reshape(P.cast(label, FLOAT64), (rows, 1, positions))
        counted = P.not_equal(label, ignore_label)
        message = (
            f"a label is {{:g}}, but there are {classes} classes. Use one from 0 to {classes - 1}, or ignore_label."
        )
        label = P.require(label, ~counted | (label >= 0) & (label < classes), message, OutOfRangeError)
        chosen = P.equal(P.positions(lines, 1), P.trunc(label))
        slope = P.where(chosen, probabilities - (1 - smooth_alpha), probabilities - smooth_alpha / max(classes - 1, 1))
        slope = P.where(counted, slope, 0) if use_ignore else slope
        if normalization == "valid":
            return slope / _count(counted, slope)
        return slope / (positions * (rows if normalization == "batch" else 1))

    def pull(grad: Value, out: Value, scores: Value, label: Value) -> list[Value | None]:
        if label.shape == out.shape:
            slope = out - label
        else:
            slope = P.reshape(against_classes(P.reshape(P.widened(out), lines), label), out.shape)
        return [slope * grad_scale * grad if out_grad else slope * grad_scale, None]

    return P.with_gradient(P.reshape(P.softmax(P.reshape(data, lines), 1), data.shape), [data, label], pull)


Softmax = SoftmaxOutput

_REGRESSION: dict[str, Any] = {
    "weights": lambda data, **_: {"label": data[:1] if data[1:] == (1,) else data},
    "flexible": ("label",),
    "is_loss": True,
    "precision": "full",
}


def _regression(prediction: Value, data: Value, label: Value, scale: float, slope: Callable[[Value], Value]) -> Value:
    """`prediction`, whose gradient for `data` is the `slope` of its error, averaged within each sample."""
    if label.size != data.size or label.shape[:1] != data.shape[:1]:
        raise ShapeError(f"label has shape {label.shape}. Give a target for each element of data: shape {data.shape}.")
    scale /= max(math.prod(data.shape[1:]), 1)
    return P.with_gradient(
        prediction, [data, P.reshape(label, data.shape)], lambda _, out, x, target: [slope(out - target) * scale, None]
    )


@operator("LinearRegressionOutput", LEGACY, **_REGRESSION)
def LinearRegressionOutput(data: Value, label: Value, grad_scale: float = 1) -> Value:
    """`data`, with the gradient of half each sample's mean squared error."""
    return _regression(data, data, label, grad_scale, lambda error: error)


@operator("LogisticRegressionOutput", LEGACY, **_REGRESSION)
def LogisticRegressionOutput(data: Value, label: Value, grad_scale: float = 1) -> Value:
    """The sigmoid of `data`, with the gradient of each sample's mean binary cross-entropy."""
    return _regression(P.sigmoid(data), data, label, grad_scale, lambda error: error)


@operator("MAERegressionOutput", LEGACY, **_REGRESSION)
def MAERegressionOutput(data: Value, label: Value, grad_scale: float = 1) -> Value:
    """`data`, with the gradient of each sample's mean absolute error."""
    return _regression(data, data, label, grad_scale, P.sign)


@operator(
    "SVMOutput", LEGACY, weights=lambda data, **_: _class_labels(data, False, False), is_loss=True, precision="full"
)
def SVMOutput(
    data: Value, label: Value, margin: float = 1, regularization_coefficient: float = 1, use_linear: bool = False
) -> Value:
    """`data`, with the gradient of the one-against-all hinge loss, which is squared unless `use_linear`."""

    def pull(grad: Value, out: Value, data: Value, label: Value) -> list[Value | None]:
        scores = flat_samples(out)
        chosen = P.one_hot(P.as_index(label, scores.shape[1], negative=False), scores.shape[1])
        side = P.cast(chosen, out.dtype) * 2 - 1
        shortfall = P.relu(margin - side * scores)
        slope = P.sign(shortfall) if use_linear else 2 * shortfall
        return [P.reshape(side * slope * -regularization_coefficient, out.shape), None]

    return P.with_gradient(data, [data, label], pull)


@operator("MakeLoss", LEGACY, is_loss=True, precision="full")
def MakeLoss(
    data: Value, grad_scale: float = 1, valid_thresh: float = 0, normalization: Normalization = "null"
) -> Value:
    """`data` as a loss: its gradient is `grad_scale` everywhere.

    "batch" divides that by the number of rows, counting all axes but the last, so a vector is one row. "valid"
    divides it by the number of elements above `valid_thresh`.
    """

    def pull(grad: Value, out: Value, data: Value) -> list[Value]:
        slope = P.widened(P.cast(grad_scale, out.dtype))
        if normalization == "valid":
            return [slope / _count(out > valid_thresh, slope)]
        return [slope / max(math.prod(out.shape[:-1]), 1) if normalization == "batch" else slope]

    return P.with_gradient(data, [data], pull)


@operator("make_loss", LEGACY, is_loss=True, precision="full")
def make_loss(data: Value) -> Value:
    """`data` as a loss: its gradient is 1 everywhere."""
    return MakeLoss.body(data)


@operator("BlockGrad", LEGACY, aliases=("stop_gradient",))
def BlockGrad(data: Value) -> Value:
    """`data`, through which no gradient passes."""
    return P.stop_gradient(data)


stop_gradient = BlockGrad


@operator(
    "IdentityAttachKLSparseReg",
    LEGACY,
    weights=lambda data, **_: {"moving_avg": data[1:]},
    updates=("moving_avg",),
    is_loss=True,
)
def IdentityAttachKLSparseReg(
    data: Value,
    sparseness_target: float = 0.1,
    penalty: float = 0.001,
    momentum: float = 0.9,
    *,
    moving_avg: Value,
    training: Training,
) -> list[Value]:
    """`data`, whose gradient gains `penalty` times that of each unit's KL divergence from `sparseness_target`.

    It follows a sigmoid. `moving_avg` is each unit's mean over the batch, which moves by `momentum` in training.
    """
    if not data.ndim:
        raise ShapeError("data has shape (). It needs an axis for the batch.")
    if training and data.shape[0]:
        moving_avg = momentum * moving_avg + (1 - momentum) * P.reduce_mean(P.stop_gradient(data), 0)
    slope = penalty * ((1 - sparseness_target) / (1 - moving_avg) - sparseness_target / moving_avg)
    return [P.with_gradient(data, [data, slope], lambda grad, out, data, slope: [grad + slope, None]), moving_avg]
