"""Resizing images with OpenCV's filters: gathers and weighted sums when compiled, and sparse products eagerly."""

from __future__ import annotations

import enum
import math

import numpy as np

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT64, INT64, Data, DType, is_float, limits
from autodiff.ir.sources import placeholder
from autodiff.ir.value import Kind, Primitive, Spec, Value
from autodiff.primitives.composites import composite
from autodiff.primitives.differentiation import gradients

_CUBIC_SLOPE = -0.75
_LOBES = 4


class Filter(enum.IntEnum):
    """The filters, numbered as in OpenCV."""

    NEAREST = 0
    LINEAR = 1
    CUBIC = 2
    AREA = 3
    LANCZOS = 4


def _cubic(distance: Value) -> Value:
    near = ((_CUBIC_SLOPE + 2) * distance - (_CUBIC_SLOPE + 3)) * distance * distance + 1
    return P.where(distance < 1, near, _CUBIC_SLOPE * (distance - 1) * (distance - 2) * (distance - 2))


def _lanczos(distance: Value) -> Value:
    angle = math.pi * P.maximum(distance, 1e-9)
    return P.sin(angle) * P.sin(angle / _LOBES) / (angle * angle)


# How many pixels a filter reads on each side, and the weight of one at a distance.
_KERNELS = {
    Filter.LINEAR: (1, lambda distance: 1 - distance),
    Filter.CUBIC: (2, _cubic),
    Filter.LANCZOS: (_LOBES, _lanczos),
}


def _stencil(length: Value, size: int, kind: Filter, widest: int) -> tuple[Value, Value]:
    places, step = P.cast(P.positions((size, 1), 0), FLOAT64), length / size
    if kind is Filter.NEAREST:
        return P.floor(places * length / size), P.full((size, 1), 1, FLOAT64)
    if kind is Filter.AREA:
        pixels = P.floor(places * step) + P.iota(widest)
        return pixels, P.relu(P.minimum(pixels + 1, (places + 1) * step) - P.maximum(pixels, places * step))
    reach, weight = _KERNELS[kind]
    centres = (places + 0.5) * step - 0.5
    pixels = P.floor(centres) + (P.iota(2 * reach) + 1 - reach)
    return pixels, weight(P.absolute(pixels - centres))


def _taps(length: Value, size: int, kind: Filter, widest: int) -> Value:
    """The pixels that each of `size` results reads from a line of `length`, stacked on their weights.

    The pixels at the ends repeat outwards.
    """
    pixels, weights = _stencil(length, size, kind, widest)
    return P.stack([P.clip(pixels, 0, length - 1), weights / P.reduce_sum(weights, 1, keepdims=True)], 0)


_TAPS = composite(_taps)


def _widest(longest: int, size: int, kind: Filter) -> int:
    """The most pixels that an area's mean can touch."""
    return -(-longest // size) + 1 if kind is Filter.AREA else 0


def _stretched(x: Value, axis: int, start: Value, length: Value, size: int, kind: Filter) -> Value:
    """`length` pixels from `start` along a negative `axis`, at `size`."""
    pixels, weights = P.unstack(_taps(length, size, kind, _widest(x.shape[axis], size, kind)))
    read = P.take(x, P.cast(P.clip(pixels + start, 0, x.shape[axis] - 1), INT64), axis)
    if kind is Filter.NEAREST:
        return P.squeeze(read, axis)
    read = P.widened(read)
    return P.reduce_sum(read * P.reshape(P.cast(weights, read.dtype), weights.shape + (1,) * (-1 - axis)), axis)


def _with_gathers(images: Value, box: Value, width: int, height: int, kind: Filter) -> Value:
    left, top, across, down = P.unstack(box)
    result = _stretched(_stretched(images, -3, top, down, height, kind), -2, left, across, width, kind)
    if not is_float(images.dtype) and result.dtype != images.dtype:
        result = P.clip(P.rint(result), *limits(images.dtype))
    return P.cast(result, images.dtype)


def _mixed_rows(rows: Data, size: int, kind: Filter, widest: int, dtype: DType) -> Data:
    """A matrix stretched to `size` rows."""
    from scipy.sparse import csr_array

    pixels, weights = _TAPS.evaluate(np.asarray(float(len(rows))), size=size, kind=kind, widest=widest)
    starts = np.arange(0, pixels.size + 1, pixels.shape[1])
    mixture = csr_array((weights.astype(dtype).ravel(), pixels.astype(INT64).ravel(), starts), (size, len(rows)))
    return mixture @ np.ascontiguousarray(rows, dtype)


def _with_numpy(images: Data, box: Data, width: int, height: int, kind: Filter) -> Data:
    left, top, across, down = map(int, box)
    *batch, rows, columns, channels = images.shape
    part = images[..., top : top + down, left : left + across, :]
    if kind is Filter.NEAREST or not part.size:
        return part.take(np.arange(height) * down // height, -3).take(np.arange(width) * across // width, -2)
    wide = P.widened(placeholder((), images.dtype)).dtype
    lines = _mixed_rows(np.moveaxis(part, -3, 0).reshape(down, -1), height, kind, _widest(rows, height, kind), wide)
    lines = lines.reshape(-1, across * channels).T.reshape(across, -1)
    lines = _mixed_rows(lines, width, kind, _widest(columns, width, kind), wide)
    if not is_float(images.dtype):
        lines = np.clip(np.rint(lines, out=lines), *limits(images.dtype), out=lines)
    result = lines.astype(images.dtype, copy=False).reshape(width * channels, -1).T
    return np.moveaxis(result.reshape(height, *batch, width, channels), 0, -3)


def _pull(
    grad: Value, out: Value, images: Value, box: Value, width: int, height: int, kind: Filter
) -> list[Value | None]:
    return [*gradients([_with_gathers(images, box, width, height, kind)], [grad], [images], [box]), None]


# `resample(images, box, width=, height=, kind=)`: a part of images of shape (..., height, width, channels), at a new
# size. The box is four whole float64 numbers that lie inside: left, top, width and height. Integers are rounded.
resample = Primitive(
    "resample",
    Kind.COMPOSITE,
    evaluate=_with_numpy,
    infer=lambda x, box, width, height, kind: Spec((*x.shape[:-3], height, width, x.shape[-1]), x.dtype),
    vjp=_pull,
    kernel=_with_gathers,
)
