"""Ordering, which runs in NumPy a few lines at a time. Gradients move by `scatter`, so every order follows."""

from __future__ import annotations

import numpy as np

from autodiff.core.axes import normalize_axis
from autodiff.core.dtypes import INT64, Data, DType, is_float
from autodiff.ir.value import Spec, Value
from autodiff.primitives.gathering import scatter
from autodiff.primitives.host_steps import BLOCK, blocks, filling, host, lines_of
from autodiff.primitives.promotion import cast
from autodiff.primitives.views import with_size, zeros_like


def _sort(out: Data, x: Data, axis: int, descending: bool) -> None:
    out[...] = x
    (np.flip(out, axis) if descending else out).sort(axis, kind="stable")


def _ranks(x: Data) -> Data:
    """int32 that order as the elements do, which have four bytes at most."""
    if not is_float(x.dtype):
        return (x.astype(INT64) - (2**31 if x.dtype.kind == "u" else 0)).astype(np.int32)
    sizes = np.abs(x, dtype=np.float32).view(np.int32)
    return np.where(x != x, 2**31 - 1, np.where(x < 0, -sizes, sizes))


def _order_in_place(out: Data, line: Data, descending: bool) -> None:
    """Sort words that hold a rank above a position, in the result's own memory; NumPy would need it twice more."""
    words = out.view(INT64)
    for (part,) in blocks(line.shape):
        ranks = _ranks(line[part])
        words[part] = (~ranks if descending else ranks).astype(INT64) << 32 | np.arange(*part.indices(line.size))
    words.sort()
    for key in blocks(line.shape):
        out[key] = words[key] & 2**32 - 1


def _order(out: Data, x: Data, axis: int, descending: bool, count: int, dtype: DType) -> None:
    size = x.shape[axis]
    for target, lines in lines_of(out, x, axis):
        if BLOCK < size == count <= 2**32 and x.itemsize <= 4 and out.itemsize == 8:
            _order_in_place(target.reshape(-1), lines.reshape(-1), descending)
        elif descending:
            backwards = np.argsort(lines[..., ::-1], kind="stable")[..., ::-1]
            np.subtract(size - 1, backwards[..., :count], target, casting="unsafe")
        else:
            target[...] = np.argsort(lines, kind="stable")[..., :count]


_SORT = filling(
    "sort",
    _sort,
    lambda x, axis, descending: Spec(x.shape, x.dtype),
    lambda grad, out, x, axis, descending: [scatter(zeros_like(grad), argsort(x, axis, descending), grad, axis)],
)
_ARGSORT = filling(
    "argsort",
    _order,
    lambda x, axis, descending, count, dtype: Spec(with_size(x.shape, axis, count), dtype),
)
_SEARCH = host(
    "search_sorted",
    evaluate=lambda edges, x, side: np.asarray(np.searchsorted(edges, x, side), INT64),
    infer=lambda edges, x, side: Spec(x.shape, INT64),
)


def argsort(x: Value, axis: int, descending: bool = False, dtype: DType = INT64, count: int | None = None) -> Value:
    """The positions that order each line along `axis`, or their first `count`.

    Ties keep their order, and NaN counts as largest.
    """
    axis = normalize_axis(axis, x.ndim)
    return _ARGSORT(x, axis=axis, descending=descending, count=x.shape[axis] if count is None else count, dtype=dtype)


def sort(x: Value, axis: int, descending: bool = False) -> Value:
    """Each line along `axis` in order."""
    return _SORT(x, axis=normalize_axis(axis, x.ndim), descending=descending)


def search_sorted(edges: Value, x: Value, right: bool = False) -> Value:
    """How many elements of the ascending vector `edges` lie below each element of `x`, or if `right` not above it."""
    dtype = np.result_type(edges.dtype, x.dtype)
    return _SEARCH(cast(edges, dtype), cast(x, dtype), side="right" if right else "left")
