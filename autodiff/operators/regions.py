"""Pooling of regions of interest. `rois` has a row for each: image index, left, top, right, bottom."""

from __future__ import annotations

import math

from autodiff import primitives as P
from autodiff.core.dtypes import Shape, floating
from autodiff.core.errors import ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import operator
from autodiff.operators.windows import per_axis, require_images
from autodiff.primitives import Value
from autodiff.primitives.regions import Sampling, average_regions, locate_maxima

__all__ = ["ROIPooling"]


def checked_bins(data: Value, rois: Value, pooled_size: Shape) -> Shape:
    """`pooled_size`, once it and the inputs' shapes are checked."""
    require_images(data.shape, 2)
    if rois.shape[1:] != (5,):
        raise ShapeError(f"rois has shape {rois.shape}. Give each region 5 numbers: an image index and 4 corners.")
    return per_axis("pooled_size", pooled_size, 2, 1)


def rounded_corners(rois: Value) -> Value:
    """`rois` with whole corners, where the far ones are just past their last pixel."""
    image, corners = (P.slice_axis(P.widened(rois), 1, *span) for span in ((0, 1), (1, 5)))
    rounded = P.copysign(P.floor(P.absolute(corners) + 0.5), corners) + P.cast(P.iota(4) // 2, corners.dtype)
    return P.concatenate([image, rounded], 1)


def _from_own_channels(bins: Value, groups: Shape) -> Value:
    """Each bin from just the channels of its cell, in a grid of `groups` cells over the region."""
    regions, channels, *pooled = bins.shape
    down, across = (P.iota(count) * cells // count for count, cells in zip(pooled, groups, strict=True))
    cell = P.reshape(P.expand_dims(down, 1) * groups[1] + across, (1, 1, 1, *pooled))
    grouped = P.reshape(bins, (regions, channels // math.prod(groups), math.prod(groups), *pooled))
    return P.squeeze(P.gather(grouped, cell, 2), 2)


@operator("ROIPooling", LEGACY)
def ROIPooling(data: Value, rois: Value, pooled_size: Ints, spatial_scale: float) -> Value:
    """The maximum in each of `pooled_size` bins of each region, whose corners are scaled and rounded to pixels.

    Empty bins, and regions with a negative image index, give 0.
    """
    found = locate_maxima(data, rois, pooled=checked_bins(data, rois, pooled_size), scale=spatial_scale)
    if not data.size:
        return P.full(found.shape, 0, data.dtype)
    return P.where(found < 0, 0, P.take(P.reshape(data, [-1]), P.maximum(found, 0), 0))


@operator("_contrib_ROIAlign", LEGACY, title="nd.contrib.ROIAlign")
def ROIAlign(
    data: Value,
    rois: Value,
    pooled_size: Ints,
    spatial_scale: float,
    sample_ratio: int = -1,
    position_sensitive: bool = False,
    aligned: bool = False,
) -> Value:
    """The mean of bilinear samples in each of `pooled_size` bins of each region.

    Each side of a bin has `sample_ratio` samples, by default one for each pixel. `aligned` puts pixel
    centres at halves. With `position_sensitive`, each bin reads channels of its own.
    """
    pooled = checked_bins(data, rois, pooled_size)
    how = Sampling(pooled, spatial_scale, sample_ratio, "centred" if aligned else "plain")
    bins = average_regions(P.widened(data), rois, how=how)
    if position_sensitive:
        count = math.prod(pooled)
        if data.shape[1] % count:
            raise ShapeError(f"{data.shape[1]} channels cannot be shared among {count} bins. Use a multiple of that.")
        bins = _from_own_channels(bins, pooled)
    return P.cast(bins, floating(data.dtype))


@operator("_contrib_PSROIPooling", LEGACY, title="nd.contrib.PSROIPooling")
def PSROIPooling(
    data: Value, rois: Value, spatial_scale: float, output_dim: int, pooled_size: int, group_size: int = 0
) -> Value:
    """The mean of the pixels that each of `pooled_size` by `pooled_size` bins of each region touches, as in R-FCN.

    A region has `group_size` cells a side, by default one for each bin, and each reads `output_dim` channels of its
    own. Corners are rounded before they are scaled.
    """
    pooled, groups = checked_bins(data, rois, (pooled_size, pooled_size)), group_size or pooled_size
    if groups < 0 or data.shape[1] != output_dim * groups * groups:
        raise ShapeError(
            f"{data.shape[1]} channels do not fit output_dim {output_dim} and group_size {groups}. "
            "Give output_dim * group_size**2 of them."
        )
    bins = average_regions(P.widened(data), rounded_corners(rois), how=Sampling(pooled, spatial_scale, 0, "whole"))
    return P.cast(_from_own_channels(bins, (groups, groups)), floating(data.dtype))


@operator("_contrib_RROIAlign", LEGACY, title="nd.contrib.RROIAlign")
def RROIAlign(data: Value, rois: Value, pooled_size: Ints, spatial_scale: float, sampling_ratio: int = -1) -> Value:
    """`ROIAlign` for turned regions: image index, the centre's x and y, width, height, and degrees anticlockwise."""
    require_images(data.shape, 2)
    if rois.shape[1:] != (6,):
        raise ShapeError(
            f"rois has shape {rois.shape}. Give each region 6 numbers: an image index, a centre, 2 sides and an angle."
        )
    how = Sampling(per_axis("pooled_size", pooled_size, 2, 1), spatial_scale, sampling_ratio, "turned")
    return P.cast(average_regions(P.widened(data), rois, how=how), floating(data.dtype))
