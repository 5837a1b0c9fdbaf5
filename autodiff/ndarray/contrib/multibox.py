"""The anchors, training targets and detections of single-shot detectors. None passes a gradient."""

from __future__ import annotations

import math

import numpy as np

from autodiff import primitives as P
from autodiff.core.dtypes import DType, floating
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Floats
from autodiff.engine.operator import operator
from autodiff.ndarray.contrib.boxes import moved, offsets_from, overlaps, rows_at
from autodiff.operators.input_checks import require_shape
from autodiff.operators.windows import require_images
from autodiff.primitives import Value
from autodiff.primitives.matching import IGNORED, Mining, assign_anchors, suppress_overlaps

__all__ = ["MultiBoxDetection", "MultiBoxPrior", "MultiBoxTarget"]


def _scales(variances: Floats, dtype: DType) -> Value:
    if len(variances) != 4:
        raise ArgumentError(f"variances must hold 4 numbers, one for each offset, got {variances}.")
    return P.constant(variances, floating(dtype))


@operator("_contrib_MultiBoxPrior", LEGACY)
def MultiBoxPrior(
    data: Value,
    sizes: Floats = (1,),
    ratios: Floats = (1,),
    clip: bool = False,
    steps: Floats = (-1, -1),
    offsets: Floats = (0.5, 0.5),
) -> Value:
    """Anchors around each pixel of `data`, as corners from 0 to 1: `(1, anchors, 4)`.

    Each pixel gets every size at the first ratio, then the first size at every other ratio.
    `steps` and `offsets` place the centres, y first; by default they are the pixels' own.
    """
    require_images(data.shape, 2)
    if not sizes or min(ratios, default=0) <= 0 or not len(steps) == len(offsets) == 2:
        raise ArgumentError(
            f"needs some sizes, some positive ratios, 2 steps and 2 offsets, got {sizes}, {ratios}, {steps}, {offsets}."
        )
    height, width = data.shape[2:]
    if not height * width:
        raise ShapeError(f"data of shape {data.shape} has no pixels to put anchors on.")
    kinds = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]
    halves = (
        np.array([(size * math.sqrt(ratio) * height / width, size / math.sqrt(ratio)) for size, ratio in kinds]) / 2
    )
    y, x = (
        P.along(P.constant((np.arange(length) + offset) * (step if step > 0 else 1 / length)), axis, 4)
        for axis, (length, offset, step) in enumerate(zip((height, width), offsets, steps, strict=True))
    )
    corners = P.where(P.iota(4) % 2 < 1, x, y) + P.constant(np.hstack([-halves, halves]))
    return P.cast(P.reshape(P.clip(corners, 0, 1) if clip else corners, (1, -1, 4)), floating(data.dtype))


@operator("_contrib_MultiBoxTarget", LEGACY, outputs=3)
@P.rounded_once
def MultiBoxTarget(
    anchor: Value,
    label: Value,
    cls_pred: Value,
    overlap_threshold: float = 0.5,
    ignore_label: float = -1,
    negative_mining_ratio: float = -1,
    negative_mining_thresh: float = 0.5,
    minimum_negative_samples: int = 0,
    variances: Floats = (0.1, 0.1, 0.2, 0.2),
) -> list[Value]:
    """Each anchor's offsets to its object, their mask, and its class plus 1, or 0 for background.

    `label` has a class and corners for each object, and class -1 for padding. Each object takes its
    best free anchor, and so does any that overlaps by more than `overlap_threshold`. With a positive
    `negative_mining_ratio`, only the background that `cls_pred` finds hardest counts, and other
    anchors get `ignore_label`, as do all those of an image without objects.
    """
    require_shape("anchor", anchor, 1, "anchors", 4)
    require_shape("cls_pred", cls_pred, "batch", "classes", anchor.shape[1])
    batch, _, count = cls_pred.shape
    if label.ndim != 3 or label.shape[0] != batch or label.shape[2] < 5:
        raise ShapeError(f"label has shape {label.shape}. Give it the shape ({batch}, objects, 5).")
    objects = P.slice_axis(P.cast(label, floating(anchor.dtype)), 2, 0, 5)
    real = P.swapaxes(P.slice_axis(objects, 2, 0, 1), 1, 2) >= 0
    shares = overlaps(P.expand_dims(anchor, 2), P.expand_dims(P.slice_axis(objects, 2, 1, 5), 1))
    background = P.reshape(P.slice_axis(P.softmax(cls_pred, 1), 1, 0, 1), (batch, count))
    mining = Mining(negative_mining_ratio, negative_mining_thresh, minimum_negative_samples)
    assigned = assign_anchors(P.where(real, shares, -1), background, threshold=overlap_threshold, mining=mining)

    chosen = rows_at(objects, assigned, -1)
    mask = P.broadcast_to(P.expand_dims(assigned >= 0, 2), (batch, count, 4))
    offsets = P.where(mask, offsets_from(anchor, P.slice_axis(chosen, 2, 1, 5)) / _scales(variances, anchor.dtype), 0)
    ignored = P.equal(assigned, IGNORED) | ~P.reduce_any(real, 2)
    classes = P.where(ignored, ignore_label, P.squeeze(P.slice_axis(chosen, 2, 0, 1), 2) + 1)
    flat = [P.reshape(P.cast(x, classes.dtype), (batch, 4 * count)) for x in (offsets, mask)]
    return list(map(P.stop_gradient, [*flat, classes]))


@operator("_contrib_MultiBoxDetection", LEGACY)
@P.rounded_once
def MultiBoxDetection(
    cls_prob: Value,
    loc_pred: Value,
    anchor: Value,
    clip: bool = True,
    threshold: float = 0.01,
    background_id: int = 0,
    nms_threshold: float = 0.5,
    force_suppress: bool = False,
    variances: Floats = (0.1, 0.1, 0.2, 0.2),
    nms_topk: int = -1,
) -> Value:
    """Detections, best first: `(batch, anchors, 6)` rows of class, score and corners.

    Classes are counted without the background. A row that a better one suppresses has class -1.
    Anchors that score below `threshold`, or are not among the `nms_topk` best, become rows of -1.
    """
    require_shape("anchor", anchor, 1, "anchors", 4)
    require_shape("cls_prob", cls_prob, "batch", "classes", anchor.shape[1])
    batch, classes, count = cls_prob.shape
    require_shape("loc_pred", loc_pred, batch, 4 * count)
    if not 0 <= background_id < classes or classes < 2:
        raise ArgumentError(f"background_id {background_id} must be one of 2 or more classes; cls_prob has {classes}.")
    sides = [P.slice_axis(cls_prob, 1, 0, background_id), P.slice_axis(cls_prob, 1, background_id + 1, None)]
    foreground = P.as_float(P.concatenate(sides, 1))
    scores, ids = P.reduce_max(foreground, 1), P.cast(P.argmax(foreground, 1), foreground.dtype)
    boxes = moved(anchor, P.reshape(loc_pred, (batch, count, 4)) * _scales(variances, loc_pred.dtype))
    boxes = P.clip(boxes, 0, 1) if clip else boxes
    _, ranked, survives = suppress_overlaps(
        boxes,
        scores,
        P.zeros_like(ids) if force_suppress else ids,
        scores >= threshold,
        threshold=nms_threshold if nms_threshold > 0 else math.inf,
        most=nms_topk if nms_topk > 0 else count,
    ).parts()
    rows = rows_at(P.concatenate([P.expand_dims(ids, 2), P.expand_dims(scores, 2), boxes], 2), ranked, -1)
    return P.stop_gradient(P.where(P.expand_dims(survives, 2) | (P.iota(6) > 0), rows, -1))
