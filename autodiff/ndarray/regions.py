"""Pooling of regions of interest. `rois` has a row for each: image index, left, top, right, bottom."""

from __future__ import annotations

import math

from autodiff import primitives as P
from autodiff.core.dtypes import Shape, floating
from autodiff.core.errors import ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import operator
from autodiff.ndarray.windows import per_axis, require_images
from autodiff.primitives import Value
from autodiff.primitives.regions import Sampling, average_regions, locate_maxima

__all__ = ["ROIPooling"]


def _checked_bins(data: Value, rois: Value, pooled_size: Shape) -> Shape:
    require_images(data.shape, 2)
    if rois.shape[1:] != (5,):
        raise ShapeError(f"rois has shape {rois.shape}. Give each region 5 numbers: an image index and 4 corners.")
    return per_axis("pooled_size", pooled_size, 2, 1)


@operator("ROIPooling", LEGACY)
def ROIPooling(data: Value, rois: Value, pooled_size: Ints, spatial_scale: float) -> Value:
    """The maximum in each of `pooled_size` bins of each region, whose corners are scaled and rounded to pixels.

    Empty bins, and regions with a negative image index, give 0.
    """
    found = locate_maxima(data, rois, pooled=_checked_bins(data, rois, pooled_size), scale=spatial_scale)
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
    pooled = _checked_bins(data, rois, pooled_size)
    bins = average_regions(P.widened(data), rois, how=Sampling(pooled, spatial_scale, sample_ratio, aligned))
    if position_sensitive:
        count = math.prod(pooled)
        if data.shape[1] % count:
            raise ShapeError(f"{data.shape[1]} channels cannot be shared among {count} bins. Use a multiple of that.")
        leading = (rois.shape[0], data.shape[1] // count)
        diagonal = P.slice_axis(P.reshape(bins, (*leading, count * count)), 2, None, None, count + 1)
        bins = P.reshape(diagonal, (*leading, *pooled))
    return P.cast(bins, floating(data.dtype))
