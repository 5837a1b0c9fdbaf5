"""Convolution and pooling whose taps are moved by learned offsets (Dai et al., 2017; Zhu et al., 2019)."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from autodiff import primitives as P
from autodiff.core.dtypes import INT64, DType, Shape, floating
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import operator
from autodiff.operators.convolution import bias_input, biased, filter_shapes
from autodiff.operators.input_checks import require_shape
from autodiff.operators.regions import checked_bins, rounded_corners
from autodiff.operators.warping import pixels_around
from autodiff.operators.windows import window_moves
from autodiff.primitives import Value

__all__ = ["DeformableConvolution", "DeformablePSROIPooling", "ModulatedDeformableConvolution"]

# From coordinates along an axis of some size: the index and the weight of the pixel on each side. The index of one
# that does not exist is that size, where a zero is put, so that a NaN in the image stays in its own windows.
Interpolation: TypeAlias = Callable[[Value, int], list[tuple[Value, Value]]]


def _among_zeros(pixel: Value, size: int) -> list[tuple[Value, Value]]:
    """The second version's rule: the image fades out over one step beyond each edge."""
    return pixels_around(pixel, size, outside=size)


def _within_image(pixel: Value, size: int) -> list[tuple[Value, Value]]:
    """The first version's rule: nothing before the first pixel, and the last pixel's value for one step after it."""
    held = P.where(pixel >= size - 1, size - 1, pixel)
    return _among_zeros(P.where((pixel < 0) | (pixel >= size), -2, held), size)


def _convolution_shapes(
    data: Shape, kernel: Shape, stride: Shape, pad: Shape, dilate: Shape, num_deformable_group: int, **attrs: Any
) -> dict[str, Shape]:
    if len(kernel) != 2:
        raise ArgumentError(f"kernel must hold 2 sizes, got {kernel}. Only images can be deformed.")
    shapes = filter_shapes(data, transposed=False, kernel=kernel, **attrs)
    if num_deformable_group < 1 or data[1] % num_deformable_group:
        raise ArgumentError(f"num_deformable_group is {num_deformable_group}. It must divide the {data[1]} channels.")
    moves = window_moves(kernel, stride, pad, dilate)
    positions = [move.count(size) for move, size in zip(moves, data[2:], strict=True)]
    return shapes | {"offset": (data[0], 2 * num_deformable_group * math.prod(kernel), *positions)}


def _modulated_shapes(data: Shape, **attrs: Any) -> dict[str, Shape]:
    shapes = _convolution_shapes(data, **attrs)
    batch, channels, *positions = shapes["offset"]
    return shapes | {"mask": (batch, channels // 2, *positions)}


def _tap_coordinates(offset: Value, moves: list[P.Window], groups: int) -> list[Value]:
    """The row and the column that each tap reads: `(batch, groups, *positions, *kernel)`."""
    batch, _, *positions = offset.shape
    pairs = P.reshape(offset, (batch, groups, *[move.size for move in moves], 2, *positions))
    pairs = P.transpose(pairs, (4, 0, 1, 5, 6, 2, 3))
    coordinates = []
    for axis, move in enumerate(moves):
        shift = P.squeeze(P.slice_axis(pairs, 0, axis, axis + 1), 0)
        usual = P.positions(shift.shape, 2 + axis) * move.stride + P.positions(shift.shape, 4 + axis) * move.dilation
        coordinates.append(P.cast(usual - move.before, shift.dtype) + shift)
    return coordinates


def _deformed_patches(data: Value, rows: Value, columns: Value, gain: Value | int, rule: Interpolation) -> Value:
    """What the taps read: `(batch, positions, taps, channels)`. Channels come last, so each read is one run."""
    batch, channels, height, width = data.shape
    groups, positions, taps = rows.shape[1], math.prod(rows.shape[2:4]), math.prod(rows.shape[4:])
    padded = P.pad(data, [(0, 0), (0, 0), (0, 1), (0, 1)])
    pixels = P.moveaxis(P.reshape(padded, (batch, groups, channels // groups, (height + 1) * (width + 1))), 2, 3)
    reads = (batch, groups, positions * taps, 1)
    corners = [
        P.gather(pixels, P.reshape(row * (width + 1) + column, reads), 2) * P.reshape(down * across * gain, reads)
        for (row, down), (column, across) in itertools.product(rule(rows, height), rule(columns, width))
    ]
    samples = P.moveaxis(sum(corners[1:], corners[0]), 1, 2)
    return P.reshape(samples, (batch, positions, taps, channels))


def _filtered(patches: Value, weight: Value, groups: int, positions: Shape) -> Value:
    """Each group of filters applied to its share of the channels."""
    batch, count, taps, channels = patches.shape
    filters, depth = weight.shape[0], channels // groups
    shares = P.moveaxis(P.reshape(patches, (batch * count, taps, groups, depth)), 2, 0)
    kernels = P.transpose(P.reshape(weight, (groups, filters // groups, depth, taps)), (0, 3, 2, 1))
    products = P.matmul(
        P.reshape(shares, (groups, batch * count, taps * depth)),
        P.reshape(kernels, (groups, taps * depth, filters // groups)),
    )
    by_image = P.reshape(products, (groups, batch, count, filters // groups))
    return P.reshape(P.transpose(by_image, (1, 0, 3, 2)), (batch, filters, *positions))


@operator(
    "_contrib_DeformableConvolution",
    LEGACY,
    title="nd.contrib.DeformableConvolution",
    weights=_convolution_shapes,
    optional_inputs=bias_input,
    heavy=True,
)
@P.rounded_once
def DeformableConvolution(
    data: Value,
    offset: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    kernel: Ints,
    stride: Ints = (),
    dilate: Ints = (),
    pad: Ints = (),
    num_filter: int,
    num_group: int = 1,
    num_deformable_group: int = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    layout: Literal["NCHW"] | None = None,
) -> Value:
    """A 2-d `Convolution` in which each tap is moved by `offset`, and reads between pixels.

    `offset` has a row shift and a column shift for each tap of each of `num_deformable_group` shares of the
    channels, at each output position. Taps that land outside the image read 0.
    """
    moves = window_moves(kernel, stride, pad, dilate)
    rows, columns = _tap_coordinates(P.as_float(offset), moves, num_deformable_group)
    patches = _deformed_patches(data, rows, columns, 1, _within_image)
    return biased(_filtered(patches, weight, num_group, offset.shape[2:]), bias, no_bias)


@operator(
    "_contrib_ModulatedDeformableConvolution",
    LEGACY,
    title="nd.contrib.ModulatedDeformableConvolution",
    weights=_modulated_shapes,
    optional_inputs=bias_input,
    heavy=True,
)
@P.rounded_once
def ModulatedDeformableConvolution(
    data: Value,
    offset: Value,
    mask: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    kernel: Ints,
    stride: Ints = (),
    dilate: Ints = (),
    pad: Ints = (),
    num_filter: int,
    num_group: int = 1,
    num_deformable_group: int = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    im2col_step: int = 64,
    layout: Literal["NCHW"] | None = None,
) -> Value:
    """`DeformableConvolution` with each tap scaled by `mask`, and with zeros round the image to interpolate with.

    `workspace` and `im2col_step` are hints for a GPU, and change no result.
    """
    moves = window_moves(kernel, stride, pad, dilate)
    rows, columns = _tap_coordinates(P.as_float(offset), moves, num_deformable_group)
    by_tap = P.reshape(mask, (data.shape[0], num_deformable_group, *kernel, *offset.shape[2:]))
    patches = _deformed_patches(data, rows, columns, P.transpose(by_tap, (0, 1, 4, 5, 2, 3)), _among_zeros)
    return biased(_filtered(patches, weight, num_group, offset.shape[2:]), bias, no_bias)


def _bin_shifts(trans: Value, regions: int, outputs: int, bins: int, parts: int) -> list[Value]:
    """The shift of each bin of each output channel, down and across: `(regions, outputs, bins, bins, 1, 1)`."""
    require_shape("trans", trans, regions, "2 * classes", parts, parts)
    classes = trans.shape[1] // 2
    if not classes or trans.shape[1] % 2 or outputs % classes:
        raise ShapeError(
            f"trans has shape {trans.shape}. Give 2 channels for each class, and divide output_dim evenly."
        )
    part = P.iota(bins) * parts // bins
    by_bin = P.take(P.take(P.reshape(trans, (regions, classes, 2, parts, parts)), part, 3), part, 4)
    by_output = P.take(by_bin, P.iota(outputs) // (outputs // classes), 1)
    across, down = (P.reshape(x, (regions, outputs, bins, bins, 1, 1)) for x in P.split(by_output, 2, 2))
    return [down, across]


def _counting(count: int, axis: int, dtype: DType = INT64) -> Value:
    """0, 1, ... along one of the axes of the samples: region, output, bin (down, across), sample (down, across)."""
    return P.along(P.cast(P.iota(count), dtype), axis, 6)


@operator(
    "_contrib_DeformablePSROIPooling",
    LEGACY,
    title="nd.contrib.DeformablePSROIPooling",
    optional_inputs=lambda no_trans, **_: [] if no_trans else ["trans"],
)
def DeformablePSROIPooling(
    data: Value,
    rois: Value,
    trans: Value | None = None,
    *,
    spatial_scale: float,
    output_dim: int,
    group_size: int,
    pooled_size: int,
    part_size: int = 0,
    sample_per_part: int = 1,
    trans_std: float = 0.0,
    no_trans: bool = False,
) -> Value:
    """`PSROIPooling` by `sample_per_part` bilinear samples a side, in bins that `trans` moves.

    `trans` has an x and a y for each class, in each of `part_size` cells a side. Its unit is `trans_std` times the
    region's size. Samples outside the image do not count.
    """
    checked_bins(data, rois, (pooled_size, pooled_size))
    batch, channels, height, width = data.shape
    if min(group_size, sample_per_part, height * width) < 1 or part_size < 0 or channels != output_dim * group_size**2:
        raise ShapeError(
            f"data of shape {data.shape} does not fit output_dim {output_dim} and group_size {group_size}. "
            "Give output_dim * group_size**2 channels, and positive sizes and sample_per_part."
        )
    pixels = P.widened(P.as_float(data))
    image, *corners = (P.reshape(x, (-1, 1, 1, 1, 1, 1)) for x in P.split(rounded_corners(rois), 5, 1))
    left, top, right, bottom = (P.cast(x, pixels.dtype) * spatial_scale - 0.5 for x in corners)
    shifts: list[Any] = [0, 0]
    if trans is not None and not no_trans:
        shifts = _bin_shifts(P.widened(trans), rois.shape[0], output_dim, pooled_size, part_size or pooled_size)

    sides, counted = [], []
    for axis, (start, end, size) in enumerate([(top, bottom, height), (left, right, width)]):
        steps = _counting(pooled_size, 2 + axis) * sample_per_part + _counting(sample_per_part, 4 + axis)
        share = P.cast(steps, pixels.dtype) / (pooled_size * sample_per_part) + shifts[axis] * trans_std
        coordinate = start + P.maximum(end - start, 0.1) * share
        counted.append(~((coordinate < -0.5) | (coordinate > size - 0.5)))
        sides.append(pixels_around(P.clip(coordinate, 0, size - 1), size))

    down, across = (_counting(pooled_size, axis) * group_size // pooled_size for axis in (2, 3))
    channel = (_counting(output_dim, 1) * group_size + down) * group_size + across
    plane = P.as_index(image, batch, negative=False) * channels + channel
    flat, counts = P.reshape(pixels, (pixels.size,)), P.cast(counted[0] & counted[1], pixels.dtype)
    samples = [
        P.take(flat, (plane * height + row) * width + column, 0) * (row_weight * column_weight * counts)
        for (row, row_weight), (column, column_weight) in itertools.product(*sides)
    ]
    total = P.reduce_sum(sum(samples[1:], samples[0]), (4, 5))
    return P.cast(total / P.maximum(P.reduce_sum(counts, (4, 5)), 1), floating(data.dtype))
