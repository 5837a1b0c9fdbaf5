"""Attention and rotary positions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autodiff import primitives as P
from autodiff.core.dtypes import BOOL, Shape, floating
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import NUMPY
from autodiff.engine.attributes import Floats
from autodiff.engine.operator import operator
from autodiff.engine.signature import Key, Training
from autodiff.operators.layers import dropped
from autodiff.primitives import Value

__all__ = ["attention", "rope"]


def _require_fit(name: str, given: Value, shape: Shape, axes: str) -> None:
    pairs = zip(reversed(given.shape), reversed(shape), strict=False)
    if given.ndim > len(shape) or any(size not in (full, 1) for size, full in pairs):
        raise ShapeError(f"{name} has shape {given.shape}. It must broadcast to {shape}, which is {axes}.")


def _require_matching(query: Value, key: Value, value: Value) -> None:
    shapes = f"query, key and value have shapes {query.shape}, {key.shape} and {value.shape}."
    if not query.ndim == key.ndim == value.ndim >= 2 or query.shape[:-3] != key.shape[:-3]:
        raise ShapeError(f"{shapes} Give each the axes (..., heads, length, features), with the same batch.")
    if query.shape[-1] != key.shape[-1]:
        raise ShapeError(f"{shapes} Give query and key the same number of features.")
    if key.shape[:-1] != value.shape[:-1]:
        raise ShapeError(f"{shapes} Give one value for each key.")
    if query.ndim > 2 and query.shape[-3] != key.shape[-3] and (not key.shape[-3] or query.shape[-3] % key.shape[-3]):
        raise ShapeError(f"{shapes} The query's heads, on axis -3, must be a multiple of the key's.")


def _grouped_matmul(many: Value, few: Value) -> Value:
    """`many @ few`, where neighbouring heads of `many` share one of `few`, which is not copied."""
    if many.shape[:-2] == few.shape[:-2]:
        return P.matmul(many, few)
    rows = many.shape[-3] // few.shape[-3] * many.shape[-2]
    stacked = P.reshape(many, (*few.shape[:-2], rows, many.shape[-1]))
    return P.reshape(P.matmul(stacked, few), (*many.shape[:-1], few.shape[-1]))


def _kept(mask: Value | None, causal: bool, shape: Shape) -> Value | None:
    """Which scores count, or None if all do."""
    keep = None
    if mask is not None:
        _require_fit("mask", mask, shape, "(..., heads, queries, keys)")
        if mask.dtype != BOOL:
            message = "mask holds {}. Give 1 or True where a key is seen, and pass what is added to scores as bias."
            mask = P.require(mask, P.equal(mask, 0) | P.equal(mask, 1), message)
        keep = P.truth(mask)
    if causal:
        queries, keys = shape[-2:]
        earlier = P.iota(keys) <= P.expand_dims(P.iota(queries), 1) + (keys - queries)
        keep = earlier if keep is None else keep & earlier
    return keep


def _optional_inputs(use_mask: bool, use_bias: bool, **_: Any) -> list[str]:
    return ["mask"] * use_mask + ["bias"] * use_bias


@operator("_npx_attention", NUMPY, "npx.attention", optional_inputs=_optional_inputs, heavy=True)
def _attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    bias: Value | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
    dropout: float = 0.0,
    use_mask: bool = False,
    use_bias: bool = False,
    training: Training,
    random_key: Key,
) -> Value:
    """`attention`, with flags that tell a file which inputs it has."""
    _require_matching(query, key, value)
    if not 0 <= dropout <= 1:
        raise ArgumentError(f"dropout must be between 0 and 1, got {dropout}.")
    if scale is None:
        scale = 1 / math.sqrt(query.shape[-1] or 1)
    scores = _grouped_matmul(P.widened(query), P.swapaxes(P.widened(key), -1, -2)) * scale
    keep = _kept(mask, causal, scores.shape)
    if bias is not None:
        _require_fit("bias", bias, scores.shape, "(..., heads, queries, keys)")
        scores = scores + P.cast(bias, scores.dtype)
        is_open = P.not_equal(bias, -math.inf)
        keep = is_open if keep is None else keep & is_open
    weights = dropped(P.softmax(scores, -1, keep), dropout, random_key, training)
    return P.cast(_grouped_matmul(weights, P.widened(value)), floating(P.common_dtype(query, key, value)))


def attention(
    query: Any,
    key: Any,
    value: Any,
    mask: Any = None,
    *,
    bias: Any = None,
    causal: bool = False,
    scale: float | None = None,
    dropout: float = 0.0,
) -> Any:
    """`softmax(query @ key.T * scale + bias) @ value`, for arrays with the axes (..., heads, length, features).

    `mask` is true where a query sees a key. Like `bias`, it broadcasts to (..., heads, queries, keys).
    With `causal` no query sees a later key, and the last query lines up with the last key. A query that sees none
    gives zeros. `key` and `value` may have fewer heads, each shared by a run of the query's.
    `scale` defaults to `1 / sqrt(features)`, and `dropout` drops weights in training.

    >>> from autodiff import np, npx
    >>> same, value = np.ones((3, 4)), np.array([[2], [4], [9]])
    >>> npx.attention(same, same, value, causal=True).tolist()
    [[2.0], [3.0], [5.0]]
    """
    flags = {"use_mask": mask is not None, "use_bias": bias is not None}
    return _attention(query, key, value, mask, bias, causal=causal, scale=scale, dropout=dropout, **flags)


def _frequencies(features: int, base: float, given: tuple[float, ...] | None) -> Any:
    if given is not None:
        if len(given) * 2 != features:
            raise ShapeError(f"{features} features need {features // 2} frequencies, got {len(given)}.")
        return np.array(given)
    if not base > 0:
        raise ArgumentError(f"base must be positive, got {base}.")
    return base ** -(np.arange(features // 2) * 2 / features)


@operator(
    "_npx_rope", NUMPY, "npx.rope", optional_inputs=lambda use_positions, **_: ["positions"] * use_positions, heavy=True
)
def _rope(
    data: Value,
    positions: Value | None = None,
    *,
    base: float = 10000.0,
    frequencies: Floats | None = None,
    interleaved: bool = False,
    use_positions: bool = False,
) -> Value:
    """`rope`, with a flag that tells a file which inputs it has."""
    if data.ndim < 2 or data.shape[-1] % 2:
        raise ShapeError(f"data has shape {data.shape}. Give it the axes (..., length, features), with even features.")
    if positions is None:
        positions = P.iota(data.shape[-2])
    _require_fit("positions", positions, data.shape[:-1], "the shape of data without its last axis")
    wide = P.widened(data)
    rates = P.constant(_frequencies(data.shape[-1], base, frequencies), wide.dtype)
    angles = P.expand_dims(P.cast(positions, wide.dtype), -1) * rates
    cos, sin = P.cos(angles), P.sin(angles)
    half = data.shape[-1] // 2
    pair_axis = -1 if interleaved else -2
    pairs = P.reshape(wide, (*data.shape[:-1], *((half, 2) if interleaved else (2, half))))
    first, second = P.unstack(pairs, pair_axis)
    turned = P.stack([first * cos - second * sin, second * cos + first * sin], pair_axis)
    return P.cast(P.reshape(turned, data.shape), floating(data.dtype))


def rope(
    data: Any, positions: Any = None, *, base: float = 10000.0, frequencies: Any = None, interleaved: bool = False
) -> Any:
    """Rotary position embedding: pair `i` of the features of (..., length, features) turns by `position * f[i]`.

    `f[i]` is `base ** (-2 * i / features)`, or from the list `frequencies`. A pair is feature `i` of each half, or with
    `interleaved` two neighbours. `positions` broadcasts to (..., length), and by default counts from 0.
    """
    options = {"base": base, "frequencies": frequencies, "interleaved": interleaved}
    return _rope(data, positions, use_positions=positions is not None, **options)
