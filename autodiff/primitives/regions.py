"""Host steps that pool regions of images. A region is `(image, left, top, right, bottom)`; a negative image is none."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.dtypes import INT64, Data, Shape
from autodiff.core.errors import OutOfRangeError
from autodiff.primitives.host_steps import host
from autodiff.primitives.value import Primitive, Spec, Value

_FARTHEST = 2**20  # pixels from the origin, which bounds the samples of one region


def _regions(rois: Data, images: int, scale: float) -> Iterator[tuple[int, int, Data]]:
    """Each real region's row, its image, and its start and stop on each axis, in pixels."""
    for row, roi in enumerate(rois.astype(np.result_type(rois, "float32"))):
        if roi[0] < 0:
            continue
        if not (roi[0] < images and np.abs(roi[1:] * scale).max() <= _FARTHEST):
            raise OutOfRangeError(
                f"region {row} is {roi.tolist()}. It needs an image index below {images}, then 4 corners within 2**20."
            )
        yield row, int(roi[0]), (roi[1:] * scale).reshape(2, 2).T[::-1]


def _bins(start: float, stop: float, count: int, size: int) -> list[slice]:
    first, last = (int(math.copysign(math.floor(abs(edge) + 0.5), edge)) for edge in (start, stop))
    length = max(last - first + 1, 1)
    edges = [(first + at * length // count, first - (-(at + 1) * length // count)) for at in range(count)]
    return [slice(min(max(low, 0), size), min(max(high, 0), size)) for low, high in edges]


def _locate_maxima(images: Data, rois: Data, pooled: Shape, scale: float) -> Data:
    batch, channels, height, width = images.shape
    found = np.full((len(rois), channels, *pooled), -1, INT64)
    for row, image, (rows, columns) in _regions(rois, batch, scale):
        planes = (image * channels + np.arange(channels)) * height
        bins = _bins(rows[0], rows[1], pooled[0], height), _bins(columns[0], columns[1], pooled[1], width)
        for (i, down), (j, across) in itertools.product(*map(enumerate, bins)):
            patch = images[image, :, down, across]
            if patch.size:
                y, x = np.divmod(patch.reshape(channels, -1).argmax(1), patch.shape[2])
                found[row, :, i, j] = (planes + down.start + y) * width + across.start + x
    return found


# For each bin of each region, where its maximum lies in the flattened images, or -1 if it is empty.
locate_maxima = host(
    "locate_region_maxima",
    _locate_maxima,
    lambda images, rois, pooled, scale: Spec((rois.shape[0], images.shape[1], *pooled), INT64),
)


class Sampling(NamedTuple):
    """How regions are averaged into bins."""

    pooled: Shape
    scale: float
    samples: int  # along each side of a bin; if not positive, one for each pixel
    centred: bool  # whether pixel centres lie at halves, and regions may be smaller than a pixel


def _interpolation(start: float, stop: float, count: int, size: int, how: Sampling) -> tuple[slice, Data]:
    """The pixels that one side of a region reads, and their weights in each bin."""
    start, length = (start - 0.5, stop - start) if how.centred else (start, max(stop - start, 1))
    samples = how.samples if how.samples > 0 else max(math.ceil(length / count), 1)
    points = start + (np.arange(count * samples) + 0.5) * (length / count / samples)
    bins = np.flatnonzero((points >= -1) & (points <= size) & (size > 0))
    points = np.clip(points[bins], 0, size - 1)
    low = points.astype(INT64)
    span = slice(low.min(initial=size), min(low.max(initial=-2) + 2, size))
    shares = np.maximum(1 - np.abs(points[:, None] - np.arange(size)[span]), 0)
    weights = np.zeros((count, shares.shape[1]))
    np.add.at(weights, bins // samples, shares / samples)
    return span, weights


def _averages(shape: Shape, rois: Data, how: Sampling, dtype: Any) -> Iterator[tuple[int, Any, Data, Data]]:
    """For each region, its row, the key of the pixels that it reads, and their weights down and across."""
    for row, image, sides in _regions(rois, shape[0], how.scale):
        (down, left), (across, right) = (
            _interpolation(float(side[0]), float(side[1]), count, size, how)
            for side, count, size in zip(sides, how.pooled, shape[2:], strict=True)
        )
        yield row, (image, slice(None), down, across), left.astype(dtype), right.astype(dtype)


def _average(images: Data, rois: Data, how: Sampling) -> Data:
    bins = np.zeros((len(rois), images.shape[1], *how.pooled), images.dtype)
    for row, key, down, across in _averages(images.shape, rois, how, images.dtype):
        bins[row] = down @ images[key] @ across.T
    return bins


def _spread(bins: Data, rois: Data, how: Sampling, shape: Shape) -> Data:
    images = np.zeros(shape, bins.dtype)
    for row, key, down, across in _averages(shape, rois, how, bins.dtype):
        images[key] += down.T @ bins[row] @ across
    return images


def _average_vjp(grad: Value, out: Value, images: Value, rois: Value, how: Sampling) -> list[Value | None]:
    return [_SPREAD(grad, rois, how=how, shape=images.shape), None]


# The mean of bilinear samples in each bin of each region. It is linear in the images, and `_SPREAD` is its transpose.
average_regions: Primitive = host(
    "average_regions",
    _average,
    lambda images, rois, how: Spec((rois.shape[0], images.shape[1], *how.pooled), images.dtype),
    _average_vjp,
)
_SPREAD: Primitive = host(
    "spread_regions",
    _spread,
    lambda bins, rois, how, shape: Spec(shape, bins.dtype),
    lambda grad, out, bins, rois, how, shape: [average_regions(grad, rois, how=how), None],
)
