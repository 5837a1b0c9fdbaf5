"""NumPy-mode operators that count elements into bins."""

from __future__ import annotations

from typing import Any

import numpy as onp

from autodiff.core.dtypes import FLOAT64, INT64, floating, is_float
from autodiff.core.errors import ArgumentError, ArgumentTypeError, ShapeError, UnsupportedError
from autodiff.engine.attributes import Floats, is_number
from autodiff.numpy.declaration import np_operator
from autodiff.numpy.fallback import in_numpy
from autodiff.operators.histograms import counts_and_edges
from autodiff.primitives import Value

__all__ = ["bincount", "histogram"]


@np_operator(outputs=2, optional_inputs=lambda bin_cnt, **_: ["bins"] * (bin_cnt is None))
def _histogram(
    data: Value, bins: Value | None = None, bin_cnt: int | None = None, range: Floats | None = None
) -> list[Value]:
    """Counts and edges, for bins between given edges or for equal ones."""
    if bins is not None and (bins.ndim != 1 or not bins.size):
        raise ShapeError(f"bins of shape {bins.shape} are no edges. Give a count or a vector.")
    return counts_and_edges(data, bins, bin_cnt, range)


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
    if is_float(labels.dtype) and labels.size:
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
