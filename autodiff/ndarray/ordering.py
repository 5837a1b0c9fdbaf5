"""Legacy operators that sort and rank. Ties keep their order, and NaN counts as largest."""

from __future__ import annotations

from typing import Literal

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT32
from autodiff.core.errors import ArgumentError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import DataType
from autodiff.engine.operator import operator
from autodiff.operators.index_dtypes import as_indexes, index_dtype
from autodiff.operators.input_checks import flat_unless
from autodiff.primitives import Value, ranking, sorting

__all__ = ["argsort", "sort", "topk"]


@operator("sort", LEGACY)
def sort(data: Value, axis: int | None = -1, is_ascend: bool = True) -> Value:
    """The elements in order along `axis`, or all of them in one vector if that is None."""
    return sorting.sort(*flat_unless(data, axis), descending=not is_ascend)


@operator("argsort", LEGACY)
def argsort(data: Value, axis: int | None = -1, is_ascend: bool = True, dtype: DataType = FLOAT32) -> Value:
    """The positions that `sort` takes its elements from, in `dtype` or in a wider one if they need it."""
    lines, axis = flat_unless(data, axis)
    return sorting.argsort(lines, axis, not is_ascend, index_dtype(lines.shape[axis], dtype))


@operator("topk", LEGACY, outputs=lambda ret_typ, **_: 2 if ret_typ == "both" else 1)
def topk(
    data: Value,
    axis: int | None = -1,
    k: int = 1,
    ret_typ: Literal["indices", "value", "both", "mask"] = "indices",
    is_ascend: bool = False,
    dtype: DataType = FLOAT32,
) -> Value | list[Value]:
    """The `k` largest elements along `axis`, or with `is_ascend` the smallest; all of them if `k` is below 1.

    `ret_typ` chooses their positions, their values, both as `[values, positions]`, or a mask in the shape of `data`.
    """
    lines, axis = flat_unless(data, axis)
    size = lines.shape[axis]
    if k > size:
        raise ArgumentError(f"k is {k}, but there are only {size} elements to choose from in shape {data.shape}.")
    count = k if k > 0 else size
    if ret_typ == "indices":
        return ranking.first_sorted(lines, axis, count, not is_ascend, index_dtype(size, dtype))
    best = ranking.first_sorted(lines, axis, count, not is_ascend)
    if ret_typ == "mask":
        return P.reshape(P.scatter(P.zeros_like(lines), best, P.cast(1, data.dtype), axis), data.shape)
    values = P.gather(lines, best, axis)
    return values if ret_typ == "value" else [values, as_indexes(best, size, dtype)]
