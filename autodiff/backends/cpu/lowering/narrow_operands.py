"""Finding that a float32 operand is only bfloat16 or bytes, widened; and rebuilding it in a narrow dtype."""

from __future__ import annotations

from collections.abc import Callable

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT32, INT8, UINT8, DType, is_bfloat16
from autodiff.primitives import Kind, Value

_MOST_MOVES = 24  # between a cast and the product that reads it


def is_cast(x: Value) -> bool:
    """Whether `x` is another value in a new dtype."""
    return x.primitive is P.PRIMITIVES["cast"]


def _moves_elements(x: Value) -> bool:
    """Whether `x` is a view, a copy or a padded form of its last input."""
    if x.primitive.kind is Kind.PLACEMENT:
        return len(x.inputs) == 2 and not x.params["accumulate"]
    return x.primitive.kind in (Kind.VIEW, Kind.LAYOUT)


def _beneath_views(x: Value) -> Value:
    while x.primitive.kind is Kind.VIEW:
        (x,) = x.inputs
    return x


def _holds(dtype: DType, fill: Value) -> bool:
    number = P.uniform_value(fill)
    if number is None:
        return is_cast(fill) and fill.inputs[0].dtype == dtype
    return number == 0 or (dtype == UINT8 and number in range(256))


def narrow_dtype(x: Value) -> DType | None:
    """The dtype that the elements of `x` were widened from, if it is bfloat16, int8 or uint8."""
    fills: list[Value] = []
    for _ in range(_MOST_MOVES if x.dtype == FLOAT32 else 0):
        if not _moves_elements(x):
            break
        fills += map(_beneath_views, x.inputs[:-1])
        x = x.inputs[-1]
    if x.dtype != FLOAT32 or not is_cast(x):
        return None
    dtype = x.inputs[0].dtype
    is_narrow = is_bfloat16(dtype) or dtype in (INT8, UINT8)
    return dtype if is_narrow and all(_holds(dtype, fill) for fill in fills) else None


def rebuilt(x: Value, dtype: DType, convert: Callable[[Value], Value]) -> Value:
    """`x`, whose `narrow_dtype` is `dtype`, with an elementwise `convert` where it has a widening cast.

    That comes before any padding or windows, so each element is converted once.
    """
    if _moves_elements(x):
        return x.primitive(*[rebuilt(part, dtype, convert) for part in x.inputs], **x.params)
    return convert(x.inputs[0] if is_cast(x) and x.inputs[0].dtype == dtype else P.cast(x, dtype))
