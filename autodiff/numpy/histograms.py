"""NumPy-mode operators that count elements into bins."""

from __future__ import annotations

import math
from typing import Any

import numpy as onp

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT64, INT64, floating
from autodiff.core.errors import ArgumentError, ArgumentTypeError, ShapeError, UnsupportedError
from autodiff.engine.attributes import Floats, is_number
from autodiff.numpy.declaration import flat, np_operator
from autodiff.numpy.fallback import in_numpy
from autodiff.numpy.ranges import evenly_spaced
from autodiff.primitives import Value, sorting

__all__ = ["bincount", "histogram"]


def _equal_bins(data: Value, count: int, span: Floats | None) -> Value:
    if count < 1 or (span and not (len(span) == 2 and -math.inf < span[0] <= span[1] < math.inf)):
        raise ArgumentError(f"cannot make {count} bins over {span}. Ask for 1 or more, over a finite (low, high).")
    if span or not data.size:
        low, high = (P.constant(end, FLOAT64) for end in span or (0, 1))
    else:
        data = P.require(data, P.absolute(data) < math.inf, "the data include {}. Give a finite range.")
        low, high = (P.cast(extreme(P.stop_gradient(data)), FLOAT64) for extreme in (P.reduce_min, P.reduce_max))
    margin = P.where(P.equal(low, high), 0.5, 0.0)
    return P.cast(evenly_spaced(low - margin, high + margin, count + 1), floating(data.dtype))


@np_operator(outputs=2, optional_inputs=lambda bin_cnt, **_: ["bins"] * (bin_cnt is None))
def _histogram(
    data: Value, bins: Value | None = None, bin_cnt: int | None = None, range: Floats | None = None
) -> list[Value]:
    """Counts and edges, for bins between given edges or for equal ones."""
    edges = _equal_bins(data, bin_cnt or 0, range) if bins is None else bins
    if edges.ndim != 1 or not edges.size:
        raise ShapeError(f"bins of shape {edges.shape} are no edges. Give a count or a vector.")
    last, earlier = P.slice_axis(edges, 0, -1, None), P.concatenate([P.slice_axis(edges, 0, 0, 1), edges], 0)
    edges = P.require(edges, edges >= P.slice_axis(earlier, 0, 0, -1), "the edge {} is out of order. Sort the bins.")
    # Slot 0 is below the first edge and the last slot above the last, which itself belongs to the last bin.
    slots = P.where(P.equal(flat(data), last), edges.size - 1, sorting.search_sorted(edges, flat(data), right=True))
    counts = P.scatter(P.full([edges.size + 1], 0, INT64), slots, P.constant(1, INT64), 0, accumulate=True)
    return [P.slice_axis(counts, 0, 1, -1), edges]


def histogram(
    a: Any, bins: Any = 10, range: Any = None, normed: None = None, weights: Any = None, density: bool | None = None
) -> tuple[Any, ...]:
    """How many elements fall in each bin, and the bins' edges. `bins` is a count, the edges, or a NumPy rule's name.

    A rule, `weights` and `density` are left to NumPy, without gradients.
    """
    if normed is not None:
        raise UnsupportedError("np.histogram: normed is not supported. Use density.")
    if isinstance(bins, str) or weights is not None or density:
        return tuple(in_numpy("np.histogram", onp.histogram, (a, bins, range, density, weights), {}))
    return tuple(_histogram(a, bin_cnt=bins, range=range) if is_number(bins) else _histogram(a, bins))


@np_operator(dynamic=True, optional_inputs=lambda has_weights, **_: ["weights"] * has_weights)
def _bincount(data: Value, weights: Value | None = None, minlength: int = 0, has_weights: bool = False) -> Any:
    """The count, or the total weight, of each integer."""
    labels = onp.asarray(data)
    if labels.dtype.kind == "f" and labels.size:
        raise ArgumentTypeError(f"needs integers, got {labels.dtype}. Cast with astype('int64') first.")
    if labels.ndim != 1 or (weights is not None and weights.shape != labels.shape):
        shapes = " and ".join(str(x.shape) for x in (data, weights) if x is not None)
        raise ShapeError(f"cannot count over {shapes}. Give a vector, with one weight for each element or none.")
    labels = labels.astype(INT64)
    if (lowest := min(labels.min(initial=0), minlength)) < 0:
        raise ArgumentError(f"{lowest} is negative. The elements and minlength must be 0 or more.")
    if weights is None:
        return onp.bincount(labels, None, minlength).astype(INT64)
    return onp.bincount(labels, onp.asarray(weights, FLOAT64), minlength).astype(floating(weights.dtype))


def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    """How often each integer from 0 up occurs in `x`, or its total weight. It has no gradient."""
    return _bincount(x, weights, minlength, weights is not None)
