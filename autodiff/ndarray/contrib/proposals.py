"""The region proposals of Faster R-CNN. Boxes here count whole pixels, so a side is `right - left + 1`."""

from __future__ import annotations

import numpy as np

from autodiff import primitives as P
from autodiff.core.dtypes import BOOL, Data, floating
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Floats
from autodiff.engine.operator import Operator, operator
from autodiff.operators.input_checks import require_shape
from autodiff.primitives import Value
from autodiff.primitives.matching import suppress_overlaps

__all__ = ["MultiProposal", "Proposal"]


def _anchors(height: int, width: int, stride: int, scales: tuple[float, ...], ratios: tuple[float, ...]) -> Data:
    """The corners of each position's anchors, whose sides are whole numbers before they are scaled."""
    widths = np.floor(np.sqrt(np.floor(stride * stride / np.array(ratios))) + 0.5)
    sides = np.stack([widths, np.floor(widths * ratios + 0.5)], -1)
    reach = ((sides[:, None] * np.array(scales)[:, None] - 1) / 2).reshape(-1, 2)
    centres = np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1)[:, :, None] * stride + (stride - 1) / 2
    return np.concatenate([centres - reach, centres + reach], -1)


def _corners(anchors: Value, deltas: Value, are_offsets: bool) -> list[Value]:
    if are_offsets:
        return P.split(anchors + deltas, 2, -1)
    (low, high), (shift, growth) = P.split(anchors, 2, -1), P.split(deltas, 2, -1)
    sides = high - low + 1
    centre, reach = shift * sides + (low + high) / 2, (P.exp(growth) * sides - 1) / 2
    return [centre - reach, centre + reach]


@operator("_contrib_MultiProposal", LEGACY, outputs=lambda output_score, **_: 1 + output_score)
def MultiProposal(
    cls_prob: Value,
    bbox_pred: Value,
    im_info: Value,
    rpn_pre_nms_top_n: int = 6000,
    rpn_post_nms_top_n: int = 300,
    threshold: float = 0.7,
    rpn_min_size: int = 16,
    scales: Floats = (4, 8, 16, 32),
    ratios: Floats = (0.5, 1, 2),
    feature_stride: int = 16,
    output_score: bool = False,
    iou_loss: bool = False,
) -> Value | list[Value]:
    """Each image's `rpn_post_nms_top_n` best regions, as rows for `ROIPooling`; too few are repeated.

    Each position has an anchor for each ratio and scale. `cls_prob` has their background scores, then their object
    scores. `bbox_pred` moves and grows each, or with `iou_loss` moves its corners. `im_info` has each image's height,
    width and scale. Boxes that start outside the image or are smaller than `rpn_min_size` score -1. Of the
    `rpn_pre_nms_top_n` best, those that overlap a better one by more than `threshold` go. There is no gradient.
    """
    if min(*scales, *ratios, feature_stride, rpn_post_nms_top_n) <= 0 or not (scales and ratios):
        raise ArgumentError(
            f"scales {scales}, ratios {ratios}, feature_stride {feature_stride} and "
            f"rpn_post_nms_top_n {rpn_post_nms_top_n} must be positive."
        )
    count = len(scales) * len(ratios)
    require_shape("cls_prob", cls_prob, "batch", 2 * count, "height", "width")
    batch, _, height, width = cls_prob.shape
    require_shape("bbox_pred", bbox_pred, batch, 4 * count, height, width)
    require_shape("im_info", im_info, batch, 3)
    if not height * width:
        raise ShapeError(f"cls_prob has shape {cls_prob.shape}, so there is no anchor. Give at least one position.")

    deltas = P.transpose(P.reshape(P.widened(bbox_pred), (batch, count, 4, height, width)), (0, 3, 4, 1, 2))
    anchors = P.constant(_anchors(height, width, feature_stride, scales, ratios), deltas.dtype)
    bottom, right, scale = P.split(P.reshape(P.cast(im_info, deltas.dtype), (batch, 1, 1, 1, 3)), 3, -1)
    last = P.concatenate([right, bottom], -1) - 1
    low, high = (P.maximum(P.minimum(corner, last), 0) for corner in _corners(anchors, deltas, iou_loss))
    small = P.reduce_any(high - low + 1 < rpn_min_size * scale, -1, keepdims=True)
    margin = P.where(small, rpn_min_size * scale / 2, 0)
    boxes = P.reshape(P.concatenate([low - margin, high + margin], -1), (batch, count * height * width, 4))

    rows, columns = (P.positions(deltas.shape, axis) for axis in (1, 2))
    outside = (rows >= P.trunc(bottom / feature_stride)) | (columns >= P.trunc(right / feature_stride))
    objects = P.expand_dims(P.moveaxis(P.slice_axis(P.widened(cls_prob), 1, count, None), 1, -1), -1)
    scores = P.reshape(P.where(small | outside, -1, objects), boxes.shape[:2])

    kept = suppress_overlaps(
        boxes + P.constant(np.array([0, 0, 1, 1]), boxes.dtype),
        scores,
        P.zeros_like(scores),
        P.full(scores.shape, True, BOOL),
        threshold=threshold,
        most=rpn_pre_nms_top_n if rpn_pre_nms_top_n > 0 else scores.shape[1],
        enough=rpn_post_nms_top_n,
    ).parts()[0]
    chosen = P.gather(kept, P.iota(rpn_post_nms_top_n) % P.reduce_sum(kept >= 0, 1, keepdims=True), 1)
    image = P.broadcast_to(P.cast(P.positions(boxes.shape, 0), boxes.dtype), (*chosen.shape, 1))
    regions = P.concatenate([image, P.gather(boxes, P.expand_dims(chosen, -1), 1)], -1)
    results = [P.reshape(regions, (chosen.size, 5)), P.reshape(P.gather(scores, chosen, 1), (chosen.size, 1))]
    results = [P.stop_gradient(P.cast(result, floating(cls_prob.dtype))) for result in results]
    return results if output_score else results[0]


# MXNet's takes only a batch of one image.
Proposal = Operator("_contrib_Proposal", LEGACY, MultiProposal.body, "nd.contrib.Proposal", MultiProposal.traits)
