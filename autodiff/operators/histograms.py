"""`nd.histogram`, and the counting that `np.histogram` shares."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT64, INT64, floating, is_float
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import LEGACY, Operand
from autodiff.engine.attributes import Floats
from autodiff.engine.operator import operator
from autodiff.primitives import Value, sorting

__all__ = ["histogram"]


def _equal_bins(data: Value, count: int, bounds: Floats | None) -> Value:
    """The edges of `count` bins over `bounds`, or over the data's own range. For integers they are float64."""
    if count < 1 or (bounds and not (len(bounds) == 2 and -math.inf < bounds[0] <= bounds[1] < math.inf)):
        raise ArgumentError(f"cannot make {count} bins over {bounds}. Ask for 1 or more, over a finite (low, high).")
    if bounds or not data.size:
        low, high = (P.constant(bound, FLOAT64) for bound in bounds or (0, 1))
    else:
        data = P.require(data, P.absolute(data) < math.inf, "the data include {}. Give a finite range.")
        low, high = (P.cast(extreme(P.stop_gradient(data)), FLOAT64) for extreme in (P.reduce_min, P.reduce_max))
    margin = P.where(P.equal(low, high), 0.5, 0.0)
    edges = P.evenly_spaced(low - margin, high + margin, count + 1)
    return P.cast(edges, data.dtype) if is_float(data.dtype) else edges


def _ascending(edges: Value) -> Value:
    earlier = P.concatenate([P.slice_axis(edges, 0, 0, 1), P.slice_axis(edges, 0, 0, -1)], 0)
    return P.require(edges, earlier <= edges, "the edge {} is out of order. Give ascending bins.")


def counts_and_edges(data: Value, bins: Value | None, count: int | None, bounds: Floats | None) -> list[Value]:
    """A histogram between the vector of edges `bins`, or else in `count` equal bins."""
    edges = _equal_bins(data, count or 0, bounds) if bins is None else _ascending(bins)
    exact = np.result_type(data.dtype, edges.dtype)  # our own promotion would round integers to float32
    flat, last = (P.cast(x, exact) for x in (P.reshape(data, (data.size,)), P.slice_axis(edges, 0, -1, None)))
    # Slot 0 is below the first edge and the last slot above the last, which itself belongs to the last bin.
    slots = P.where(P.equal(flat, last), edges.size - 1, sorting.search_sorted(edges, flat, right=True))
    counts = P.scatter(P.full((edges.size + 1,), 0, INT64), slots, P.cast(1, INT64), 0, accumulate=True)
    return [P.slice_axis(counts, 0, 1, -1), P.cast(edges, floating(data.dtype)) if bins is None else edges]


@operator(
    "_histogram", LEGACY, "nd.histogram", outputs=2, optional_inputs=lambda bin_cnt, **_: ["bins"] * (bin_cnt is None)
)
def _histogram(
    data: Value, bins: Value | None = None, bin_cnt: int | None = None, range: Floats | None = None
) -> list[Value]:
    """The counts and the edges, for the edges `bins` or for `bin_cnt` equal bins."""
    if bins is not None and (bins.ndim != 1 or bins.size < 2):
        raise ShapeError(f"bins has shape {bins.shape}. Give a vector of at least two edges, or a count.")
    counts, edges = counts_and_edges(data, bins, bin_cnt, range)
    return [counts, P.stop_gradient(edges)]


def histogram(a: Any, bins: Any = 10, range: Any = None, **kwargs: Any) -> Any:
    """`[counts, edges]` of the elements of `a`, in the bins between the edges `bins`, or in that many equal ones.

    Equal bins cover `range`, which is that of `a` by default. Only the last bin includes its upper edge.
    """
    if isinstance(bins, Operand | list | tuple) or np.ndim(bins) > 0:
        return _histogram(a, bins, **kwargs)
    return _histogram(a, bin_cnt=bins, range=range, **kwargs)
