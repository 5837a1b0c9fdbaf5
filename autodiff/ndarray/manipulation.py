"""Legacy operators that rearrange elements."""

from __future__ import annotations

import math
from typing import Any

from autodiff import primitives as P
from autodiff.core.axes import normalize_axes, normalize_axis, order_after_moving
from autodiff.core.dtypes import Shape
from autodiff.core.errors import ArgumentError, MXNetError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import operator
from autodiff.operators.input_checks import flat_unless, with_an_axis
from autodiff.primitives import Value

__all__ = [
    "Flatten", "Reshape", "SwapAxis", "broadcast_axes", "broadcast_axis", "broadcast_like", "broadcast_to",
    "depth_to_space", "diag", "expand_dims", "flatten", "flip", "moveaxis", "repeat", "reshape", "reshape_like",
    "reverse", "space_to_depth", "squeeze", "swapaxes", "tile", "transpose",
]  # fmt: skip


def _decode(old: Shape, codes: Shape, meanings: dict[int, str]) -> list[int]:
    """The sizes that reshape codes stand for; -1 is left to be inferred."""
    sizes: list[int] = []
    axes, pending = iter(old), iter(codes)
    for code in pending:
        match meanings.get(code):
            case "keep":
                sizes.append(next(axes))
            case "rest":
                sizes += axes
            case "merge":
                sizes.append(next(axes) * next(axes))
            case "drop":
                if next(axes) != 1:
                    raise ValueError(code)
            case "split":
                whole, first, second = next(axes), next(pending), next(pending)
                pair = whole // second if first == -1 else first, whole // first if second == -1 else second
                if math.prod(pair) != whole or min(pair) < 0:
                    raise ValueError(code)
                sizes += pair
            case _:
                sizes.append(code)
                next(axes, None)
    return sizes


def reshape_by_codes(data: Value, codes: Shape, reverse: bool, meanings: dict[int, str]) -> Value:
    """`data` in the shape that `codes` spell, for a dialect that gives them these `meanings`."""
    step = -1 if reverse else 1
    try:
        sizes = _decode(data.shape[::step], codes[::step], meanings)[::step]
    except (StopIteration, ValueError, ZeroDivisionError):
        raise ShapeError(f"the codes {codes} do not fit shape {data.shape}. See this operator's help.") from None
    return P.reshape(data, sizes)


@operator("Reshape", LEGACY, aliases=("reshape",), rearranges=True)
def Reshape(
    data: Value, shape: Ints = (), reverse: bool = False, target_shape: Ints = (), keep_highest: bool = False
) -> Value:
    """The same elements in another shape, whose entries are sizes or these codes.

    0 keeps the input's size, -1 takes what is left, -2 keeps all remaining sizes, -3 merges two, and
    -4 splits one into the next two entries. With `reverse`, the codes are matched from the right.
    The oldest files give `target_shape` instead, in which 0 takes what is left; `keep_highest` keeps the first size.
    """
    if target_shape and not shape:
        sizes = [size or -1 for size in target_shape]
        return P.reshape(data, [*data.shape[:1], *sizes[1:]] if keep_highest else sizes)
    return reshape_by_codes(data, shape, reverse, {0: "keep", -2: "rest", -3: "merge", -4: "split"})


reshape = Reshape
reshape_view = operator("_reshape_view", LEGACY, "nd.reshape", view=True)(Reshape.body)


def _axis_span(shape: Shape, begin: int | None, end: int | None) -> slice:
    first, last = (
        bound + len(shape) if bound < 0 else bound for bound in (begin or 0, len(shape) if end is None else end)
    )
    if not 0 <= first <= last <= len(shape):
        raise ShapeError(f"shape {shape} has no axes from {begin} to {end}. Give bounds in order, up to {len(shape)}.")
    return slice(first, last)


@operator("reshape_like", LEGACY)
def reshape_like(
    lhs: Value,
    rhs: Value,
    lhs_begin: int | None = None,
    lhs_end: int | None = None,
    rhs_begin: int | None = None,
    rhs_end: int | None = None,
) -> Value:
    """`lhs` in the shape of `rhs`, or with a range of its sizes replaced by a range of those of `rhs`."""
    sizes = list(lhs.shape)
    sizes[_axis_span(lhs.shape, lhs_begin, lhs_end)] = rhs.shape[_axis_span(rhs.shape, rhs_begin, rhs_end)]
    return P.reshape(lhs, sizes)


@operator("Flatten", LEGACY, aliases=("flatten",), rearranges=True)
def Flatten(data: Value) -> Value:
    """All axes but the first merged into one."""
    return P.reshape(data, (math.prod(data.shape[:1]), math.prod(data.shape[1:])))


flatten = Flatten


@operator("transpose", LEGACY, rearranges=True)
def transpose(data: Value, axes: Ints = ()) -> Value:
    """The axes in another order, reversed by default."""
    return P.transpose(data, axes or None)


@operator("expand_dims", LEGACY, rearranges=True)
def expand_dims(data: Value, axis: int) -> Value:
    """An axis of size 1 inserted at this position of the result."""
    return P.expand_dims(data, axis)


@operator("squeeze", LEGACY, rearranges=True)
def squeeze(data: Value, axis: Ints | None = None) -> Value:
    """Axes of size 1 removed; all of them by default."""
    return with_an_axis(P.squeeze(data, axis))


@operator("SwapAxis", LEGACY, aliases=("swapaxes",), rearranges=True)
def SwapAxis(data: Value, dim1: int = 0, dim2: int = 0) -> Value:
    """Two axes exchanged."""
    return P.swapaxes(data, dim1, dim2)


swapaxes = SwapAxis


def moveaxis(tensor: Any, source: Any, destination: Any) -> Any:
    """The axes `source` of an array moved to the positions `destination`, the others keeping their order."""
    try:
        source, destination = (transpose.signature.convert("axes", axes) for axes in (source, destination))
        order = order_after_moving(tensor.ndim, source, destination)
    except MXNetError as error:
        raise error.within("nd.moveaxis") from None
    return transpose(tensor, order)


@operator("reverse", LEGACY, aliases=("flip",), rearranges=True)
def reverse(data: Value, axis: Ints) -> Value:
    """The elements in the opposite order along each of `axis`."""
    return P.flip(data, axis)


flip = reverse


@operator("broadcast_to", LEGACY)
def broadcast_to(data: Value, shape: Ints = ()) -> Value:
    """`data` repeated along its axes of size 1 to fill `shape`, in which 0 keeps a size."""
    own = (0,) * (len(shape) - data.ndim) + data.shape
    return P.broadcast_to(data, [size or kept for size, kept in zip(shape, own, strict=False)])


def _stretched(data: Value, axes: Shape, sizes: Shape) -> Value:
    if len(axes) != len(sizes):
        raise ArgumentError(f"axes {axes} and sizes {sizes} do not pair up. Give equally many of each.")
    new = dict(zip(normalize_axes(axes, data.ndim), sizes, strict=True))
    return P.broadcast_to(data, [new.get(axis, size) for axis, size in enumerate(data.shape)])


@operator("broadcast_axis", LEGACY, aliases=("broadcast_axes",))
def broadcast_axis(data: Value, axis: Ints = (), size: Ints = ()) -> Value:
    """`data` repeated along each of `axis`, which has size 1, to the matching `size`."""
    return _stretched(data, axis, size)


broadcast_axes = broadcast_axis


@operator("broadcast_like", LEGACY)
def broadcast_like(lhs: Value, rhs: Value, lhs_axes: Ints | None = None, rhs_axes: Ints | None = None) -> Value:
    """`lhs` repeated to the shape of `rhs`, or along `lhs_axes` alone to the sizes of `rhs_axes`."""
    if lhs_axes is None and rhs_axes is None:
        return P.broadcast_to(lhs, rhs.shape)
    return _stretched(lhs, lhs_axes or (), tuple(rhs.shape[normalize_axis(x, rhs.ndim)] for x in rhs_axes or ()))


def _repeated(data: Value, axis: int, count: int, whole: bool) -> Value:
    """`count` copies along `axis`, of the whole axis or of each element in turn."""
    if count < 0:
        raise ArgumentError(f"cannot make {count} copies. Give a count of 0 or more.")
    new = axis if whole else axis + 1
    copies = _stretched(P.expand_dims(data, new), (new,), (count,))
    return P.reshape(copies, P.with_size(data.shape, axis, data.shape[axis] * count))


@operator("tile", LEGACY)
def tile(data: Value, reps: Ints) -> Value:
    """Copies of `data` laid side by side, `reps` of them along the last axes."""
    data = P.expand_dims(data, range(max(len(reps) - data.ndim, 0)))
    for axis, count in enumerate(reps, data.ndim - len(reps)):
        data = data if count == 1 else _repeated(data, axis, count, whole=True)
    return data


@operator("repeat", LEGACY)
def repeat(data: Value, repeats: int, axis: int | None = None) -> Value:
    """Each element `repeats` times over, along `axis` or in the flattened array."""
    data, axis = flat_unless(data, axis)
    return _repeated(data, axis, repeats, whole=False)


def _require_blocks(data: Value, block_size: int, sizes: Shape, unit: int, which: str) -> None:
    if data.ndim != 4 or block_size < 1 or any(size % unit for size in sizes):
        raise ShapeError(
            f"shape {data.shape} does not fit a block_size of {block_size}. Give (batch, channels, height, width), "
            f"with {which}."
        )


@operator("depth_to_space", LEGACY)
def depth_to_space(data: Value, block_size: int) -> Value:
    """Channels spread over squares of pixels: `(N, C * b * b, H, W)` becomes `(N, C, H * b, W * b)`."""
    _require_blocks(data, block_size, data.shape[1:2], block_size**2, "channels a multiple of block_size squared")
    (batch, depth, height, width), b = data.shape, block_size
    blocks = P.transpose(P.reshape(data, (batch, b, b, depth // b**2, height, width)), (0, 3, 4, 1, 5, 2))
    return P.reshape(blocks, (batch, depth // b**2, height * b, width * b))


@operator("space_to_depth", LEGACY)
def space_to_depth(data: Value, block_size: int) -> Value:
    """The inverse of `depth_to_space`."""
    _require_blocks(data, block_size, data.shape[2:], block_size, "height and width multiples of block_size")
    (batch, depth, height, width), b = data.shape, block_size
    blocks = P.transpose(P.reshape(data, (batch, depth, height // b, b, width // b, b)), (0, 3, 5, 1, 2, 4))
    return P.reshape(blocks, (batch, depth * b**2, height // b, width // b))


@operator("diag", LEGACY)
def diag(data: Value, k: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """The diagonal `k` above the main one, as the last axis; or, from a vector, the matrix with that diagonal."""
    if data.ndim != 1:
        return P.diagonal(data, k, axis1, axis2)
    side = data.size + abs(k)
    start = k if k >= 0 else -k * side
    target = P.region(P.spans_of((side * side,), {0: slice(start, start + data.size * (side + 1), side + 1)}))
    return P.reshape(P.place(P.full((side * side,), 0, data.dtype), [(data, target)]), (side, side))
