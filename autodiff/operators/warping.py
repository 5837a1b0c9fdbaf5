"""Operators that read images at positions given by other arrays."""

from __future__ import annotations

import itertools
from typing import Literal

import numpy as np

from autodiff import primitives as P
from autodiff.core.dtypes import INT64, floating
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import operator
from autodiff.operators.windows import per_axis, require_images
from autodiff.primitives import Value

__all__ = ["BilinearSampler", "Correlation", "GridGenerator", "SpatialTransformer"]


def _require_field(name: str, field: Value, batch: int | None = None) -> None:
    if field.ndim != 4 or field.shape[1] != 2 or batch not in (None, field.shape[0]):
        raise ShapeError(
            f"{name} has shape {field.shape}. Give an x and a y for each position: (batch, 2, height, width)."
        )


@operator("GridGenerator", LEGACY)
@P.rounded_once
def GridGenerator(data: Value, transform_type: Literal["affine", "warp"], target_shape: Ints = (0, 0)) -> Value:
    """A grid for `BilinearSampler`, from `(batch, 6)` affine maps or a `(batch, 2, height, width)` pixel flow."""
    data = P.as_float(data)
    if transform_type == "warp":
        _require_field("data", data)
        pixels = P.where(P.positions(data.shape, 1) < 1, P.positions(data.shape, 3), P.positions(data.shape, 2))
        steps = P.constant([2 / max(size - 1, 1) for size in data.shape[:1:-1]], data.dtype)
        return (data + pixels) * P.along(steps, 1, 4) - 1
    if data.shape[1:] != (6,):
        raise ShapeError(f"the affine maps have shape {data.shape}. Give them the shape (batch, 6).")
    height, width = per_axis("target_shape", target_shape, 2, 1)
    x, y = (P.constant(np.linspace(-1, 1, size), data.dtype) for size in (width, height))
    by_x, by_y, shift = P.split(P.reshape(data, (data.shape[0], 2, 1, 3)), 3, 3)
    return by_x * x + by_y * P.along(y, 2, 4) + shift


def _neighbours(coordinate: Value, size: int) -> list[tuple[Value, Value]]:
    """`pixels_around` coordinates that run from -1 to 1."""
    return pixels_around((coordinate + 1) * ((size - 1) / 2), size)


def pixels_around(pixel: Value, size: int, outside: int = 0) -> list[tuple[Value, Value]]:
    """The index and the weight of the pixel on each side of positions along an axis.

    A pixel that does not exist has the index `outside` and the weight 0.
    """
    low = P.floor(pixel)
    whole = P.cast(P.where(P.absolute(low) <= size, low, -2), INT64)  # far away, or NaN
    sides = []
    for index, weight in ((whole, low + 1 - pixel), (whole + 1, pixel - low)):
        inside = (index >= 0) & (index < size)
        sides.append((P.where(inside, index, outside), weight * inside))
    return sides


@operator("BilinearSampler", LEGACY, heavy=True)
@P.rounded_once
def BilinearSampler(data: Value, grid: Value, cudnn_off: bool | None = None) -> Value:
    """Interpolate images at the x and y in `grid`, where -1 and 1 are the edge pixels and outside is 0."""
    require_images(data.shape, 2)
    batch, channels, height, width = data.shape
    _require_field("grid", grid, batch)
    if not height * width:
        raise ShapeError(f"data of shape {data.shape} has no pixels to sample.")
    x, y = P.split(P.reshape(P.widened(grid), (batch, 2, grid.shape[2] * grid.shape[3])), 2, 1)
    pixels = P.reshape(data, (batch, channels, height * width))
    corners = [
        P.gather(pixels, row * width + column, 2) * (down * across)
        for (row, down), (column, across) in itertools.product(_neighbours(y, height), _neighbours(x, width))
    ]
    return P.reshape(P.cast(sum(corners[1:], corners[0]), floating(data.dtype)), (batch, channels, *grid.shape[2:]))


@operator("SpatialTransformer", LEGACY, weights=lambda data, **_: {"loc": (*data[:1], 6)}, heavy=True)
@P.rounded_once
def SpatialTransformer(
    data: Value,
    loc: Value,
    target_shape: Ints = (0, 0),
    *,
    transform_type: Literal["affine"],
    sampler_type: Literal["bilinear"],
    cudnn_off: bool | None = None,
) -> Value:
    """Resample each image under its affine map in `loc`: `GridGenerator`, then `BilinearSampler`."""
    return BilinearSampler.body(data, GridGenerator.body(loc, transform_type, target_shape))


@operator("Correlation", LEGACY, weights=lambda data, **_: {"data2": data}, heavy=True)
def Correlation(
    data1: Value,
    data2: Value,
    kernel_size: int = 1,
    max_displacement: int = 1,
    stride1: int = 1,
    stride2: int = 1,
    pad_size: int = 0,
    is_multiply: bool = True,
) -> Value:
    """Compare each patch of `data1` with the patches of `data2` around it, giving a channel for each displacement.

    Patches lie `stride1` apart and displacements `stride2`. The measure is the mean product, or
    without `is_multiply` the mean absolute difference.
    """
    require_images(data1.shape, 2)
    if kernel_size % 2 == 0 or min(kernel_size, stride1, stride2) < 1 or min(max_displacement, pad_size) < 0:
        raise ArgumentError(
            f"kernel_size {kernel_size} must be odd and, like the strides {stride1} and {stride2}, positive; "
            f"max_displacement {max_displacement} and pad_size {pad_size} cannot be negative."
        )
    radius, margin = max_displacement // stride2, pad_size - max_displacement
    reach = margin + radius * stride2
    here = P.windows(P.widened(data1), [P.Window(1, 1, margin, margin)] * 2)
    around = P.windows(P.widened(data2), [P.Window(2 * radius + 1, 1, reach, reach, stride2)] * 2)
    distance = P.where(here >= around, here - around, around - here)  # at a tie, MXNet takes this side's slope
    measure = P.reduce_mean(here * around if is_multiply else distance, 1)
    maps = P.moveaxis(P.reshape(measure, (*measure.shape[:3], (2 * radius + 1) ** 2)), 3, 1)
    return P.cast(P.sum_pool(maps, [P.Window(kernel_size, stride1)] * 2) / kernel_size**2, floating(data1.dtype))
