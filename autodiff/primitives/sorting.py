"""Ordering. Only the search for positions runs in NumPy; elements move by `gather`, so gradients follow."""

from __future__ import annotations

import numpy as np

from autodiff.core.axes import normalize_axis
from autodiff.core.dtypes import INT64
from autodiff.primitives.gathering import gather
from autodiff.primitives.host_steps import host
from autodiff.primitives.promotion import cast
from autodiff.primitives.value import Spec, Value
from autodiff.primitives.views import flip

_ARGSORT = host(
    "argsort",
    evaluate=lambda x, axis: np.argsort(x, axis, kind="stable").astype(INT64, copy=False),
    infer=lambda x, axis: Spec(x.shape, INT64),
)
_SEARCH = host(
    "search_sorted",
    evaluate=lambda edges, x, side: np.asarray(np.searchsorted(edges, x, side), INT64),
    infer=lambda edges, x, side: Spec(x.shape, INT64),
)


def argsort(x: Value, axis: int, descending: bool = False) -> Value:
    """The int64 positions that order each line along `axis`. Ties keep their order, and NaN counts as largest."""
    axis = normalize_axis(axis, x.ndim)
    if descending:
        return (x.shape[axis] - 1) - flip(_ARGSORT(flip(x, axis), axis=axis), axis)
    return _ARGSORT(x, axis=axis)


def sort(x: Value, axis: int, descending: bool = False) -> Value:
    """Each line along `axis` in order."""
    return gather(x, argsort(x, axis, descending), axis)


def search_sorted(edges: Value, x: Value, right: bool = False) -> Value:
    """How many elements of the ascending vector `edges` lie below each element of `x`, or if `right` not above it."""
    dtype = np.result_type(edges.dtype, x.dtype)
    return _SEARCH(cast(edges, dtype), cast(x, dtype), side="right" if right else "left")
