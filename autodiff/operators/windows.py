"""The kernel, stride, padding and layout attributes that convolution and pooling share."""

from __future__ import annotations

from typing import Literal, TypeAlias

from autodiff import primitives as P
from autodiff.core.dtypes import Shape
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.primitives import Value

Layout: TypeAlias = Literal["NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"]


def is_channels_last(layout: Layout | None) -> bool:
    """Whether the channels come after the spatial axes."""
    return layout is not None and layout.endswith("C")


def channels_first(x: Value, layout: Layout | None) -> Value:
    """Images or weights in `layout`, as the primitives want them."""
    return P.moveaxis(x, -1, 1) if is_channels_last(layout) else x


def in_layout(x: Value, layout: Layout | None) -> Value:
    """The inverse of `channels_first`."""
    return P.moveaxis(x, 1, -1) if is_channels_last(layout) else x


def require_images(shape: Shape, rank: int, layout: Layout | None = None) -> None:
    """Raise unless `shape` is a batch of images with `rank` spatial axes, as `layout` is."""
    if rank < 1 or len(shape) != rank + 2:
        raise ShapeError(
            f"data of shape {shape} is not a batch of {max(rank, 1)}-d images. "
            "It needs a batch axis, a channel axis and one more for each size of the kernel."
        )
    if layout and len(layout) != len(shape):
        raise ShapeError(f"layout {layout} does not fit data of shape {shape}. It needs one letter for each axis.")


def per_axis(name: str, given: Shape, rank: int, least: int) -> Shape:
    """An attribute with one number for each spatial axis, each `least` or more; if empty, all `least`."""
    if given and (len(given) != rank or min(given) < least):
        raise ArgumentError(f"{name} must hold {rank} number(s) of {least} or more, one for each axis, got {given}.")
    return given or (least,) * rank


def window_moves(kernel: Shape, stride: Shape, pad: Shape, dilate: Shape = ()) -> list[P.Window]:
    """How the window moves along each spatial axis."""
    rank = len(kernel)
    sizes, strides = per_axis("kernel", kernel, rank, 1), per_axis("stride", stride, rank, 1)
    pads, dilations = per_axis("pad", pad, rank, 0), per_axis("dilate", dilate, rank, 1)
    return list(map(P.Window, sizes, strides, pads, pads, dilations))
