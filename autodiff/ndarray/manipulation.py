"""Legacy operators that rearrange elements."""

from __future__ import annotations

import math

from autodiff import primitives as P
from autodiff.core.dtypes import Shape
from autodiff.core.errors import ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import operator
from autodiff.primitives import Value

__all__ = ["Flatten", "Reshape", "expand_dims", "flatten", "reshape", "transpose"]


def _decode(old: Shape, codes: Shape) -> list[int]:
    """The sizes that reshape codes stand for; -1 is left to be inferred."""
    sizes, axis, pending = [], 0, iter(codes)
    for code in pending:
        if code == -2:
            sizes += old[axis:]
            axis = len(old)
            continue
        if code == -3:
            sizes.append(old[axis] * old[axis + 1])
            axis += 1
        elif code == -4:
            first, second = next(pending), next(pending)
            first, second = (
                old[axis] // second if first == -1 else first,
                old[axis] // first if second == -1 else second,
            )
            if first * second != old[axis] or first < 0:
                raise ValueError(code)
            sizes += [first, second]
        else:
            sizes.append(old[axis] if code == 0 else code)
        axis += 1
    return sizes


@operator("Reshape", LEGACY, aliases=("reshape",))
def Reshape(data: Value, shape: Ints, reverse: bool = False) -> Value:
    """The same elements in another shape, whose entries are sizes or these codes.

    0 keeps the input's size, -1 takes what is left, -2 keeps all remaining sizes, -3 merges two, and
    -4 splits one into the next two entries. With `reverse`, the codes are matched from the right.
    """
    step = -1 if reverse else 1
    try:
        sizes = _decode(data.shape[::step], shape[::step])[::step]
    except (IndexError, StopIteration, ValueError, ZeroDivisionError):
        raise ShapeError(
            f"the codes {shape} do not fit shape {data.shape}. See the list of codes in help(nd.reshape)."
        ) from None
    return P.reshape(data, sizes)


reshape = Reshape
reshape_view = operator("_reshape_view", LEGACY, "nd.reshape", view=True)(Reshape.body)


@operator("Flatten", LEGACY, aliases=("flatten",))
def Flatten(data: Value) -> Value:
    """All axes but the first merged into one."""
    return P.reshape(data, (math.prod(data.shape[:1]), math.prod(data.shape[1:])))


flatten = Flatten


@operator("transpose", LEGACY)
def transpose(data: Value, axes: Ints = ()) -> Value:
    """The axes in another order, reversed by default."""
    return P.transpose(data, axes or None)


@operator("expand_dims", LEGACY)
def expand_dims(data: Value, axis: int) -> Value:
    """An axis of size 1 inserted at this position of the result."""
    return P.expand_dims(data, axis)
