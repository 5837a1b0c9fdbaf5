"""What an index key selects, by NumPy's rules: the bodies of the indexing operators.

A key is stored as a tuple of: integers; `(start, stop, step)`; None; "..."; "array", which takes the
next index input; and `("mask", *shape)`, which takes the positions where a boolean mask held.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np

from autodiff import primitives as P
from autodiff.core.dtypes import BOOL, Shape
from autodiff.core.errors import ArgumentError, OutOfRangeError, ShapeError
from autodiff.engine.attributes import Parsed, literal
from autodiff.primitives import Value


def is_index(item: object) -> TypeGuard[int]:
    """Whether it is an integer or a formula for one, and no bool."""
    return item.__class__ is int


def _parse_key(key: Any) -> tuple[Any, ...]:
    items = tuple(literal(key))
    for item in items:
        mask = type(item) is tuple and item[:1] == ("mask",) and all(map(is_index, item[1:]))
        span = type(item) is tuple and len(item) == 3 and all(x is None or is_index(x) for x in item)
        if not (mask or span or is_index(item) or item in (None, "...", "array")):
            raise ValueError(item)
    return items


IndexKey: TypeAlias = Annotated[tuple[Any, ...], Parsed(_parse_key, "an index key")]


class MaskedShapeError(ShapeError):
    """The shape of a result was asked for, and depends on the values of a mask."""


def _is_mask(item: object) -> bool:
    return type(item) is tuple and item[0] == "mask"


class _Selection(NamedTuple):
    """A key resolved against a shape: slice, reshape, then gather along some axes."""

    slices: dict[int, slice]
    shape: list[int]
    gathered: dict[int, Value]
    position: int  # where the index arrays' axes go in the result


def _axes_used(item: Any) -> int:
    if _is_mask(item):
        return len(item) - 1
    return int(item not in (None, "..."))


def _arrays_used(item: Any) -> int:
    if _is_mask(item):
        return max(len(item) - 1, 1)
    return int(item == "array")


def _resolve(shape: Shape, key: tuple[Any, ...], indexes: Sequence[Value]) -> _Selection:
    used = sum(map(_axes_used, key))
    if used > len(shape) or key.count("...") > 1:
        raise OutOfRangeError(f"{used} indexes do not fit shape {shape}. Give at most {len(shape)}, and one `...`.")
    if len(indexes) != sum(map(_arrays_used, key)):
        raise ArgumentError(f"the key {key} does not take {len(indexes)} index arrays.")
    if any(index.dtype == BOOL for index in indexes):  # arrays' masks have become positions by now
        raise MaskedShapeError("a boolean index selects a number of elements that depends on its values. Use where.")
    slices: dict[int, slice] = {}
    sizes: list[int] = []
    gathered: dict[int, Value] = {}
    advanced: list[tuple[int, int]] = []  # (place in the key, place in the result) of integers and arrays
    arrays = iter(indexes)
    axis = 0
    for place, item in enumerate(key if "..." in key else (*key, "...")):
        if item is None:
            sizes.append(1)
        elif item == "...":
            sizes += shape[axis : axis + len(shape) - used]
            axis += len(shape) - used
        elif is_index(item):
            if not -shape[axis] <= item < shape[axis]:
                raise OutOfRangeError(f"index {item} is out of range for axis {axis} of shape {shape}.")
            advanced.append((place, len(sizes)))
            slices[axis] = slice(item, item + 1 or None)
            axis += 1
        elif item == "array" or _is_mask(item):
            covered = shape[axis : axis + _axes_used(item)]
            if item != "array" and item[1:] != covered:
                raise OutOfRangeError(f"a mask of shape {item[1:]} does not fit the axes {covered} of shape {shape}.")
            advanced.append((place, len(sizes)))
            for size in covered or (1,):
                gathered[len(sizes)] = P.as_index(next(arrays), size)
                sizes.append(size)
            axis += len(covered)
        else:
            if item[2] == 0:
                raise ArgumentError("a slice's step cannot be 0.")
            slices[axis] = slice(*item)
            sizes.append(P.Span.of(shape[axis], slices[axis]).length)
            axis += 1
    adjacent = advanced and advanced[-1][0] - advanced[0][0] == len(advanced) - 1
    return _Selection(slices, sizes, gathered, advanced[0][1] if adjacent else 0)


def _gathered_first(selection: _Selection) -> list[int]:
    return [*selection.gathered, *[axis for axis in range(len(selection.shape)) if axis not in selection.gathered]]


def _result_order(selection: _Selection, ndim: int) -> list[int]:
    """The transpose that moves the index arrays' axes from the front to their place."""
    count = ndim - len(selection.shape) + len(selection.gathered)
    position = selection.position
    return [*range(count, count + position), *range(count), *range(count + position, ndim)]


def selected(data: Value, *indexes: Value, key: IndexKey) -> Value:
    """The elements that a key selects."""
    selection = _resolve(data.shape, key, indexes)
    picked = P.reshape(P.sliced(data, selection.slices), selection.shape)
    if list(selection.gathered) == [selection.position]:
        return P.take(picked, selection.gathered[selection.position], selection.position)
    if selection.gathered:
        picked = P.gather_nd(P.transpose(picked, _gathered_first(selection)), list(selection.gathered.values()))
        picked = P.transpose(picked, _result_order(selection, picked.ndim))
    return picked


def _fitted(value: Value, shape: Sequence[int]) -> Value:
    extra = value.ndim - len(shape)
    try:
        return P.broadcast_to(P.squeeze(value, range(max(extra, 0))), shape)
    except ShapeError:
        raise ShapeError(f"values of shape {value.shape} do not broadcast to the {tuple(shape)} selected.") from None


def replaced(data: Value, value: Value, *indexes: Value, key: IndexKey) -> Value:
    """`data` with the elements that a key selects replaced."""
    selection = _resolve(data.shape, key, indexes)
    target = P.region(P.spans_of(data.shape, selection.slices))
    old = P.reshape(target.of(data), selection.shape)
    if selection.gathered:
        order = _gathered_first(selection)
        arrays = list(selection.gathered.values())
        front = P.transpose(old, order)
        read = P.gather_nd(front, arrays)
        moved = _result_order(selection, read.ndim)
        updates = P.transpose(_fitted(value, P.transpose(read, moved).shape), np.argsort(moved).tolist())
        value = P.transpose(P.scatter_nd(front, arrays, updates), np.argsort(order).tolist())
    return P.place(data, [(P.reshape(_fitted(value, selection.shape), target.of(data).shape), target)])


def filled(data: Value, mask: Value, value: Value) -> Value:
    """`data` with one value wherever a mask over its first axes holds."""
    if mask.shape != data.shape[: mask.ndim]:
        raise OutOfRangeError(f"a mask of shape {mask.shape} does not fit the first axes of shape {data.shape}.")
    chosen = P.expand_dims(mask, range(mask.ndim, data.ndim))
    return P.where(chosen, P.cast(P.reshape(value, ()), data.dtype), data)


def mask_positions(mask: Value) -> Any:
    """Where a mask holds, as one index array for each axis."""
    return list(np.nonzero(np.atleast_1d(mask)))  # type: ignore[call-overload]
