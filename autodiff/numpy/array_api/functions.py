"""The standard's functions whose keywords or results differ from those of `np`'s."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import numpy as onp

from autodiff.core.errors import ShapeError
from autodiff.engine.attributes import is_number
from autodiff.numpy import elementwise, manipulation, reductions, selection
from autodiff.numpy.array_api.creation import asarray
from autodiff.numpy.array_api.dtypes import result_type
from autodiff.numpy.complex_array import ComplexArray
from autodiff.numpy.declaration import np_operator
from autodiff.numpy.fallback import in_numpy
from autodiff.numpy.joining import concatenate
from autodiff.numpy.standard import as_terms, astype
from autodiff.primitives import Value, sorting

__all__ = [
    "clip", "count_nonzero", "diff", "expand_dims", "prod", "reshape", "searchsorted", "signbit", "sum", "unique_all",
    "unique_counts", "unique_inverse", "unique_values", "where",
]  # fmt: skip


def sum(x: Any, /, *, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    """The sum over `axis`, or over everything. Integers are added in 64 bits."""
    terms = as_terms(x, dtype)
    return astype(reductions.sum(terms, axis, keepdims=keepdims), terms.dtype, copy=False)


def prod(x: Any, /, *, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    """The product over `axis`, or over everything. Integers are multiplied in 64 bits."""
    terms = as_terms(x, dtype)
    if isinstance(terms, ComplexArray):
        return in_numpy("prod", onp.prod, (terms, axis), {"keepdims": keepdims})
    return astype(reductions.prod(terms, axis, keepdims=keepdims), terms.dtype, copy=False)


def count_nonzero(x: Any, /, *, axis: Any = None, keepdims: bool = False) -> Any:
    """How many elements are not zero, over `axis` or over everything."""
    return sum(elementwise.not_equal(x, 0), axis=axis, keepdims=keepdims)


def diff(x: Any, /, *, axis: int = -1, n: int = 1, prepend: Any = None, append: Any = None) -> Any:
    """The differences of neighbours along `axis`, taken `n` times, after joining `prepend` and `append` to `x`."""
    parts = [part for part in (prepend, x, append) if part is not None]
    return reductions.diff(concatenate(parts, axis) if len(parts) > 1 else x, n, axis)


def clip(x: Any, /, min: Any = None, max: Any = None) -> Any:
    """`x` held between two bounds, each a number, an array or None, in the dtype of `x`."""
    return astype(selection.clip(x, min, max), x.dtype, copy=False)


def signbit(x: Any, /) -> Any:
    """Where the sign is negative, as that of -0.0 is."""
    return elementwise.copysign(1.0, x) < 0


def where(condition: Any, x1: Any, x2: Any, /) -> Any:
    """`x1` where `condition` holds, and `x2` elsewhere."""
    if is_number(x1) and is_number(x2):
        x1, x2 = (asarray(number, device=condition.device) for number in (x1, x2))
    return astype(selection.where(condition, x1, x2), result_type(x1, x2), copy=False)


def expand_dims(x: Any, /, axis: int = 0) -> Any:
    """`x` with a new axis of size 1."""
    return manipulation.expand_dims(x, axis)


def reshape(x: Any, /, shape: Any, *, copy: bool | None = None) -> Any:
    """The same memory in another shape, or with `copy` a new array."""
    return manipulation.reshape(x, shape) if copy else manipulation.reshape_view(x, shape)


@np_operator(title="array_api.searchsorted")
def _searchsorted(x1: Value, x2: Value, side: Literal["left", "right"] = "left") -> Value:
    """How many elements of the ascending `x1` lie below each of `x2`, or on the right side not above it."""
    if x1.ndim != 1:
        raise ShapeError(f"cannot search an array of shape {x1.shape}. Give a sorted vector.")
    return sorting.search_sorted(x1, x2, side == "right")


def searchsorted(x1: Any, x2: Any, /, *, side: str = "left", sorter: Any = None) -> Any:
    """Where each of `x2` would go in the vector `x1`, which ascends, or does so in the order `sorter`."""
    if sorter is not None and sorter.shape != x1.shape:
        raise ShapeError(f"searchsorted: sorter has shape {sorter.shape}. Give it that of x1, {x1.shape}.")
    return _searchsorted(x1 if sorter is None else selection.take(x1, sorter), x2, side)


def _in_order(name: str) -> Callable[..., Any]:
    """NumPy's function, in which each NaN is distinct and the inverse has the input's shape."""
    function = getattr(onp, name) if name != "unique_values" else lambda x: onp.unique(x, equal_nan=False)

    def unique(x: Any, /) -> Any:
        return in_numpy(name, function, (x,), {})

    unique.__name__ = unique.__qualname__ = name
    unique.__doc__ = f"`np.{name}`, in which each NaN is distinct and an inverse has the shape of `x`."
    return unique


unique_all, unique_counts, unique_inverse, unique_values = map(
    _in_order, ("unique_all", "unique_counts", "unique_inverse", "unique_values")
)
