"""Legacy operators that cut arrays apart and join them."""

from __future__ import annotations

import builtins
import itertools
import numbers
from collections.abc import Sequence
from typing import Any

from autodiff import primitives as P
from autodiff.core.axes import normalize_axes, normalize_axis
from autodiff.core.errors import ArgumentError, OutOfRangeError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Ints, Number, OptionalInts
from autodiff.engine.operator import operator
from autodiff.operators.input_checks import require_count
from autodiff.primitives import Value

__all__ = [
    "Concat", "SliceChannel", "concat", "concatenate", "crop", "slice", "slice_axis", "slice_like", "split",
    "split_v2", "stack",
]  # fmt: skip


def _slices(data: Value, begin: OptionalInts, end: OptionalInts, step: OptionalInts) -> dict[int, builtins.slice]:
    step = step or (None,) * len(begin)
    if not len(begin) == len(end) == len(step) <= data.ndim:
        raise ShapeError(
            f"begin {begin}, end {end} and step {step} do not fit shape {data.shape}. "
            f"Give equally many of each, at most {data.ndim}."
        )
    if 0 in step:
        raise ArgumentError(f"a step cannot be 0, got {step}.")
    return dict(enumerate(map(builtins.slice, begin, end, step)))


@operator("slice", LEGACY, aliases=("crop",), rearranges=True)
def slice(data: Value, begin: OptionalInts, end: OptionalInts, step: OptionalInts = ()) -> Value:
    """A copy of `data[begin[0]:end[0]:step[0], begin[1]:end[1]:step[1], ...]`."""
    return P.sliced(data, _slices(data, begin, end, step))


crop = slice


@operator("_slice_assign", LEGACY, "nd.slice_assign", aliases=("_crop_assign",))
def slice_assign(lhs: Value, rhs: Value, begin: OptionalInts, end: OptionalInts, step: OptionalInts = ()) -> Value:
    """`lhs` with the elements that `slice` would read replaced by `rhs`."""
    return P.place(lhs, [(rhs, P.region(P.spans_of(lhs.shape, _slices(lhs, begin, end, step))))])


@operator("_slice_assign_scalar", LEGACY, "nd.slice_assign_scalar", aliases=("_crop_assign_scalar",))
def slice_assign_scalar(
    data: Value, scalar: Number, begin: OptionalInts, end: OptionalInts, step: OptionalInts = ()
) -> Value:
    """`data` with the elements that `slice` would read replaced by `scalar`."""
    filled: Value = slice_assign.body(data, P.cast(scalar, data.dtype), begin, end, step)
    return filled


@operator("slice_axis", LEGACY, rearranges=True)
def slice_axis(data: Value, axis: int, begin: int, end: int | None) -> Value:
    """The elements from `begin` up to `end` along one axis. Unlike a Python slice, the bounds must lie within it."""
    size = data.shape[normalize_axis(axis, data.ndim)]
    first, last = (bound + size if bound < 0 else bound for bound in (begin, size if end is None else end))
    if not 0 <= first <= last <= size:
        raise OutOfRangeError(
            f"cannot take {begin}:{end} from axis {axis} of shape {data.shape}. "
            f"Give bounds in order, from {-size} to {size}."
        )
    return P.slice_axis(data, axis, first, last)


@operator("slice_like", LEGACY)
def slice_like(data: Value, shape_like: Value, axes: Ints = ()) -> Value:
    """The start of `data`, cut to the sizes of `shape_like` on `axes`, or on every axis."""
    chosen = normalize_axes(axes or None, data.ndim)
    fits = all(axis < shape_like.ndim and shape_like.shape[axis] <= data.shape[axis] for axis in chosen)
    if not fits or not (axes or data.ndim == shape_like.ndim):
        raise ShapeError(
            f"cannot cut {data.shape} to {shape_like.shape} on axes {chosen}. "
            "Name axes that both have, and on which data is at least as large."
        )
    return P.sliced(data, {axis: builtins.slice(shape_like.shape[axis]) for axis in chosen})


def _parts(parts: list[Value], axis: int, squeeze_axis: bool) -> Value | list[Value]:
    parts = [P.squeeze(part, axis) for part in parts] if squeeze_axis else parts
    return parts[0] if len(parts) == 1 else parts


@operator("SliceChannel", LEGACY, aliases=("split",), outputs=lambda num_outputs, **_: num_outputs, rearranges=True)
def SliceChannel(data: Value, num_outputs: int, axis: int = 1, squeeze_axis: bool = False) -> Value | list[Value]:
    """A list of equal parts along `axis`, or the part itself if there is one. `squeeze_axis` drops that axis."""
    return _parts(P.split(data, num_outputs, axis), axis, squeeze_axis)


split = SliceChannel


@operator(
    "_split_v2", LEGACY, "nd.split_v2", outputs=lambda indices, sections, **_: sections or len(indices), rearranges=True
)
def _split_v2(
    data: Value, indices: Ints, axis: int = 1, squeeze_axis: bool = False, sections: int = 0
) -> Value | list[Value]:
    """Equal `sections` along `axis`, or the parts that start at `indices`."""
    if sections or not indices:
        return _parts(P.split(data, sections, axis), axis, squeeze_axis)
    edges = [*indices, data.shape[normalize_axis(axis, data.ndim)]]
    if edges != sorted(edges) or edges[0] < 0:
        raise OutOfRangeError(
            f"cannot cut axis {axis} of {data.shape} at {indices[1:]}. Give ascending indexes from 0 to {edges[-1]}."
        )
    return _parts([P.slice_axis(data, axis, *edge) for edge in itertools.pairwise(edges)], axis, squeeze_axis)


def split_v2(ary: Any, indices_or_sections: Any, axis: int = 0, squeeze_axis: bool = False, **kwargs: Any) -> Any:
    """`split` into that many equal parts, or at each index of a tuple."""
    if isinstance(indices_or_sections, numbers.Number | str):
        return _split_v2(ary, (), axis, squeeze_axis, indices_or_sections, **kwargs)
    return _split_v2(ary, (0, *indices_or_sections), axis, squeeze_axis, **kwargs)


@operator("Concat", LEGACY, aliases=("concat", "_rnn_param_concat"), precision="widest")
def Concat(*data: Value, dim: int = 1, num_args: int | None = None) -> Value:
    """Arrays joined along the axis `dim`."""
    require_count(data, num_args)
    return P.concatenate(data, dim)


concat = Concat


def concatenate(arrays: Sequence[Any], axis: int = 0, always_copy: bool = True) -> Any:
    """A list of arrays joined along `axis`. Without `always_copy`, a lone array is returned as it is."""
    return arrays[0] if len(arrays) == 1 and not always_copy else Concat(*arrays, dim=axis)


@operator("stack", LEGACY, precision="widest")
def stack(*data: Value, axis: int = 0, num_args: int | None = None) -> Value:
    """Arrays of one shape joined along a new axis."""
    require_count(data, num_args)
    return P.stack(data, axis)
