"""Host steps that pool regions of images. A region is `(image, left, top, right, bottom)`; a negative image is none."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from autodiff.core.dtypes import INT64, Data, Shape
from autodiff.core.errors import ArgumentError, OutOfRangeError
from autodiff.ir.value import Primitive, Spec, Value
from autodiff.primitives.host_steps import host

_FARTHEST = 2**20  # pixels from the origin, which bounds the samples of one region
_MOST_TURNED_SAMPLES = 2**22  # in one region


def _regions(rois: Data, images: int, scale: float) -> Iterator[tuple[int, int, Data]]:
    """Each real region's row, its image, and its first four numbers in pixels, as a pair for each axis."""
    for row, roi in enumerate(rois.astype(np.result_type(rois, "float32"))):
        if roi[0] < 0:
            continue
        if not (roi[0] < images and np.abs(roi[1:5] * scale).max() <= _FARTHEST and np.isfinite(roi).all()):
            raise OutOfRangeError(
                f"region {row} is {roi.tolist()}. It needs an image index below {images}, then 4 corners within 2**20."
            )
        yield row, int(roi[0]), (roi[1:5] * scale).reshape(2, 2).T[::-1]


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
    # "centred": pixel centres lie at halves, and regions may be smaller than a pixel. "whole": no samples, but every
    # pixel that a bin touches. "turned": a region is `(image, x, y, width, height, degrees)`.
    kind: Literal["plain", "centred", "whole", "turned"]


def _interpolation(start: float, stop: float, count: int, size: int, how: Sampling) -> tuple[slice, Data]:
    """The pixels that one side of a region reads, and their weights in each bin."""
    start, length = (start - 0.5, stop - start) if how.kind == "centred" else (start, max(stop - start, 1))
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


def _coverage(start: Any, stop: Any, count: int, size: int) -> tuple[slice, Data]:
    """As `_interpolation`, for whole pixels. Edges round in the regions' own dtype, as trained networks expect."""
    edges = np.arange(count + 1, dtype=start.dtype) * (np.maximum(stop - start, 0.1) / count) + start
    low, high = (np.clip(x, 0, size).astype(INT64)[:, None] for x in (np.floor(edges[:-1]), np.ceil(edges[1:])))
    span = slice(low[0, 0], high[-1, 0])
    inside = (np.arange(size)[span] >= low) & (np.arange(size)[span] < high)
    return span, inside / np.maximum(high - low, 1)


def _turned(sides: Data, degrees: float, space: Shape, how: Sampling) -> tuple[tuple[Data, Data], Data]:
    """The pixels that a turned region reads, as one column, and their weights in each bin."""
    centre, lengths = sides[:, 0], np.maximum(sides[:, 1], 1)
    samples = [how.samples if how.samples > 0 else math.ceil(x / n) for x, n in zip(lengths, how.pooled, strict=True)]
    grid = [each * count for each, count in zip(samples, how.pooled, strict=True)]
    if math.prod(grid) > _MOST_TURNED_SAMPLES:
        raise ArgumentError(f"a region needs {grid[0]} by {grid[1]} samples, past 2**22. Use a smaller sampling_ratio.")
    steps = np.indices(grid).reshape(2, -1)
    down, across = ((steps.T + 0.5) / grid - 0.5).T * lengths[:, None]
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    points = np.stack([down * cos - across * sin, across * cos + down * sin], 1) + centre
    inside = ((points >= -1) & (points <= space)).all(1) & all(space)
    bins = (steps[0] // samples[0] * how.pooled[1] + steps[1] // samples[1])[inside]
    fraction, low = np.modf(np.clip(points[inside], 0, np.subtract(space, 1)))
    corners = np.array([[[0, 0]], [[0, 1]], [[1, 0]], [[1, 1]]])
    neighbours = np.minimum(low + corners, np.subtract(space, 1)).astype(INT64)
    pixels, places = np.unique((neighbours @ [space[1], 1]).ravel(), return_inverse=True)
    weights = np.zeros((math.prod(how.pooled), len(pixels)))
    np.add.at(weights, (bins, places.reshape(4, -1)), np.where(corners, fraction, 1 - fraction).prod(-1))
    return np.divmod(pixels[:, None], space[1]), weights / math.prod(samples)


def _averages(shape: Shape, rois: Data, how: Sampling, dtype: Any) -> Iterator[tuple[int, int, Any, Data, Data]]:
    """For each region, its row, its image, the key of the pixels that it reads, and their weights down and across."""
    pixels: Any
    for row, image, sides in _regions(rois, shape[0], how.scale):
        if how.kind == "turned":
            (pixels, down), across = _turned(sides, float(rois[row, 5]), shape[2:], how), np.ones((1, 1))
        else:
            axes = [
                _coverage(start, stop, count, size)
                if how.kind == "whole"
                else _interpolation(float(start), float(stop), count, size, how)
                for (start, stop), count, size in zip(sides, how.pooled, shape[2:], strict=True)
            ]
            pixels, (down, across) = zip(*axes, strict=True)
        yield row, image, (slice(None), *pixels), down.astype(dtype), across.astype(dtype)


def _average(images: Data, rois: Data, how: Sampling) -> Data:
    bins = np.zeros((len(rois), images.shape[1], *how.pooled), images.dtype)
    for row, image, key, down, across in _averages(images.shape, rois, how, images.dtype):
        bins[row] = (down @ images[image][key] @ across.T).reshape(bins.shape[1:])
    return bins


def _spread(bins: Data, rois: Data, how: Sampling, shape: Shape) -> Data:
    images = np.zeros(shape, bins.dtype)
    for row, image, key, down, across in _averages(shape, rois, how, bins.dtype):
        images[image][key] += down.T @ bins[row].reshape(shape[1], len(down), len(across)) @ across
    return images


def _average_vjp(grad: Value, out: Value, images: Value, rois: Value, how: Sampling) -> list[Value | None]:
    return [_SPREAD(grad, rois, how=how, shape=images.shape), None]


# The mean in each bin of each region. It is linear in the images, and `_SPREAD` is its transpose.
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
