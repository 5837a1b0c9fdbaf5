"""Images brought to any size, by interpolation or by averaging."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import numpy as np

from autodiff import primitives as P
from autodiff.core.dtypes import INT64, Data, Shape, floating
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import operator
from autodiff.operators.pooling import Pooling
from autodiff.operators.windows import per_axis, require_images
from autodiff.primitives import Value

__all__ = ["AdaptiveAvgPooling2D", "BilinearResize2D"]

_LONGEST_SIDE = 2**24


def _resampled(data: Value, space: Shape, taps: Callable[[int, int], tuple[Data, Data]]) -> Value:
    """Resize each axis in turn. `taps(old, new)` gives the pixels that each new one sums, and their weights."""
    sides = (*data.shape[2:], *space)
    if min(sides) < 1 or max(sides) > _LONGEST_SIDE:
        raise ShapeError(f"cannot resize images from {data.shape[2:]} to {space}. Each side must be from 1 to 2**24.")
    images = P.widened(data)
    for axis in (3, 2):
        if images.shape[axis] != space[axis - 2]:
            index, weights = taps(images.shape[axis], space[axis - 2])
            shares = P.constant(weights.reshape(*weights.shape, *[1] * (3 - axis)), images.dtype)
            images = P.reduce_sum(P.take(images, P.constant(index, INT64), axis) * shares, axis)
    return P.cast(images, floating(data.dtype))


def _new_side(old: int, size: int, scale: float | None, mode: str) -> int:
    if mode.startswith("to_"):
        return old if old % 2 == ("odd" in mode) else old + (1 if mode.endswith("up") else -1)
    if scale is None:
        if mode == "odd_scale":
            raise ArgumentError("mode 'odd_scale' needs scale_height and scale_width.")
        return size
    if not 0 < scale <= _LONGEST_SIDE:
        raise ArgumentError(f"a scale must be positive and at most 2**24, got {scale}.")
    spare = old % 2 if mode == "odd_scale" else 0
    return int(np.float32(old - spare) * np.float32(scale)) + spare  # in float32, as saved networks expect


@operator(
    "_contrib_BilinearResize2D", LEGACY, optional_inputs=lambda mode, **_: ["like"] * (mode == "like"), heavy=True
)
def BilinearResize2D(
    data: Value,
    like: Value | None = None,
    height: int = 1,
    width: int = 1,
    scale_height: float | None = None,
    scale_width: float | None = None,
    mode: Literal["size", "like", "odd_scale", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"] = "size",
    align_corners: bool = True,
) -> Value:
    """Resize images by bilinear interpolation.

    "size" uses the scales if given, else `height` and `width`; "like" copies the size of `like`;
    "odd_scale" scales the gaps between pixels on an odd side; the rest round each side to even or odd.
    `align_corners` maps the centres of the corner pixels onto each other, rather than their outer edges.
    """
    require_images(data.shape, 2)
    if like is None:
        space = (
            _new_side(data.shape[2], height, scale_height, mode),
            _new_side(data.shape[3], width, scale_width, mode),
        )
    elif mode == "like":
        require_images(like.shape, 2)
        space = (like.shape[2], like.shape[3])
    else:
        raise ArgumentError(f"like is given, but mode is {mode!r}. Pass mode='like', or leave like out.")

    def taps(old: int, new: int) -> tuple[Data, Data]:
        points = np.linspace(0, old - 1, new) if align_corners else (np.arange(new) + 0.5) * old / new - 0.5
        fraction, low = np.modf(np.clip(points, 0, old - 1))
        return np.array([low, np.minimum(low + 1, old - 1)]), np.array([1 - fraction, fraction])

    return _resampled(data, space, taps)


def _bin_taps(old: int, new: int) -> tuple[Data, Data]:
    starts, stops = np.arange(new) * old // new, -(-np.arange(1, new + 1) * old // new)
    index = starts + np.arange((stops - starts).max())[:, None]
    return np.minimum(index, stops - 1), (index < stops) / (stops - starts)


@operator("_contrib_AdaptiveAvgPooling2D", LEGACY, heavy=True)
def AdaptiveAvgPooling2D(data: Value, output_size: Ints = ()) -> Value:
    """Average images into `output_size` bins, which is one number or two, by default 1."""
    require_images(data.shape, 2)
    space = per_axis("output_size", output_size * 2 if len(output_size) == 1 else output_size, 2, 1)
    kernel, spare = zip(*map(divmod, data.shape[2:], space), strict=True)
    return _resampled(data, space, _bin_taps) if any(spare) else Pooling.body(data, kernel, "avg", stride=kernel)
