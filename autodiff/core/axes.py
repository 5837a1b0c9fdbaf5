"""Checked arithmetic on axes, shapes and strides."""

from __future__ import annotations

from collections.abc import Iterable

from autodiff.core.dtypes import Shape
from autodiff.core.errors import ArgumentError, AxisError, ShapeError


def normalize_axis(axis: int, ndim: int) -> int:
    """`axis` counted from the front."""
    if not -ndim <= axis < ndim:
        remedy = f"Use one from {-ndim} to {ndim - 1}." if ndim else "A 0-d array has no axes."
        raise AxisError(f"axis {axis} is out of range for {ndim} dimensions. {remedy}")
    return axis % ndim


def normalize_axes(axes: int | Iterable[int] | None, ndim: int) -> Shape:
    """Distinct axes counted from the front, in the order given; None means all."""
    if axes is None:
        return tuple(range(ndim))
    given = (axes,) if isinstance(axes, int) else tuple(axes)
    found = tuple([axis if 0 <= axis < ndim else normalize_axis(axis, ndim) for axis in given])
    if len(set(found)) < len(found):
        raise ArgumentError(f"axes {given} repeat an axis. Name each once.")
    return found


def broadcast_shapes(*shapes: Shape) -> Shape:
    """The shape that all of `shapes` stretch to."""
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                raise ShapeError(
                    f"shapes {' and '.join(map(str, shapes))} do not broadcast. "
                    "Counting from the last axis, sizes must be equal or 1."
                )
    return tuple(result)


def dense_strides(shape: Shape, order: Iterable[int] | None = None) -> Shape:
    """Strides in elements of a gapless array whose axes lie in `order`, outermost first."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else list(order)):
        strides[axis] = step
        step *= shape[axis]
    return tuple(strides)


def is_contiguous(shape: Shape, strides: Shape) -> bool:
    """Whether `strides` walk `shape` in C order without gaps."""
    return all(size == 1 or a == b for size, a, b in zip(shape, strides, dense_strides(shape), strict=True))


def order_after_moving(ndim: int, source: Shape, destination: Shape) -> list[int]:
    """The transpose that moves the axes `source` to `destination`, the others keeping their order."""
    if len(source) != len(destination):
        raise ArgumentError(f"cannot move axes {source} to {destination}. Give one destination for each.")
    moved = dict(zip(normalize_axes(destination, ndim), normalize_axes(source, ndim), strict=True))
    others = (axis for axis in range(ndim) if axis not in moved.values())
    return [moved[place] if place in moved else next(others) for place in range(ndim)]
