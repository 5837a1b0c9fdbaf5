"""Bounding boxes: overlap, suppression, matching, and offsets from anchors.

A box is 4 numbers on the last axis: two corners, or with the format "center" its centre and size.
"""

from __future__ import annotations

import math
from typing import Literal, TypeAlias

from autodiff import primitives as P
from autodiff.core.dtypes import floating
from autodiff.core.errors import ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import operator
from autodiff.operators.index_dtypes import as_indexes
from autodiff.operators.input_checks import require_shape
from autodiff.primitives import Value
from autodiff.primitives.matching import match_greedily, suppress_overlaps

__all__ = ["bipartite_matching", "box_decode", "box_encode", "box_iou", "box_nms", "box_non_maximum_suppression"]

Format: TypeAlias = Literal["corner", "center"]


def _halves(boxes: Value, given: Format, wanted: Format) -> list[Value]:
    """The two corners of boxes, or their centres and sizes."""
    first, second = P.split(boxes, 2, -1)
    if given == wanted:
        return [first, second]
    return [(first + second) / 2, second - first] if wanted == "center" else [first - second / 2, first + second / 2]


def _converted(boxes: Value, given: Format, wanted: Format) -> Value:
    return P.concatenate(_halves(boxes, given, wanted), -1)


def overlaps(boxes: Value, others: Value, format: Format = "corner") -> Value:
    """The intersection over union of boxes that broadcast against each other, in float32 or float64."""

    def area(low: Value, high: Value) -> Value:
        width, height = P.split(P.relu(high - low), 2, -1)
        return P.squeeze(width * height, -1)

    one, other = (_halves(P.widened(x), format, "corner") for x in (boxes, others))
    shared = area(P.maximum(one[0], other[0]), P.minimum(one[1], other[1]))
    return P.where(shared > 0, shared / (area(*one) + area(*other) - shared), 0)


def offsets_from(anchors: Value, boxes: Value) -> Value:
    """The shift, in anchor sizes, and the logarithm of the growth that turn anchors into boxes."""
    (origin, unit), (centre, size) = _halves(anchors, "corner", "center"), _halves(boxes, "corner", "center")
    return P.concatenate([(centre - origin) / unit, P.log(size / unit)], -1)


def moved(anchors: Value, offsets: Value, format: Format = "corner", most_growth: float = math.inf) -> Value:
    """The inverse of `offsets_from`."""
    (origin, unit), (shift, growth) = _halves(anchors, format, "center"), P.split(offsets, 2, -1)
    centre, half = origin + shift * unit, P.exp(P.minimum(growth, most_growth)) * unit / 2
    return P.concatenate([centre - half, centre + half], -1)


def rows_at(table: Value, index: Value, fill: float) -> Value:
    """For each sample, the rows of `table` at `index`, which is in range or negative; negative gives `fill`."""
    index = P.expand_dims(index, 2)
    if not table.shape[1]:
        return P.full((*index.shape[:2], table.shape[2]), fill, table.dtype)
    return P.where(index < 0, fill, P.gather(table, P.maximum(index, 0), 1))


@operator("_contrib_box_iou", LEGACY, heavy=True)
@P.rounded_once
def box_iou(lhs: Value, rhs: Value, format: Format = "corner") -> Value:
    """The intersection over union of each box in `lhs` with each in `rhs`. It passes no gradient."""
    if not lhs.shape[-1:] == rhs.shape[-1:] == (4,):
        raise ShapeError(f"the boxes have shapes {lhs.shape} and {rhs.shape}. Each last axis must hold 4 numbers.")
    spread = P.reshape(lhs, (*lhs.shape[:-1], *[1] * (rhs.ndim - 1), 4))
    return P.stop_gradient(P.cast(overlaps(spread, rhs, format), floating(lhs.dtype)))


@operator("_contrib_box_nms", LEGACY, aliases=("_contrib_box_non_maximum_suppression",))
def box_nms(
    data: Value,
    overlap_thresh: float = 0.5,
    valid_thresh: float = 0,
    topk: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = -1,
    background_id: int = -1,
    force_suppress: bool = False,
    in_format: Format = "corner",
    out_format: Format = "corner",
) -> Value:
    """Non-maximum suppression: the surviving rows of each `(boxes, fields)` table, best first, then rows of -1.

    Of the `topk` best rows that score above `valid_thresh` and are not background, one goes if a better
    survivor overlaps it by more than `overlap_thresh`. With an `id_index`, only rows of one class
    compete, unless `force_suppress`.
    """
    fields = data.shape[-1] if data.ndim > 1 else 0
    if not (0 <= coord_start <= fields - 4 and 0 <= score_index < fields and id_index < fields):
        raise ShapeError(
            f"data of shape {data.shape} has no rows with a box at {coord_start}, a score at {score_index} and an "
            f"id at {id_index}. Give it the shape (..., boxes, fields), and indexes within the fields."
        )
    table = P.reshape(P.as_float(data), (math.prod(data.shape[:-2]), *data.shape[-2:]))
    place = P.region(P.spans_of(table.shape, {2: slice(coord_start, coord_start + 4)}))
    scores, ids = (P.squeeze(P.slice_axis(table, 2, at, at + 1), 2) for at in (score_index, max(id_index, 0)))
    valid = (scores > valid_thresh) & P.not_equal(ids, background_id) if id_index >= 0 else scores > valid_thresh
    classes = P.zeros_like(ids) if force_suppress or id_index < 0 else ids
    corners = _converted(P.widened(place.of(table)), in_format, "corner")
    most = topk if topk > 0 else table.shape[1]
    kept = suppress_overlaps(corners, scores, classes, valid, threshold=overlap_thresh, most=most).parts()[0]
    if in_format != out_format:
        table = P.place(table, [(_converted(place.of(table), in_format, out_format), place)])
    return P.reshape(rows_at(table, kept, -1), data.shape)


box_non_maximum_suppression = box_nms


@operator("_contrib_bipartite_matching", LEGACY, outputs=2)
def bipartite_matching(data: Value, is_ascend: bool = False, *, threshold: float, topk: int = -1) -> list[Value]:
    """Pair rows with columns greedily: each row's column and each column's row, or -1.

    The highest scores above `threshold` go first, or with `is_ascend` the lowest below it, up to `topk` pairs.
    """
    if data.ndim < 2:
        raise ShapeError(f"data has shape {data.shape}. Give it the shape (..., rows, columns).")
    *batch, rows, columns = data.shape
    sign, tables = -1 if is_ascend else 1, P.reshape(P.widened(data), (math.prod(batch), rows, columns))
    found = match_greedily(tables * sign, threshold=threshold * sign, most=topk if topk > 0 else rows).parts()
    return [as_indexes(P.reshape(x, (*batch, x.shape[1])), max(rows, columns), floating(data.dtype)) for x in found]


@operator("_contrib_box_encode", LEGACY, outputs=2)
@P.rounded_once
def box_encode(samples: Value, matches: Value, anchors: Value, refs: Value, means: Value, stds: Value) -> list[Value]:
    """Training targets: the standardised offsets from each anchor to the box of `refs` that it `matches`, and a mask.

    Both are 0 unless the anchor's entry in `samples` is positive. It passes no gradient.
    """
    require_shape("anchors", anchors, "batch", "anchors", 4)
    require_shape("refs", refs, anchors.shape[0], "boxes", 4)
    require_shape("samples", samples, *anchors.shape[:2])
    require_shape("matches", matches, *anchors.shape[:2])
    require_shape("means", means, 4)
    require_shape("stds", stds, 4)
    positive = samples > 0.5
    index = P.as_index(P.where(positive, matches, 0), refs.shape[1], negative=False)
    mask = P.broadcast_to(P.expand_dims(positive, 2), anchors.shape)
    targets = P.where(mask, (offsets_from(anchors, rows_at(refs, index, 0)) - means) / stds, 0)
    return [P.stop_gradient(targets), P.cast(mask, targets.dtype)]


@operator("_contrib_box_decode", LEGACY)
@P.rounded_once
def box_decode(
    data: Value,
    anchors: Value,
    std0: float = 1,
    std1: float = 1,
    std2: float = 1,
    std3: float = 1,
    clip: float = -1,
    format: Format = "center",
) -> Value:
    """The corners of `anchors` moved by the offsets in `data`, each times its `std`. It passes no gradient.

    A positive `clip` limits the logarithm of the growth.
    """
    require_shape("data", data, "batch", "anchors", 4)
    require_shape("anchors", anchors, 1, *data.shape[1:])
    offsets = data * P.constant([std0, std1, std2, std3], floating(data.dtype))
    return P.stop_gradient(moved(anchors, offsets, format, clip if clip > 0 else math.inf))
