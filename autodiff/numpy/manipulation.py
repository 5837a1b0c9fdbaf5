"""NumPy-mode operators that reshape, reorder and repeat elements. As in MXNet, their results are copies."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as onp

from autodiff import primitives as P
from autodiff.core.axes import broadcast_shapes, normalize_axes, normalize_axis, order_after_moving
from autodiff.core.dtypes import INT64
from autodiff.core.errors import ArgumentError, AxisError, ShapeError
from autodiff.engine.array import Array
from autodiff.engine.attributes import Ints
from autodiff.numpy.declaration import along_or_flat, call_on_all, flat, lenient_axis, np_operator
from autodiff.primitives import Value

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_to", "expand_dims", "flip", "fliplr",
    "flipud", "moveaxis", "permute_dims", "ravel", "repeat", "reshape", "resize", "roll", "rollaxis", "rot90",
    "squeeze", "swapaxes", "tile", "transpose",
]  # fmt: skip

_SAME_SIZE = -2  # in the shape given to `broadcast_to`


@np_operator("a newshape order out", name="_np_reshape", rearranges=True)
def reshape(a: Value, newshape: Ints, *, order: Literal["C"] = "C") -> Value:
    """The same elements in another shape. One size may be -1, and 0 means an empty axis."""
    return P.reshape(a, newshape)


reshape_view = np_operator(name="_npi_reshape_view", title="ndarray.reshape_view", view=True)(reshape.body)


def ravel(x: Any, order: str = "C") -> Any:
    """The elements along one axis."""
    return reshape(x, -1, order)


@np_operator(aliases=("_np_transpose",), rearranges=True)
def transpose(a: Value, axes: Ints | None = None) -> Value:
    """The axes in another order, reversed by default."""
    return P.transpose(a, axes)


permute_dims = transpose


@np_operator(rearranges=True)
def _swapaxes(data: Value, dim1: int = 0, dim2: int = 0) -> Value:
    """Two axes exchanged."""
    return P.swapaxes(data, dim1, dim2)


def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    """Two axes exchanged."""
    return _swapaxes(a, axis1, axis2)


@np_operator(aliases=("_np_moveaxis",), rearranges=True)
def moveaxis(a: Value, source: Ints, destination: Ints) -> Value:
    """Some axes moved to new places, the others keeping their order."""
    return P.transpose(a, order_after_moving(a.ndim, source, destination))


@np_operator(rearranges=True)
def rollaxis(a: Value, axis: int, start: int = 0) -> Value:
    """One axis moved to just before the axis `start`."""
    axis = normalize_axis(axis, a.ndim)
    if not -a.ndim <= start <= a.ndim:
        raise AxisError(f"start {start} is out of range for {a.ndim} dimensions. Use one from {-a.ndim} to {a.ndim}.")
    start += a.ndim if start < 0 else 0
    return P.moveaxis(a, axis, start - (axis < start))


@np_operator(rearranges=True)
def _expand_dims(data: Value, axis: int) -> Value:
    """An axis of size 1 inserted."""
    return P.expand_dims(data, axis)


@np_operator(title="expand_dims", rearranges=True)
def _expand_many_dims(data: Value, axis: Ints) -> Value:
    """Axes of size 1 inserted, which MXNet's operator cannot do at once."""
    return P.expand_dims(data, axis)


def expand_dims(a: Any, axis: Any) -> Any:
    """Axes of size 1 inserted at these positions of the result."""
    return (_expand_many_dims if isinstance(axis, tuple | list) else _expand_dims)(a, axis)


@np_operator("a axis out", aliases=("_np_squeeze",), rearranges=True)
def squeeze(a: Value, axis: Ints | None = None) -> Value:
    """Axes of size 1 removed; all of them by default."""
    return P.squeeze(a, lenient_axis(a, axis))


def with_rank(x: Value, ndim: int) -> Value:
    """`x` with leading axes of size 1, until it has at least `ndim`."""
    return P.expand_dims(x, range(max(ndim - x.ndim, 0)))


def with_depth(x: Value) -> Value:
    """`x` with at least three axes: a vector is a row, and a matrix has depth 1."""
    return x if x.ndim > 2 else P.expand_dims(with_rank(x, 2), 2)


@np_operator(aliases=("_np_atleast_1d",))
def _atleast_1d(data: Value, num_args: Literal[1]) -> Value:
    """`data` with at least one axis."""
    return with_rank(data, 1)


@np_operator(aliases=("_np_atleast_2d",))
def _atleast_2d(data: Value, num_args: Literal[1]) -> Value:
    """`data` with at least two axes."""
    return with_rank(data, 2)


@np_operator(aliases=("_np_atleast_3d",))
def _atleast_3d(data: Value, num_args: Literal[1]) -> Value:
    """`data` with at least three axes."""
    return with_depth(data)


def _for_each(operator: Any, arrays: tuple[Any, ...]) -> Any:
    return operator(arrays[0], 1) if len(arrays) == 1 else [operator(x, 1) for x in arrays]


def atleast_1d(*arys: Any) -> Any:
    """Each array with at least one axis; several come as a list."""
    return _for_each(_atleast_1d, arys)


def atleast_2d(*arys: Any) -> Any:
    """Each array with at least two axes, the new ones leading; several come as a list."""
    return _for_each(_atleast_2d, arys)


def atleast_3d(*arys: Any) -> Any:
    """Each array with at least three axes, so that (n,) becomes (1, n, 1); several come as a list."""
    return _for_each(_atleast_3d, arys)


@np_operator()
def broadcast_to(array: Value, shape: Ints) -> Value:
    """The array repeated to fill `shape`, in which -2 keeps an axis's size."""
    own = dict(enumerate(array.shape, len(shape) - array.ndim))
    return P.broadcast_to(
        array, [own.get(axis, size) if size == _SAME_SIZE else size for axis, size in enumerate(shape)]
    )


@np_operator(outputs=lambda count: count)
def _broadcast_arrays(*data: Value, count: int) -> list[Value]:
    """`count` arrays stretched to one shape."""
    return [P.broadcast_to(x, broadcast_shapes(*[y.shape for y in data])) for x in data]


def broadcast_arrays(*args: Any) -> list[Any]:
    """The arrays, each stretched to the shape that they broadcast to together."""
    return list(call_on_all(_broadcast_arrays, args, count=len(args))) if args else []


@np_operator(rearranges=True)
def _flip(data: Value, axis: Ints | None) -> Value:
    """The order of elements reversed."""
    return P.flip(data, axis)


def flip(m: Any, axis: Any = None, out: Any = None) -> Any:
    """The order of elements reversed along `axis`, or along all."""
    return _flip(m, axis, out=out)


def fliplr(m: Any) -> Any:
    """The order of the columns reversed."""
    return flip(m, 1)


def flipud(m: Any) -> Any:
    """The order of the rows reversed."""
    return flip(m, 0)


@np_operator(rearranges=True)
def _rot90(data: Value, k: int, axes: Ints) -> Value:
    """Quarter turns in a plane."""
    if len(axes) != 2:
        raise ArgumentError(f"axes {axes} name no plane. Give two.")
    first, second = normalize_axes(axes, data.ndim)
    for _ in range(k % 4):
        data = P.swapaxes(P.flip(data, second), first, second)
    return data


def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    """`k` quarter turns, from the first of `axes` towards the second."""
    return _rot90(m, k, axes)


@np_operator(aliases=("_np_roll",))
def roll(a: Value, shift: Ints, axis: Ints | None = None) -> Value:
    """Elements moved on by `shift` along each axis, or in the flattened array; those pushed out come back in front."""
    rolled, axes = (flat(a), (0,)) if axis is None else (a, axis)
    if len(shift) != len(axes) and 1 not in (len(shift), len(axes)):
        raise ShapeError(f"shifts {shift} do not fit axes {axes}. Give one shift, or one for each axis.")
    for by, along in zip(shift * (len(axes) if len(shift) == 1 else 1), axes * len(shift), strict=False):
        cut = -by % max(rolled.shape[normalize_axis(along, rolled.ndim)], 1)
        if cut:
            rolled = P.concatenate([P.slice_axis(rolled, along, cut, None), P.slice_axis(rolled, along, 0, cut)], along)
    return P.reshape(rolled, a.shape)


def _require_counts(counts: Ints) -> None:
    if min(counts, default=0) < 0:
        raise ArgumentError(f"the counts {counts} include a negative one. Use 0 or more.")


def tiled(x: Value, reps: Ints) -> Value:
    """`x` laid side by side, as many times along each of its last axes as `reps` says."""
    _require_counts(reps)
    x = with_rank(x, len(reps))
    pairs = list(zip((1,) * (x.ndim - len(reps)) + reps, x.shape, strict=True))
    copies = P.broadcast_to(P.expand_dims(x, range(0, 2 * x.ndim, 2)), [size for pair in pairs for size in pair])
    return P.reshape(copies, map(math.prod, pairs))


@np_operator()
def tile(A: Value, reps: Ints) -> Value:
    """The whole array repeated, as many times along each of its last axes as `reps` says."""
    return tiled(A, reps)


@np_operator(title="repeat", aliases=("_npi_repeat", "_np_repeat"))
def _repeats(data: Value, repeats: Ints, axis: int | None = None) -> Value:
    """Each slice repeated by its own count, or all by one."""
    data, axis = along_or_flat(data, axis)
    before, size, after = data.shape[:axis], data.shape[axis], data.shape[axis + 1 :]
    _require_counts(repeats)
    if len(repeats) == 1:
        copies = P.broadcast_to(P.expand_dims(data, axis + 1), (*before, size, *repeats, *after))
        return P.reshape(copies, (*before, size * repeats[0], *after))
    if len(repeats) != size:
        raise ShapeError(f"{len(repeats)} counts do not fit {size} slices. Give one count, or one for each.")
    return P.take(data, P.constant(onp.repeat(onp.arange(size), onp.array(repeats, INT64)), INT64), axis)


def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    """Each slice along `axis`, or each element, repeated; `repeats` is one count, or one for each."""
    if not axis or (isinstance(a, Array) and not a.shape):
        return _repeats(a, repeats, axis)
    # MXNet 2.0's operator is right only on axis 0, and an exported graph must run there too.
    return swapaxes(_repeats(swapaxes(a, 0, axis), repeats, 0), 0, axis)


@np_operator()
def resize(a: Value, new_shape: Ints) -> Value:
    """The flattened elements, repeated or cut to fill `new_shape`; zeros if there are none."""
    blank = P.full(new_shape, 0, a.dtype)
    if not a.size:
        return blank
    return P.reshape(P.slice_axis(tiled(flat(a), (-(-blank.size // a.size),)), 0, 0, blank.size), new_shape)
