"""The primitives that move, reduce and multiply elements, in ONNX.

A size goes into an input of a call and never into an attribute, so that it can be computed when an axis is free.
"""

from __future__ import annotations

import itertools
import math
import string
from collections.abc import Sequence
from typing import Any

from autodiff import primitives as P
from autodiff.core.dtypes import BOOL, INT64, Shape, computed_in, is_float
from autodiff.core.formulas import is_free, same
from autodiff.onnx.calls import Rule, arithmetic, call, sizes, window_attributes
from autodiff.primitives import Spec, Value
from autodiff.primitives.sorting import sort

_BEFORE_THE_START = -(2**63)


def _slice(step: Value, x: Value, spans: Sequence[P.Span]) -> Value:
    cut = {axis: span for axis, span in enumerate(spans) if not same(span, P.whole(x.shape[axis]))}
    starts, steps = [span.start for span in cut.values()], [span.step for span in cut.values()]
    ends = [_end(span) for span in cut.values()]
    return call("Slice", step.spec, x, sizes(starts), sizes(ends), sizes(cut), sizes(steps)) if cut else x


def _end(span: P.Span) -> int:
    if span.step > 0:
        return span.stop
    return _BEFORE_THE_START if span.last + span.step < 0 else span.stop


def _reshape(step: Value, x: Value, shape: Shape) -> Value:
    if sum(map(is_free, shape)) == 1 and 0 not in shape:  # a runtime works out one size by itself
        shape = tuple(-1 if is_free(size) else size for size in shape)
    return call("Reshape", step.spec, x, sizes(shape))


def _windows(step: Value, x: Value, moves: Sequence[P.Window]) -> Value:
    lead = x.ndim - len(moves)
    for axis, move in reversed(list(enumerate(moves, lead))):
        starts = P.expand_dims(P.iota(step.shape[axis]) * move.stride, 1)
        x = P.take(x, starts + P.iota(move.size) * move.dilation, axis)
    return P.transpose(x, [*range(lead), *range(lead, x.ndim, 2), *range(lead + 1, x.ndim, 2)])


def _joining_axis(shape: Shape, all_spans: Sequence[Sequence[P.Span]]) -> int | None:
    """The axis along which these regions, in order, fill an array."""
    for axis in range(len(shape)):
        edges = list(itertools.accumulate((spans[axis].length for spans in all_spans), initial=0))
        wholes = P.spans_of(shape, {})
        pieces = [(*wholes[:axis], P.Span(a, b - a), *wholes[axis + 1 :]) for a, b in itertools.pairwise(edges)]
        if same(edges[-1], shape[axis]) and all(map(_is_same_region, pieces, all_spans)):
            return axis
    return None


def _is_same_region(first: Sequence[P.Span], second: Sequence[P.Span]) -> bool:
    return all(same(a, b) or (same(a.length, 0) and same(b.length, 0)) for a, b in zip(first, second, strict=True))


def _place(step: Value, base: Value, *parts: Value, regions: Sequence[P.Region], accumulate: bool) -> Value:
    if not accumulate and all(region.view is P.SLICE for region in regions):
        all_spans = [dict(region.params)["spans"] for region in regions]
        if (axis := _joining_axis(step.shape, all_spans)) is not None:
            return call("Concat", step.spec, *parts, axis=axis)
        spans, fill = all_spans[0], P.uniform_value(base)
        if len(parts) == 1 and parts[0].size and fill is not None and all(span.step == 1 for span in spans):
            after = [size - span.stop for size, span in zip(step.shape, spans, strict=True)]
            widths = sizes([span.start for span in spans] + after)
            return arithmetic("Pad", step.spec, parts[0], widths, P.constant(fill, step.dtype))
    flat, places = P.reshape(base, [-1]), P.reshape(P.iota(step.size), step.shape)
    for part, region in zip(parts, regions, strict=True):
        if part.size:
            flat = _scatter(flat, flat, P.reshape(region.of(places), [-1]), P.reshape(part, [-1]), 0, accumulate)
    return P.reshape(flat, step.shape)


def _gather(step: Value, x: Value, index: Value, axis: int) -> Value:
    if same(index.size, index.shape[axis]):
        return call("Gather", step.spec, x, P.reshape(index, [-1]), axis=axis)
    return call("GatherElements", step.spec, x, P.broadcast_to(index, step.shape), axis=axis)


def _scatter(step: Value, base: Value, index: Value, updates: Value, axis: int, accumulate: bool) -> Value:
    index, reduction = P.broadcast_to(index, updates.shape), "add" if accumulate else "none"
    return arithmetic("ScatterElements", step.spec, base, index, updates, axis=axis, reduction=reduction)


def _reduction(op: str) -> Rule:
    return lambda step, x, axes: arithmetic(op, step.spec, x, sizes(axes))


def _extreme(op: str) -> Rule:
    """A maximum or a minimum that keeps a NaN, which a runtime's own may skip."""

    def rule(step: Value, x: Value, axes: Sequence[int]) -> Value:
        found = arithmetic(op, step.spec, x, sizes(axes))
        if not is_float(x.dtype):
            return found
        has_nan = arithmetic("ReduceMax", Spec(step.shape, BOOL), P.isnan(x), sizes(axes))
        return P.where(has_nan, math.nan, found)

    return rule


def _contract(step: Value, a: Value, b: Value, labels: P.Labels) -> Value:
    left, right, out = labels
    batch, inner = [x for x in out if x in left and x in right], [x for x in left if x not in out]
    rows, columns = [x for x in out if x not in right], [x for x in out if x not in left]
    if not (len(inner) == len(columns) == 1 and (len(rows) == 1 or not batch)):
        equation = "{},{}->{}".format(*["".join(string.ascii_letters[x] for x in group) for group in labels])
        return arithmetic("Einsum", step.spec, a, b, equation=equation)
    order = batch + rows + columns
    a, b = (
        P.transpose(a, map(left.index, batch + rows + inner)),
        P.transpose(b, map(right.index, batch + inner + columns)),
    )
    product = arithmetic("MatMul", Spec(tuple(step.shape[out.index(x)] for x in order), step.dtype), a, b)
    return P.transpose(product, map(order.index, out))


def _convolve_data(step: Value, y: Value, weight: Value, moves: Sequence[P.Window], groups: int, space: Shape) -> Value:
    missed = [(m.before + size + m.after - m.reach) % m.stride for m, size in zip(moves, space, strict=True)]
    return call("ConvTranspose", step.spec, y, weight, group=groups, output_padding=missed, **window_attributes(moves))


def _sorted(x: Value, axis: int, descending: bool, count: int) -> list[Value]:
    """The first elements of a stable sort, and their positions."""
    x = P.cast(x, computed_in(x.dtype) if is_float(x.dtype) else INT64)
    shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
    specs = [Spec(shape, x.dtype), Spec(shape, INT64)]
    return call("TopK", specs, x, sizes([count]), axis=axis, largest=int(descending)).parts()


def _search_sorted(step: Value, edges: Value, x: Value, side: str) -> Value:
    column = P.expand_dims(x, -1)
    return P.reduce_sum(~(column <= edges) if side == "left" else ~(column < edges), -1)


def _direct(op: str) -> Rule:
    def rule(step: Value, x: Value, **attributes: Any) -> Value:
        return arithmetic(op, step.spec, x, **attributes)

    return rule


RULES: dict[str, Rule] = {
    "argmax": _direct("ArgMax"),
    "argmin": _direct("ArgMin"),
    "argsort": lambda step, x, dtype, **how: P.cast(_sorted(x, **how)[1], dtype),
    "broadcast": lambda step, x, shape: call("Expand", step.spec, x, sizes(shape)),
    "contract": _contract,
    "convolve": lambda step, x, w, moves, groups: call(
        "Conv", step.spec, x, w, group=groups, **window_attributes(moves)
    ),
    "convolve_data": _convolve_data,
    "cumsum": lambda step, x, axis: arithmetic("CumSum", step.spec, x, P.constant(axis, INT64)),
    "determinant": _direct("Det"),
    "gather": _gather,
    "iota": lambda step, size: call("Range", step.spec, *[P.constant(number, INT64) for number in (0, size, 1)]),
    "max": _extreme("ReduceMax"),
    "min": _extreme("ReduceMin"),
    "place": _place,
    "product": _reduction("ReduceProd"),
    "reshape": _reshape,
    "scatter": _scatter,
    "search_sorted": _search_sorted,
    "slice": _slice,
    "sort": lambda step, x, axis, descending: P.cast(_sorted(x, axis, descending, x.shape[axis])[0], x.dtype),
    "sum": _reduction("ReduceSum"),
    "top_members": lambda step, x, **how: sort(_sorted(x, x.ndim - 1, **how)[1], -1),
    "transpose": lambda step, x, axes: call("Transpose", step.spec, x, perm=list(axes)),
    "windows": _windows,
}
