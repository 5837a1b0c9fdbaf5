"""Convolution, its transpose, and the unfolding of images into patches."""

from __future__ import annotations

import functools
import math
from typing import Any, Literal, TypeAlias

from autodiff import primitives as P
from autodiff.core.dtypes import Shape
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import operator
from autodiff.operators.windows import (
    Layout,
    channels_first,
    in_layout,
    is_channels_last,
    per_axis,
    require_images,
    window_moves,
)
from autodiff.primitives import Value

__all__ = ["Convolution", "Convolution_v1", "Deconvolution", "col2im", "im2col"]

Tuning: TypeAlias = Literal["off", "limited_workspace", "fastest"]


def filter_shapes(
    data: Shape, transposed: bool, kernel: Shape, num_filter: int, num_group: int, layout: Layout | None, **_: Any
) -> dict[str, Shape]:
    """The shapes of the weight and the bias that these images and attributes call for."""
    require_images(data, len(kernel), layout)
    last = is_channels_last(layout)
    channels, sizes = data[-1 if last else 1], per_axis("kernel", kernel, len(kernel), 1)
    if min(num_group, num_filter) < 1 or channels % num_group or num_filter % num_group:
        raise ArgumentError(
            f"{channels} channels and {num_filter} filters cannot form {num_group} group(s). "
            "num_filter and num_group must be positive, and num_group must divide both counts."
        )
    whole, shared = (channels, num_filter // num_group) if transposed else (num_filter, channels // num_group)
    return {"weight": (whole, *sizes, shared) if last else (whole, shared, *sizes), "bias": (num_filter,)}


def bias_input(no_bias: bool, **_: Any) -> list[str]:
    """The optional inputs that the attributes call for."""
    return [] if no_bias else ["bias"]


def biased(images: Value, bias: Value | None, no_bias: bool) -> Value:
    """`images` with a bias added to each channel, if there is one."""
    return images if no_bias or bias is None else images + P.along(bias, 1, images.ndim)


@operator(
    "Convolution",
    LEGACY,
    aliases=("Convolution_v1",),
    weights=functools.partial(filter_shapes, transposed=False),
    optional_inputs=bias_input,
    heavy=True,
    precision="low",
)
def Convolution(
    data: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    kernel: Ints,
    stride: Ints = (),
    dilate: Ints = (),
    pad: Ints = (),
    num_filter: int,
    num_group: int = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    cudnn_tune: Tuning | None = None,
    cudnn_off: bool = False,
    layout: Layout | None = None,
) -> Value:
    """Slide `num_filter` filters over a batch of signals, images or volumes.

    `weight` is `(num_filter, channels // num_group, *kernel)`; in a channels-last layout its second
    axis comes last. `workspace` and the cuDNN settings are hints for a GPU, and change no result.
    """
    moves = window_moves(kernel, stride, pad, dilate)
    images = P.convolve(channels_first(data, layout), channels_first(weight, layout), moves, num_group)
    return in_layout(biased(images, bias, no_bias), layout)


Convolution_v1 = Convolution


@operator(
    "Deconvolution",
    LEGACY,
    weights=functools.partial(filter_shapes, transposed=True),
    optional_inputs=bias_input,
    heavy=True,
    precision="low",
)
def Deconvolution(
    data: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    kernel: Ints,
    stride: Ints = (),
    dilate: Ints = (),
    pad: Ints = (),
    adj: Ints = (),
    target_shape: Ints = (),
    num_filter: int,
    num_group: int = 1,
    workspace: int = 512,
    no_bias: bool = True,
    cudnn_tune: Tuning | None = None,
    cudnn_off: bool = False,
    layout: Layout | None = None,
) -> Value:
    """The transpose of `Convolution`, which enlarges images.

    `weight` is `(channels, num_filter // num_group, *kernel)`. `pad` crops both ends of each axis and
    `adj` extends the far end; a `target_shape` replaces both with the centred crop of that size.
    """
    if no_bias and bias is not None:
        raise ArgumentError("a bias is given, but no_bias is True, which is its default here. Pass no_bias=False.")
    images, moves, rank = channels_first(data, layout), window_moves(kernel, stride, pad, dilate), len(kernel)
    whole = tuple((size - 1) * move.stride + move.reach for size, move in zip(images.shape[2:], moves, strict=True))
    if any(target_shape):
        space = per_axis("target_shape", target_shape, rank, 1)
        spare = [full - size for full, size in zip(whole, space, strict=True)]
        if min(spare) < 0:
            raise ShapeError(f"target_shape {space} is larger than the uncropped result. Use at most {whole}.")
        moves = [move._replace(before=(cut + 1) // 2, after=cut // 2) for move, cut in zip(moves, spare, strict=True)]
    else:
        extras = per_axis("adj", adj, rank, 0)
        space = tuple(full - 2 * move.before + extra for full, move, extra in zip(whole, moves, extras, strict=True))
    grown = P.convolve_transposed(images, channels_first(weight, layout), moves, space, num_group)
    return in_layout(biased(grown, bias, no_bias), layout)


def _swap_positions_and_taps(patches: Value, rank: int) -> Value:
    return P.transpose(patches, [0, 1, *range(2 + rank, 2 + 2 * rank), *range(2, 2 + rank)])


@operator("im2col", LEGACY, heavy=True)
def im2col(data: Value, kernel: Ints, stride: Ints = (), dilate: Ints = (), pad: Ints = ()) -> Value:
    """Each patch that a convolution would read, as a column: `(batch, channels * kernel size, positions)`."""
    rank = len(kernel)
    require_images(data.shape, rank)
    patches = _swap_positions_and_taps(P.windows(data, window_moves(kernel, stride, pad, dilate)), rank)
    return P.reshape(patches, (data.shape[0], data.shape[1] * math.prod(kernel), math.prod(patches.shape[-rank:])))


@operator("col2im", LEGACY, heavy=True)
def col2im(data: Value, output_size: Ints, kernel: Ints, stride: Ints = (), dilate: Ints = (), pad: Ints = ()) -> Value:
    """The transpose of `im2col`: each column is added to the patch that it covers in images of `output_size`."""
    rank, moves = len(kernel), window_moves(kernel, stride, pad, dilate)
    axes = list(zip(moves, per_axis("output_size", output_size, rank, 1), strict=True))
    counts, taps = [move.count(size) for move, size in axes], math.prod(kernel)
    if not rank or data.ndim != 3 or data.shape[1] % taps or data.shape[2] != math.prod(counts):
        raise ShapeError(
            f"data of shape {data.shape} is not the columns of images of size {output_size} under kernel {kernel}. "
            f"Give it the shape (batch, channels * {taps}, {math.prod(counts)})."
        )
    leading = (data.shape[0], data.shape[1] // taps)
    patches = _swap_positions_and_taps(P.reshape(data, (*leading, *kernel, *counts)), rank)
    padded = (*leading, *[size + 2 * move.before for move, size in axes])
    images = P.overlap_add(patches, padded, tuple(move.unpadded() for move in moves))
    return P.pad(images, [(0, 0), (0, 0), *[(-move.before, -move.after) for move in moves]])
