"""Resizing along one axis with OpenCV's filters, as gathers and weighted sums."""

from __future__ import annotations

import enum
import math

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT64, INT64
from autodiff.primitives.value import Term, Value

_CUBIC_SLOPE = -0.75
_LOBES = 4


class Filter(enum.IntEnum):
    """The values of MXNet's `interp`."""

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


def _taps(length: Value, longest: int, size: int, kind: Filter) -> tuple[Value, Value]:
    """For each of `size` results, the pixels that it reads from a line of `length`, and their relative weights."""
    places, step = P.cast(P.positions((size, 1), 0), FLOAT64), length / size
    if kind is Filter.NEAREST:
        return P.floor(places * length / size), P.full((size, 1), 1, FLOAT64)
    if kind is Filter.AREA:
        pixels = P.floor(places * step) + P.iota(-(-longest // size) + 1)
        return pixels, P.relu(P.minimum(pixels + 1, (places + 1) * step) - P.maximum(pixels, places * step))
    reach, weight = _KERNELS[kind]
    centres = (places + 0.5) * step - 0.5
    pixels = P.floor(centres) + (P.iota(2 * reach) + 1 - reach)
    return pixels, weight(P.absolute(pixels - centres))


def resample(x: Value, axis: int, size: int, kind: Filter, start: Term, length: Term) -> Value:
    """`length` pixels from `start` along a negative `axis`, stretched to `size`. Those at the ends repeat outwards."""
    length = P.cast(length, FLOAT64)
    pixels, weights = _taps(length, x.shape[axis], size, kind)
    read = P.take(x, P.cast(P.clip(P.clip(pixels, 0, length - 1) + start, 0, x.shape[axis] - 1), INT64), axis)
    if kind is Filter.NEAREST:
        return P.squeeze(read, axis)
    read = P.widened(read)
    weights = P.cast(weights / P.reduce_sum(weights, 1, keepdims=True), read.dtype)
    return P.reduce_sum(read * P.reshape(weights, weights.shape + (1,) * (-1 - axis)), axis)
