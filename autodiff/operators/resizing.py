"""Operators that change the size of images: padding, cropping and upsampling."""

from __future__ import annotations

from typing import Any, Literal

from autodiff import primitives as P
from autodiff.core.dtypes import Shape
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Ints, Number
from autodiff.engine.operator import operator
from autodiff.operators.windows import per_axis, require_images
from autodiff.primitives import Value

__all__ = ["Crop", "Pad", "UpSampling", "pad"]


def _bordered(data: Value, axis: int, before: int, after: int, mode: str) -> Value:
    size = data.shape[axis]
    if not before and not after:
        return data
    if size <= (max(before, after) if mode == "reflect" else 0):
        raise ShapeError(f"axis {axis} of {data.shape} is too short to {mode}-pad by {(before, after)}. Pad it less.")
    if mode == "reflect":
        ends = [
            P.flip(P.slice_axis(data, axis, *span), axis) for span in ((1, before + 1), (size - 1 - after, size - 1))
        ]
    else:
        ends = [
            P.broadcast_to(P.slice_axis(data, axis, at, at + 1), P.with_size(data.shape, axis, width))
            for at, width in ((0, before), (size - 1, after))
        ]
    return P.concatenate([ends[0], data, ends[1]], axis)


@operator("Pad", LEGACY, aliases=("pad",))
def Pad(
    data: Value, mode: Literal["constant", "edge", "reflect"], pad_width: Ints, constant_value: Number = 0
) -> Value:
    """Add a border of a constant, of the edge values, or of the reflection. `pad_width` is flat: two for each axis."""
    if len(pad_width) != 2 * data.ndim or min(pad_width, default=0) < 0:
        raise ArgumentError(
            f"pad_width {pad_width} does not fit shape {data.shape}. "
            f"Give {2 * data.ndim} widths of 0 or more: before and after each axis."
        )
    widths = list(zip(pad_width[::2], pad_width[1::2], strict=True))
    if mode == "constant":
        return P.pad(data, widths, constant_value)
    for axis, (before, after) in enumerate(widths):
        data = _bordered(data, axis, before, after, mode)
    return data


pad = Pad


@operator("Crop", LEGACY, optional_inputs=lambda num_args, **_: ["crop_like"] * (num_args == 2))
def Crop(
    data: Value,
    crop_like: Value | None = None,
    *,
    num_args: int | None = None,
    offset: Ints = (0, 0),
    h_w: Ints = (0, 0),
    center_crop: bool = False,
) -> Value:
    """A part of each image, of size `h_w` or of the size of `crop_like`, at `offset` or in the centre."""
    for images in (data, data if crop_like is None else crop_like):
        require_images(images.shape, 2)
    sizes = per_axis("h_w", h_w, 2, 1) if crop_like is None else crop_like.shape[2:]
    spare = [whole - size for whole, size in zip(data.shape[2:], sizes, strict=True)]
    starts = [max(room, 0) // 2 for room in spare] if center_crop else per_axis("offset", offset, 2, 0)
    if any(start > room for start, room in zip(starts, spare, strict=True)):
        raise ShapeError(
            f"a crop of size {sizes} at {tuple(starts)} leaves images of size {data.shape[2:]}. Crop less."
        )
    return P.sliced(data, {2 + axis: slice(starts[axis], starts[axis] + sizes[axis]) for axis in range(2)})


def _upsampling_weights(data: Shape, scale: int, sample_type: str, **_: Any) -> dict[str, Shape]:
    require_images(data, 2)
    if scale < 1:
        raise ArgumentError(f"scale must be 1 or more, got {scale}.")
    side = 2 * scale - scale % 2
    return {"weight": (data[1], 1, side, side)} if sample_type == "bilinear" else {}


def _repeated(images: Value, space: Shape) -> Value:
    require_images(images.shape, 2)
    batch, channels, height, width = images.shape
    factor = space[0] // max(height, 1)
    if (height * factor, width * factor) != space:
        raise ShapeError(f"images of size {(height, width)} cannot grow to {space}. That must be a whole multiple.")
    stretched = P.broadcast_to(P.expand_dims(images, (3, 5)), (batch, channels, height, factor, width, factor))
    return P.reshape(stretched, (batch, channels, *space))


@operator(
    "UpSampling",
    LEGACY,
    weights=_upsampling_weights,
    optional_inputs=lambda sample_type, **_: ["weight"] if sample_type == "bilinear" else [],
    heavy=True,
)
def UpSampling(
    data: Value,
    weight: Value | None = None,
    *others: Value,
    scale: int,
    num_filter: int = 0,
    sample_type: Literal["nearest", "bilinear"],
    multi_input_mode: Literal["concat", "sum"] = "concat",
    num_args: int | None = None,
    workspace: int = 512,
) -> Value:
    """Enlarge images by a whole `scale`.

    "nearest" repeats pixels. It takes any number of inputs, brings all to the first one's new size, and
    joins or sums them. "bilinear" is a transposed convolution of each channel with `weight`.
    """
    space = (data.shape[2] * scale, data.shape[3] * scale)
    if sample_type == "bilinear" and weight is not None:
        if others or num_filter not in (0, data.shape[1]):
            raise ArgumentError(f"'bilinear' takes data and weight only, and num_filter={data.shape[1]}, the channels.")
        move = P.Window(weight.shape[2], scale, scale // 2, scale // 2)
        return P.convolve_transposed(data, weight, [move, move], space, groups=data.shape[1])
    grown = [_repeated(images, space) for images in (data, weight, *others) if images is not None]
    return P.concatenate(grown, 1) if multi_input_mode == "concat" else P.add_all(grown)
