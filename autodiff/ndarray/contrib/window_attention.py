"""Attention within a sliding window, as in Longformer.

A step attends to `w` steps before it, to itself, and if `symmetric` to `w` after it. Each head spaces them by its
`dilation`. Scores are `(batch, steps, heads, window)`, and the other arrays `(batch, steps, heads, width)`.
"""

from __future__ import annotations

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT32, INT64, Shape, floating
from autodiff.core.errors import ArgumentError
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import operator
from autodiff.operators.input_checks import require_shape
from autodiff.primitives import Value

__all__ = ["sldwin_atten_context", "sldwin_atten_mask_like", "sldwin_atten_score"]


def _attended(shape: Shape, dilation: Value, w: int, symmetric: bool) -> Value:
    """The step that each score is for, as `(steps, heads, window)`. It may lie outside the sequence."""
    if w < 0:
        raise ArgumentError(f"w must be 0 or more, got {w}.")
    require_shape("dilation", dilation, shape[2])
    offsets = P.expand_dims(P.cast(dilation, INT64), 1) * (P.iota(w + 1 + w * symmetric) - w)
    return P.along(P.iota(shape[1]), 0, 3) + offsets


def _shifted(x: Value, attended: Value) -> Value:
    """`x` at the `(steps, heads)` steps, with zeros outside the sequence."""
    batch, steps, heads, width = x.shape
    rows = P.clip(attended, 0, max(steps - 1, 0)) * heads + P.iota(heads)
    inside = P.expand_dims((attended >= 0) & (attended < steps), -1)
    return P.where(inside, P.take(P.reshape(x, (batch, steps * heads, width)), rows, 1), 0)


# The two products loop over the window, since all of its shifts at once would take `width` times the scores' memory.
@operator("_contrib_sldwin_atten_score", LEGACY, heavy=True)
def sldwin_atten_score(query: Value, key: Value, dilation: Value, w: int, symmetric: bool) -> Value:
    """Each query's products with the keys in its window: `w` before, its own, and if `symmetric` `w` after.

    `query` and `key` are `(batch, steps, heads, width)`. Each head's `dilation` spaces the window. Places outside
    the sequence score 0.
    """
    require_shape("query", query, "batch", "steps", "heads", "width")
    require_shape("key", key, *query.shape)
    window = P.moveaxis(_attended(query.shape, dilation, w, symmetric), -1, 0)
    queries, keys = P.widened(query), P.widened(key)
    _, (scores,) = P.scan(lambda _, at: ([], [P.reduce_sum(queries * _shifted(keys, at[0]), -1)]), [], [window])
    return P.cast(P.moveaxis(scores, 0, -1), floating(P.common_dtype(query, key)))


@operator("_contrib_sldwin_atten_context", LEGACY, heavy=True)
def sldwin_atten_context(score: Value, value: Value, dilation: Value, w: int, symmetric: bool) -> Value:
    """The values in each window, mixed by `score`, which is laid out as `sldwin_atten_score` gives it."""
    require_shape("value", value, "batch", "steps", "heads", "width")
    attended = _attended(value.shape, dilation, w, symmetric)
    require_shape("score", score, value.shape[0], *attended.shape)
    dtype = floating(P.common_dtype(score, value))
    scores, values = (P.widened(P.cast(x, dtype)) for x in (score, value))
    (mixed,), _ = P.scan(
        lambda total, at: ([total[0] + P.expand_dims(at[0], -1) * _shifted(values, at[1])], []),
        [P.zeros_like(values)],
        [P.moveaxis(x, -1, 0) for x in (scores, attended)],
    )
    return P.cast(mixed, dtype)


@operator("_contrib_sldwin_atten_mask_like", LEGACY)
def sldwin_atten_mask_like(score: Value, dilation: Value, valid_length: Value, w: int, symmetric: bool) -> Value:
    """A float32 1 for each score whose query and key both lie within their sample's `valid_length`, and else 0."""
    require_shape("score", score, "batch", "steps", "heads", "window")
    attended = _attended(score.shape, dilation, w, symmetric)
    require_shape("score", score, score.shape[0], *attended.shape)
    require_shape("valid_length", valid_length, score.shape[0])
    length = P.along(P.minimum(P.cast(valid_length, INT64), score.shape[1]), 0, 4)
    return P.cast((attended >= 0) & (attended < length) & (P.positions(score.shape, 1) < length), FLOAT32)
