"""The softmax family."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from autodiff import primitives as P
from autodiff.core.axes import normalize_axis
from autodiff.core.dtypes import INT64, floating, is_float, promote
from autodiff.core.errors import ArgumentError, ArgumentTypeError, OutOfRangeError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import DataType
from autodiff.engine.operator import operator
from autodiff.operators.sequences import lengths_in_use
from autodiff.primitives import Value

__all__ = [
    "SoftmaxActivation", "log_softmax", "masked_log_softmax", "masked_softmax", "softmax", "softmax_cross_entropy",
    "softmin",
]  # fmt: skip

_Form: TypeAlias = Callable[[Value, int, Value | None], Value]


def _within(length: Value | None, use_length: bool | None, data: Value, axis: int) -> Value | None:
    """Which entries of each line along `axis` lie within its length."""
    length, axis = lengths_in_use(length, bool(use_length), "use_length"), normalize_axis(axis, data.ndim)
    if length is None:
        return None
    if length.dtype.kind not in "iu":
        raise ArgumentTypeError(f"length must hold integers, got {length.dtype}. Pass length.astype('int32').")
    lines = data.shape[:axis] + data.shape[axis + 1 :]
    if length.shape not in (lines, lines or (1,)):
        raise ShapeError(
            f"length has shape {length.shape}, but data of shape {data.shape} needs {lines}: "
            f"one length for each line along axis {axis}."
        )
    length = P.require(length, length >= 0, "length holds {}. Lengths cannot be negative.", OutOfRangeError)
    return P.positions(data.shape, axis) < P.expand_dims(P.reshape(P.cast(length, INT64), lines), axis)


def _normalized(
    form: _Form, data: Value, axis: int, keep: Value | None, temperature: float | None, dtype: DataType | None = None
) -> Value:
    dtype = dtype or floating(data.dtype)
    if not is_float(dtype):
        raise ArgumentTypeError(f"dtype must be a float type, got {dtype}.")
    if temperature == 0:
        raise ArgumentError("temperature is 0, and scores are divided by it. Use a small positive number.")
    scores = P.widened(P.cast(data, promote(data.dtype, dtype)))
    return P.cast(form(scores if temperature in (None, 1) else scores / temperature, axis, keep), dtype)


_TRAITS: dict[str, Any] = {"optional_inputs": lambda use_length, **_: ["length"] if use_length else [], "heavy": True}


@operator("softmax", LEGACY, precision="full", **_TRAITS)
def softmax(
    data: Value,
    length: Value | None = None,
    axis: int = -1,
    temperature: float | None = None,
    dtype: DataType | None = None,
    use_length: bool | None = False,
) -> Value:
    """The exponentials of `data / temperature`, scaled to sum to 1 along `axis`.

    With `use_length`, each line is normalised over its first `length` entries, and the rest are 0.
    `length` holds integers, and has the shape of `data` without `axis`.

    >>> from autodiff import nd
    >>> length = nd.array([2, 4], dtype="int32")
    >>> nd.softmax(nd.ones((2, 4)), length, use_length=True).asnumpy().tolist()
    [[0.5, 0.5, 0.0, 0.0], [0.25, 0.25, 0.25, 0.25]]
    """
    return _normalized(P.softmax, data, axis, _within(length, use_length, data, axis), temperature, dtype)


@operator("log_softmax", LEGACY, precision="full", **_TRAITS)
def log_softmax(
    data: Value,
    axis: int = -1,
    temperature: float | None = None,
    dtype: DataType | None = None,
    use_length: bool | None = False,
    *,
    length: Value | None = None,
) -> Value:
    """The logarithm of `softmax`, computed without overflow."""
    return _normalized(P.log_softmax, data, axis, _within(length, use_length, data, axis), temperature, dtype)


@operator("softmin", LEGACY, precision="full", **_TRAITS)
def softmin(
    data: Value,
    axis: int = -1,
    temperature: float | None = None,
    dtype: DataType | None = None,
    use_length: bool | None = False,
    *,
    length: Value | None = None,
) -> Value:
    """The `softmax` of `-data`."""
    return _normalized(P.softmax, -P.as_float(data), axis, _within(length, use_length, data, axis), temperature, dtype)


@operator("masked_softmax", LEGACY, heavy=True, precision="full")
def masked_softmax(
    data: Value, mask: Value, axis: int = -1, temperature: float | None = None, normalize: bool | None = True
) -> Value:
    """`softmax` over the entries where `mask`, which broadcasts, is true; the rest are 0.

    The largest score is always subtracted first, so `normalize` changes no result.
    """
    return _normalized(P.softmax, data, axis, P.truth(mask), temperature)


@operator("masked_log_softmax", LEGACY, heavy=True, precision="full")
def masked_log_softmax(
    data: Value, mask: Value, axis: int = -1, temperature: float | None = None, normalize: bool | None = True
) -> Value:
    """The logarithm of `masked_softmax`; masked entries are -inf and get no gradient."""
    return _normalized(P.log_softmax, data, axis, P.truth(mask), temperature)


def flat_samples(data: Value) -> Value:
    """Each sample of a batch, flattened."""
    normalize_axis(0, data.ndim)
    return P.reshape(data, (data.shape[0], math.prod(data.shape[1:])))


@operator("SoftmaxActivation", LEGACY, heavy=True, precision="full")
def SoftmaxActivation(data: Value, mode: Literal["instance", "channel"] = "instance") -> Value:
    """`softmax` over all of each sample, or over the channels at each position."""
    return P.softmax(data, 1) if mode == "channel" else P.reshape(P.softmax(flat_samples(data), 1), data.shape)


@operator("softmax_cross_entropy", LEGACY, heavy=True, precision="full")
def softmax_cross_entropy(data: Value, label: Value) -> Value:
    """The cross-entropy of `(batch, classes)` scores against class indexes, summed over the batch: shape `(1,)`."""
    if data.ndim != 2:
        raise ShapeError(f"data has shape {data.shape}. Give it the shape (batch, classes).")
    chosen = P.pick(P.log_softmax(data, 1), P.as_index(label, data.shape[1], negative=False), 1)
    return -P.reduce_sum(chosen, keepdims=True)
