"""Boxes in NumPy: a row for each, of left, top, right and bottom in pixels, and then anything else.

A size is (width, height), and a crop is (x, y, width, height). No function changes its arguments.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.core.errors import ShapeError
from autodiff.image.geometry import new_generator

__all__ = [
    "bbox_clip_xyxy", "bbox_crop", "bbox_flip", "bbox_iou", "bbox_random_crop_with_constraints", "bbox_resize",
    "bbox_translate", "bbox_xywh_to_xyxy", "bbox_xyxy_to_xywh",
]  # fmt: skip

_SSD_OVERLAPS = ((0.1, None), (0.3, None), (0.5, None), (0.7, None), (0.9, None), (None, 1))


def _copied(bbox: Any) -> Data:
    boxes = np.array(bbox)
    if boxes.ndim != 2 or boxes.shape[1] < 4:
        raise ShapeError(f"the boxes have shape {boxes.shape}. Give each a row that starts with its 4 edges.")
    return boxes


def bbox_translate(bbox: Any, x_offset: float = 0, y_offset: float = 0) -> Data:
    """The boxes, moved."""
    boxes = _copied(bbox)
    boxes[:, :4] = boxes[:, :4] + (x_offset, y_offset) * 2
    return boxes


def bbox_resize(bbox: Any, in_size: Sequence[float], out_size: Sequence[float]) -> Data:
    """The boxes of an image that is resized."""
    boxes = _copied(bbox)
    boxes = boxes.astype(np.result_type(boxes, np.float32))
    boxes[:, :4] *= np.tile(np.divide(out_size, in_size), 2)
    return boxes


def bbox_flip(bbox: Any, size: Sequence[float], flip_x: bool = False, flip_y: bool = False) -> Data:
    """The boxes of an image that is mirrored."""
    boxes = _copied(bbox)
    for axis in [0] * flip_x + [1] * flip_y:
        boxes[:, [axis, axis + 2]] = size[axis] - boxes[:, [axis + 2, axis]]
    return boxes


def bbox_crop(bbox: Any, crop_box: Sequence[Any] | None = None, allow_outside_center: bool = True) -> Data:
    """What is left of the boxes in a crop, in which None stands for no limit."""
    boxes = _copied(bbox)
    if crop_box is None:
        return boxes
    x, y, width, height = crop_box
    low = np.array([x or 0, y or 0])
    high = low + np.array([math.inf if side is None else side for side in (width, height)])
    centres = (boxes[:, :2] + boxes[:, 2:4]) / 2
    is_kept = allow_outside_center | ((low <= centres) & (centres < high)).all(1)
    boxes[:, :4] = boxes[:, :4].clip(np.tile(low, 2), np.tile(high, 2)) - np.tile(low, 2)
    return boxes[is_kept & (boxes[:, :2] < boxes[:, 2:4]).all(1)]


def bbox_iou(bbox_a: Any, bbox_b: Any, offset: float = 0) -> Data:
    """The intersection over the union of each pair. `offset` is added to each side, so 1 counts the last pixel."""
    first, second = _copied(bbox_a)[:, None, :4], _copied(bbox_b)[:, :4]
    low, high = np.maximum(first[..., :2], second[:, :2]), np.minimum(first[..., 2:], second[:, 2:])
    shared = np.where((low < high).all(-1), (high - low + offset).prod(-1), 0)
    areas = [(boxes[..., 2:] - boxes[..., :2] + offset).prod(-1) for boxes in (first, second)]
    return shared / np.where(shared > 0, areas[0] + areas[1] - shared, 1)


def _with_far_corner(given: Any, compute: Any) -> Any:
    """A box as a tuple, or rows of them as an array, whose last two numbers are `compute(near, far)`."""
    is_one = isinstance(given, tuple | list)
    boxes = _copied([given] if is_one else given)
    boxes[:, 2:4] = compute(boxes[:, :2], boxes[:, 2:4])
    return tuple(boxes[0].tolist()) if is_one else boxes


def bbox_xywh_to_xyxy(xywh: Any) -> Any:
    """From a corner and a size to the first and the last pixel; for one box as a tuple, or for rows of them."""
    return _with_far_corner(xywh, lambda corner, size: corner + np.maximum(size - 1, 0))


def bbox_xyxy_to_xywh(xyxy: Any) -> Any:
    """The inverse of `bbox_xywh_to_xyxy`."""
    return _with_far_corner(xyxy, lambda first, last: last - first + 1)


def bbox_clip_xyxy(xyxy: Any, width: float, height: float) -> Any:
    """One box as a tuple, or rows of them, within an image's pixels."""
    is_one = isinstance(xyxy, tuple | list)
    boxes = _copied([xyxy] if is_one else xyxy)
    boxes[:, :4] = boxes[:, :4].clip(0, (width - 1, height - 1) * 2)
    return tuple(boxes[0].tolist()) if is_one else boxes


def bbox_random_crop_with_constraints(
    bbox: Any,
    size: Sequence[int],
    min_scale: float = 0.3,
    max_scale: float = 1,
    max_aspect_ratio: float = 2,
    constraints: Sequence[tuple[float | None, float | None]] | None = None,
    max_trial: int = 50,
) -> tuple[Data, tuple[int, int, int, int]]:
    """SSD's random crop: the boxes whose centres are in it, and the crop.

    The candidates are the whole image, and a crop for each pair of `constraints`, which bound its IoU with every box.
    """
    boxes, generator = _copied(bbox), new_generator()
    candidates = [(0, 0, size[0], size[1])]
    for least, most in _SSD_OVERLAPS if constraints is None else constraints:
        for _ in range(max_trial):
            scale = generator.uniform(min_scale, max_scale)
            widest = min(max_aspect_ratio, scale**-2)
            stretch = math.sqrt(generator.uniform(1 / widest, widest))
            width, height = max(int(size[0] * scale * stretch), 1), max(int(size[1] * scale / stretch), 1)
            x, y = generator.randint(0, size[0] - width), generator.randint(0, size[1] - height)
            overlaps = bbox_iou(boxes, [[x, y, x + width, y + height]])
            if (overlaps >= (least or 0)).all() and (most is None or (overlaps <= most).all()):
                candidates.append((x, y, width, height))
                break
    generator.shuffle(candidates)
    for crop in candidates:
        kept = bbox_crop(boxes, crop, allow_outside_center=False)
        if len(kept) or not len(boxes):
            return kept, crop
    return boxes, (0, 0, size[0], size[1])
