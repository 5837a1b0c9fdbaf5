"""NumPy-mode operators that join and split arrays, and that add and remove slices."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as onp

from autodiff import primitives as P
from autodiff.core.axes import normalize_axis
from autodiff.core.dtypes import BOOL, FLOAT64, INT64
from autodiff.core.errors import ArgumentError, ArgumentTypeError, OutOfRangeError, ShapeError
from autodiff.engine.attributes import Ints, Number, is_number
from autodiff.engine.operator import Operator
from autodiff.numpy.declaration import Off, Unused, along_or_flat, call_on_all, flat, np_operator
from autodiff.numpy.manipulation import with_depth, with_rank
from autodiff.numpy.selection import take
from autodiff.primitives import Value, sorting

__all__ = [
    "append", "array_split", "column_stack", "concat", "concatenate", "delete", "dsplit", "dstack", "hsplit", "hstack",
    "insert", "row_stack", "split", "stack", "vsplit", "vstack",
]  # fmt: skip


@np_operator()
def _concatenate(*data: Value, dim: int | None = 1, axis: int | None = 1) -> Value:
    """Arrays joined along `dim`, or flattened and joined if it is None. MXNet 1.x stores it as `axis`."""
    along = dim if axis == 1 else axis
    return P.concatenate(list(map(flat, data)), 0) if along is None else P.concatenate(data, along)


def concatenate(seq: Iterable[Any], axis: int | None = 0, out: Any = None) -> Any:
    """Arrays joined along an existing axis, or flattened and joined if `axis` is None."""
    return call_on_all(_concatenate, seq, dim=axis, out=out)


concat = concatenate


def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    """`values` joined to the end of `arr`; both are flattened if `axis` is None."""
    return concatenate([arr, values], axis)


@np_operator()
def _stack(*data: Value, axis: int = 0) -> Value:
    """Arrays joined along a new axis."""
    return P.stack(data, axis)


def stack(arrays: Iterable[Any], axis: int = 0, out: Any = None) -> Any:
    """Arrays of one shape joined along a new axis."""
    return call_on_all(_stack, arrays, axis=axis, out=out)


@np_operator()
def _vstack(*data: Value) -> Value:
    """Arrays joined as rows."""
    return P.concatenate([with_rank(x, 2) for x in data], 0)


def vstack(arrays: Iterable[Any], out: Any = None) -> Any:
    """Arrays joined along axis 0; a vector is a row."""
    return call_on_all(_vstack, arrays, out=out)


row_stack = vstack


@np_operator()
def _hstack(*data: Value, dim: Unused = None) -> Value:
    """Arrays joined side by side."""
    return P.concatenate([with_rank(x, 1) for x in data], int(any(x.ndim > 1 for x in data)))


def hstack(arrays: Iterable[Any]) -> Any:
    """Arrays joined along axis 1, or vectors end to end."""
    return call_on_all(_hstack, arrays)


@np_operator()
def _dstack(*data: Value) -> Value:
    """Arrays joined in depth."""
    return P.concatenate(list(map(with_depth, data)), 2)


def dstack(arrays: Iterable[Any]) -> Any:
    """Arrays joined along axis 2, after `atleast_3d`."""
    return call_on_all(_dstack, arrays)


@np_operator()
def _column_stack(*data: Value) -> Value:
    """Arrays joined as columns."""
    return P.concatenate([x if x.ndim > 1 else P.reshape(x, (x.size, 1)) for x in data], 1)


def column_stack(tup: Iterable[Any]) -> Any:
    """Arrays joined along axis 1; a vector is a column."""
    return call_on_all(_column_stack, tup)


def _parts(data: Value, starts: Iterable[int], axis: int) -> list[Value]:
    return [P.slice_axis(data, axis, start, stop) for start, stop in itertools.pairwise([*starts, None])]


def _part_count(indices: Ints, sections: int, **_: Any) -> int:
    return sections or len(indices)


@np_operator(outputs=_part_count)
def _split(data: Value, indices: Ints, axis: int = 1, squeeze_axis: Off = 0, sections: int = 0) -> list[Value]:
    """Equal parts, or parts that start at `indices`."""
    return _parts(data, indices, axis) if indices else P.split(data, sections, axis)


@np_operator(outputs=_part_count)
def _array_split(data: Value, indices: Ints, axis: int = 1, squeeze_axis: Off = 0, sections: int = 0) -> list[Value]:
    """Nearly equal parts, or parts that start at `indices`."""
    if not indices and sections < 1:
        raise ArgumentError(f"cannot split into {sections} parts. Ask for 1 or more.")
    each, extra = divmod(data.shape[normalize_axis(axis, data.ndim)], sections or 1)
    return _parts(data, indices or [part * each + min(part, extra) for part in range(sections)], axis)


@np_operator(outputs=_part_count)
def _hsplit(data: Value, indices: Ints, axis: int = 1, squeeze_axis: Off = 0, sections: int = 0) -> list[Value]:
    """Parts along axis 1, or along a vector. The stored `axis` has no meaning."""
    return list(_split.body(data, indices, int(data.ndim > 1), sections=sections))


_dsplit = np_operator(name="_npi_dsplit", title="dsplit", outputs=_part_count)(_split.body)


def _split_by(operator: Operator, ary: Any, cuts: Any, axis: int) -> list[Any]:
    cuts = cuts.tolist() if hasattr(cuts, "tolist") else cuts
    if isinstance(cuts, Iterable):
        return list(operator(ary, (0, *cuts), axis))
    return list(operator(ary, (), axis, sections=cuts))


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    """A number of equal parts along `axis`, or the parts between the indexes given."""
    return _split_by(_split, ary, indices_or_sections, axis)


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    """As `split`, but where the size does not divide, the first parts are one longer."""
    return _split_by(_array_split, ary, indices_or_sections, axis)


def vsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    """`split` along axis 0."""
    return _split_by(_split, ary, indices_or_sections, 0)


def hsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    """`split` along axis 1, or along a vector."""
    return _split_by(_hsplit, ary, indices_or_sections, 1)


def dsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    """`split` along axis 2."""
    return _split_by(_dsplit, ary, indices_or_sections, 2)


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
        return P.broadcast_to(slices, (*arr.shape[:axis], count, *arr.shape[axis + 1 :]))

    if int_ind is not None:
        at, new = _counted_from_front(int_ind, size, past_end=True), P.moveaxis(new, 0, axis)
        before, after = _parts(arr, (0, at), axis)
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
