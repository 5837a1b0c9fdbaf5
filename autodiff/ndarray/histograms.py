"""`nd.histogram`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT64, INT64, floating
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import LEGACY, Operand
from autodiff.engine.attributes import Floats
from autodiff.engine.operator import operator
from autodiff.primitives import Value, sorting

__all__ = ["histogram"]


def _equal_bins(data: Value, count: int, bounds: Floats | None) -> Value:
    """The float64 edges of `count` bins over `bounds`, or over the data's own range."""
    if count < 1 or (bounds is not None and not (len(bounds) == 2 and -math.inf < bounds[0] <= bounds[1] < math.inf)):
        raise ArgumentError(f"cannot make {count} bins over {bounds}. Give 1 or more, and finite bounds (low, high).")
    if bounds or not data.size:
        low, high = (P.constant(bound, FLOAT64) for bound in bounds or (0, 1))
    else:
        data = P.require(data, P.absolute(data) < math.inf, "cannot place bins around {}. Give a range.")
        low, high = P.reduce_min(data), P.reduce_max(data)
    margin = P.where(P.equal(low, high), 0.5, 0.0)
    low, high, steps = low - margin, high + margin, P.iota(count + 1)
    return P.where(steps < count, low + steps * ((high - low) / count), high)


@operator(
    "_histogram", LEGACY, "nd.histogram", outputs=2, optional_inputs=lambda bin_cnt, **_: ["bins"] * (bin_cnt is None)
)
def _histogram(
    data: Value, bins: Value | None = None, bin_cnt: int | None = None, range: Floats | None = None
) -> list[Value]:
    """The counts and the edges, for the edges `bins` or for `bin_cnt` equal bins."""
    flat = P.cast(P.reshape(data, (data.size,)), FLOAT64)
    if bins is None:
        edges = P.cast(_equal_bins(flat, bin_cnt or 0, range), floating(data.dtype))
    elif bins.ndim != 1 or bins.size < 2:
        raise ShapeError(f"bins has shape {bins.shape}. Give a vector of at least two edges, or a count.")
    else:
        earlier = P.concatenate([P.slice_axis(bins, 0, 0, 1), P.slice_axis(bins, 0, 0, -1)], 0)
        edges = P.require(bins, earlier <= bins, "the edge {} is below the one before it. Give ascending bins.")
    # Slot 0 is below the first edge and the last slot beyond the last edge, which itself is inside.
    slots = sorting.search_sorted(edges, flat, right=True) - P.equal(flat, P.slice_axis(edges, 0, -1, None))
    counts = P.scatter(P.full((edges.size + 1,), 0, INT64), slots, P.cast(1, INT64), 0, accumulate=True)
    return [P.slice_axis(counts, 0, 1, -1), P.stop_gradient(edges)]


def histogram(a: Any, bins: Any = 10, range: Any = None, **kwargs: Any) -> Any:
    """`[counts, edges]` of the elements of `a`, in the bins between the edges `bins`, or in that many equal ones.

    Equal bins cover `range`, which is that of `a` by default. Only the last bin includes its upper edge.
    """
    if isinstance(bins, Operand | list | tuple) or np.ndim(bins) > 0:
        return _histogram(a, bins, **kwargs)
    return _histogram(a, bin_cnt=bins, range=range, **kwargs)
