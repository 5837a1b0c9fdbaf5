"""NumPy-mode operators that join and split arrays."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

from autodiff import primitives as P
from autodiff.core.axes import normalize_axis
from autodiff.core.errors import ArgumentError
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import Operator
from autodiff.numpy.declaration import Off, Unused, call_on_all, flat, np_operator
from autodiff.numpy.manipulation import with_depth, with_rank
from autodiff.primitives import Value

__all__ = [
    "append", "array_split", "column_stack", "concat", "concatenate", "dsplit", "dstack", "hsplit", "hstack",
    "row_stack", "split", "stack", "vsplit", "vstack",
]  # fmt: skip


@np_operator(precision="widest")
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


@np_operator(precision="widest")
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


@np_operator(outputs=_part_count, rearranges=True)
def _split(data: Value, indices: Ints, axis: int = 1, squeeze_axis: Off = 0, sections: int = 0) -> list[Value]:
    """Equal parts, or parts that start at `indices`."""
    return _parts(data, indices, axis) if indices else P.split(data, sections, axis)


@np_operator(outputs=_part_count, rearranges=True)
def _array_split(data: Value, indices: Ints, axis: int = 1, squeeze_axis: Off = 0, sections: int = 0) -> list[Value]:
    """Nearly equal parts, or parts that start at `indices`."""
    if not indices and sections < 1:
        raise ArgumentError(f"cannot split into {sections} parts. Ask for 1 or more.")
    each, extra = divmod(data.shape[normalize_axis(axis, data.ndim)], sections or 1)
    return _parts(data, indices or [part * each + min(part, extra) for part in range(sections)], axis)


@np_operator(outputs=_part_count, rearranges=True)
def _hsplit(data: Value, indices: Ints, axis: int = 1, squeeze_axis: Off = 0, sections: int = 0) -> list[Value]:
    """Parts along axis 1, or along a vector. The stored `axis` has no meaning."""
    return list(_split.body(data, indices, int(data.ndim > 1), sections=sections))


_dsplit = np_operator(name="_npi_dsplit", title="dsplit", outputs=_part_count, rearranges=True)(_split.body)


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
