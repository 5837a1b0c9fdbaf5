"""Checks of the number and the shapes of an operator's inputs."""

from __future__ import annotations

from collections.abc import Sequence

from autodiff import primitives as P
from autodiff.core.axes import normalize_axis
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.primitives import Value


def require_count(arrays: Sequence[Value], count: int | None, name: str = "num_args") -> None:
    """Refuse a call that has no arrays, or not as many as its attribute `name` says."""
    if not arrays or count not in (None, len(arrays)):
        raise ArgumentError(
            f"got {len(arrays)} arrays, but " + (f"{name} is {count}." if arrays else "needs at least one.")
        )


def require_shape(name: str, x: Value, *sizes: int | str) -> None:
    """Raise unless `x` has these sizes; a name stands for any size."""
    if x.ndim != len(sizes) or any(
        isinstance(want, int) and want != has for want, has in zip(sizes, x.shape, strict=True)
    ):
        raise ShapeError(f"{name} has shape {x.shape}. Give it the shape ({', '.join(map(str, sizes))}).")


def flat_unless(data: Value, axis: int | None) -> tuple[Value, int]:
    """The array and the axis to work along, where None stands for the flattened array."""
    return (P.reshape(data, (data.size,)), 0) if axis is None else (data, normalize_axis(axis, data.ndim))


def with_an_axis(result: Value) -> Value:
    """`result`, with shape `(1,)` for `()`. Legacy operators that drop axes keep one, even under NumPy shapes."""
    return result if result.ndim else P.reshape(result, (1,))
