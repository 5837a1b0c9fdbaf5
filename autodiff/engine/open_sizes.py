"""Arrays made with a size of 0, as in `nd.zeros((0, 8))`, which MXNet 1.x's Symbols take for a size to be inferred.

Such an array is empty, and so is what is computed from it. Each can be made again, once a call shows the size.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from autodiff.core.dtypes import Shape
from autodiff.core.errors import ShapeError
from autodiff.engine.array import Array
from autodiff.engine.signature import Attrs

Call: TypeAlias = Callable[[list[Any], Attrs], Any]  # an operator's `apply`


def is_open(x: object) -> bool:
    """Whether it is an array that can be made again with other sizes in place of its zeros."""
    return hasattr(x, "_remake")


def sized_by(x: Any, other: Any) -> Any:
    """`x`, with any sizes that were left open taken from the same axes of `other`."""
    if not (is_open(x) and isinstance(other, Array) and other.size and other.ndim == x.ndim):
        return x
    return x._remake(tuple(size or known for size, known in zip(x.shape, other.shape, strict=True)))


def applied(call: Call, inputs: list[Any], attrs: Attrs) -> Any:
    """Make a call. If it refuses open inputs, they take their sizes from the first other input that will do."""
    try:
        return call(inputs, attrs)
    except ShapeError:
        for other in inputs if any(map(is_open, inputs)) else ():
            with contextlib.suppress(ShapeError):
                closed = [sized_by(x, other) for x in inputs]
                if not any(map(is_open, closed)):
                    return call(closed, attrs)
        raise


def leave_open(made: Any, call: Call, inputs: Sequence[Any], attrs: Attrs) -> None:
    """Let the empty results of a call be made again: those of open inputs, or of a `shape` with a 0."""
    results = made if isinstance(made, list) else [made]
    for position, result in enumerate(results):
        if isinstance(result, Array) and 0 in result.shape:
            choice = position if isinstance(made, list) else None
            result._remake = functools.partial(_again, call, inputs, attrs, choice, result.shape.index(0))


def _again(call: Call, inputs: Sequence[Any], attrs: Attrs, choice: int | None, axis: int, shape: Shape) -> Any:
    if not inputs:
        return call([], attrs | {"shape": shape})
    made = call([x._remake(tuple(n or shape[axis] for n in x.shape)) if is_open(x) else x for x in inputs], attrs)
    return made if choice is None else made[choice]
