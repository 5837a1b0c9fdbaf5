"""`np.insert` and `np.delete`."""

from __future__ import annotations

from typing import Any

import numpy as onp

from autodiff import primitives as P
from autodiff.core.axes import normalize_axis
from autodiff.core.dtypes import BOOL, FLOAT64, INT64
from autodiff.core.errors import ArgumentError, ArgumentTypeError, OutOfRangeError, ShapeError
from autodiff.engine.attributes import Number, is_number
from autodiff.engine.operator import Operator
from autodiff.numpy.declaration import along_or_flat, flat, np_operator
from autodiff.numpy.manipulation import with_rank
from autodiff.numpy.selection import take
from autodiff.primitives import Value, sorting

__all__ = ["delete", "insert"]


def _spanned(size: int, start: int | None, stop: int | None, step: int | None) -> range:
    if step == 0:
        raise ArgumentError("a slice's step cannot be 0.")
    return range(size)[start:stop:step]


def _counted_from_front(index: int, size: int, past_end: bool = False) -> int:
    if not -size <= index < size + past_end:
        raise OutOfRangeError(f"index {index} is out of range for an axis of size {size}.")
    return index + size if index < 0 else index


@np_operator()
def _delete(
    arr: Value,
    start: int | None = None,
    stop: int | None = None,
    step: int | None = None,
    int_ind: int | None = None,
    axis: int | None = None,
) -> Value:
    """`arr` without one slice, or a range of them."""
    arr, axis = along_or_flat(arr, axis)
    size = arr.shape[axis]
    gone = _spanned(size, start, stop, step) if int_ind is None else [_counted_from_front(int_ind, size)]
    return P.take(arr, P.constant(onp.delete(onp.arange(size), onp.array(gone, INT64)), INT64), axis)


@np_operator(title="delete", dynamic=True)
def _surviving_positions(arr: Value, obj: Value, axis: int | None = None) -> Any:
    """The positions along `axis` that indexes or a mask do not name."""
    size = arr.size if axis is None else arr.shape[normalize_axis(axis, arr.ndim)]
    named = onp.asarray(obj)
    if named.dtype != BOOL:
        named = onp.array([_counted_from_front(index, size) for index in named.astype(INT64).flat], INT64)
    elif named.shape != (size,):
        raise ShapeError(f"a mask of shape {named.shape} does not fit an axis of size {size}.")
    return onp.delete(onp.arange(size, dtype=INT64), named)


def delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    """`arr` without the slices along `axis` that `obj` names: an index, a slice, indexes or a mask."""
    if isinstance(obj, slice):
        return _delete(arr, obj.start, obj.stop, 1 if obj.step is None else obj.step, axis=axis)
    if is_number(obj):
        return _delete(arr, int_ind=obj, axis=axis)
    return take(arr, _surviving_positions(arr, obj, axis), axis)


def _insertion(
    arr: Value,
    values: Value | None = None,
    obj: Value | None = None,
    val: Number | None = None,
    start: int | None = None,
    stop: int | None = None,
    step: int | None = None,
    int_ind: int | None = None,
    axis: int | None = None,
) -> Value:
    """`arr` with `values`, or the number `val`, before the places that `obj`, `int_ind` or a slice names."""
    arr, axis = along_or_flat(arr, axis)
    size = arr.shape[axis]
    new = with_rank(P.cast(values if values is not None else val or 0, arr.dtype), arr.ndim)

    def fitted(slices: Value, count: int) -> Value:
        return P.broadcast_to(slices, P.with_size(arr.shape, axis, count))

    if int_ind is not None:
        at, new = _counted_from_front(int_ind, size, past_end=True), P.moveaxis(new, 0, axis)
        before, after = P.slice_axis(arr, axis, 0, at), P.slice_axis(arr, axis, at, None)
        return P.concatenate([before, fitted(new, new.shape[axis]), after], axis)
    if obj is None:
        obj = P.constant(_spanned(size, start, stop, step), INT64)
    if obj.ndim > 1 or obj.dtype == BOOL:
        raise ArgumentTypeError(f"cannot insert at {obj.dtype} places of shape {obj.shape}. Give a vector of indexes.")
    new = new if obj.ndim else P.moveaxis(new, 0, axis)
    count, wide = new.shape[axis] if obj.size == 1 else obj.size, P.cast(flat(obj), FLOAT64)
    places = P.as_index(P.where(wide < 0, wide + size, wide), size + 1, negative=False)
    # The sort is stable, so a new slice lands before the old one at its place.
    order = sorting.argsort(P.concatenate([P.broadcast_to(places, [count]), P.iota(size)], 0), 0)
    return P.take(P.concatenate([fitted(new, count), arr], axis), order, axis)


def _insert_operator(form: str, *places: str) -> Operator:
    def inputs(val: Number | None, **_: Any) -> tuple[str, ...]:
        return ("values", *places) if val is None else places

    return np_operator(name=f"_npi_insert_{form}", title="insert", optional_inputs=inputs)(_insertion)


_insert_scalar, _insert_slice = _insert_operator("scalar"), _insert_operator("slice")
_insert_tensor = _insert_operator("tensor", "obj")


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    """`arr` with `values` inserted along `axis`, before the places that `obj` names: an index, a slice or indexes."""
    given = {"val" if is_number(values) else "values": values, "axis": axis}
    if isinstance(obj, slice):
        return _insert_slice(arr, start=obj.start, stop=obj.stop, step=1 if obj.step is None else obj.step, **given)
    return _insert_scalar(arr, int_ind=obj, **given) if is_number(obj) else _insert_tensor(arr, obj=obj, **given)
