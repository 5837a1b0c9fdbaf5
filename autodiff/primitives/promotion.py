"""How elementwise primitives are declared: broadcasting, promotion, `cast` and `where`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self, TypeVar

import numpy as np

from autodiff.core import dtypes
from autodiff.core.axes import broadcast_shapes
from autodiff.core.dtypes import BOOL, FLOAT32, INT8, DType, Scalar, is_float, is_half
from autodiff.core.errors import ArgumentTypeError
from autodiff.ir.sources import constant
from autodiff.ir.value import Kind, Primitive, Spec, Term, Value


class Lanes(Protocol):
    """A vector register, as a kernel form sees it.

    It has Python's arithmetic, bitwise and ordering operators, which take lanes of its own dtype or
    numbers. Integer division and shifts are total, as NumPy's are.
    """

    dtype: DType

    def call(self, function: str, *others: Any) -> Self:
        """Apply a function of C's maths library, by its name there."""

    def equals(self, other: Any) -> Self:
        """Compare for equality."""

    def select(self, if_true: Any, if_false: Any) -> Self:
        """Choose lane by lane."""

    def cast(self, dtype: DType) -> Self:
        """Convert as NumPy's `astype` does."""


def calls(function: str) -> Callable[..., Lanes]:
    """The kernel form that is one function of C's maths library."""
    return lambda x, *others: x.call(function, *others)


def common_dtype(*terms: Term) -> DType:
    """The dtype that values and Python numbers promote to."""
    dtype = dtypes.promote(*[term.dtype for term in terms if isinstance(term, Value)] or [BOOL])
    for term in terms:
        if not isinstance(term, Value):
            dtype = dtypes.promote_with_scalar(dtype, term.item() if isinstance(term, np.generic) else term)
    return dtype


def cast(term: Term, dtype: DType) -> Value:
    """`term` as a value of `dtype`."""
    if not isinstance(term, Value):
        return constant(term, dtype)
    return term if term.dtype == dtype else _CAST(term, dtype=dtype)


def as_float(x: Value) -> Value:
    """`x` itself if it holds floats, else as float32."""
    return cast(x, dtypes.floating(x.dtype))


def widened(x: Value) -> Value:
    """`x` in the dtype that long sums of it are computed in: float32 or float64."""
    return cast(x, dtypes.promote(x.dtype, dtypes.FLOAT32))


def precise(x: Value) -> Value:
    """As `widened`, but integers become float64, which holds them exactly up to 2**53."""
    return widened(x) if is_float(x.dtype) else cast(x, dtypes.FLOAT64)


_Body = TypeVar("_Body", bound=Callable[..., Any])


def rounded_once(body: _Body) -> _Body:
    """`body`, which computes in float32 if its floats have one 16-bit dtype, and rounds results and gradients last."""

    def recast(item: Any, old: DType, new: DType) -> Any:
        if isinstance(item, list):
            return [recast(x, old, new) for x in item]
        return cast(item, new) if isinstance(item, Value) and item.dtype == old else item

    @functools.wraps(body)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        floats = {x.dtype for x in (*args, *kwargs.values()) if isinstance(x, Value) and is_float(x.dtype)}
        if len(floats) != 1 or not is_half(half := floats.pop()):
            return body(*args, **kwargs)
        named = {name: recast(x, half, FLOAT32) for name, x in kwargs.items()}
        return recast(body(*recast(list(args), half, FLOAT32), **named), FLOAT32, half)

    return wrapper  # type: ignore[return-value]


Domain = Literal["any", "number", "real", "integer", "bits"]


@dataclass(frozen=True, eq=False, repr=False)
class Elementwise(Primitive):
    """A primitive that broadcasts its inputs and promotes them to one dtype.

    `domain` says what it computes in: "any" dtype; a "number", so bool becomes int8; a "real", so
    integers become float32; an "integer"; or "bits", which is integers and bool.

    Where 16 bits would spoil a value or a slope, the call is made in float32 and its result is rounded.
    """

    domain: Domain = "any"

    def __call__(self, *terms: Any, **params: Any) -> Value:
        """Apply it to values and Python numbers."""
        dtype = common_dtype(*terms)
        if self.domain == "real":
            dtype = dtypes.floating(dtypes.promote(*[t.dtype for t in terms if isinstance(t, Value)] or [dtype]))
        elif self.domain in ("integer", "bits") and is_float(dtype):
            raise ArgumentTypeError(f"needs integers, got {dtype}. Cast with astype('int64') first.")
        elif self.domain in ("number", "integer") and dtype == BOOL:
            dtype = INT8
        if is_half(dtype) and self._needs_float32(terms):
            return cast(super().__call__(*[cast(term, FLOAT32) for term in terms], **params), dtype)
        return super().__call__(*[cast(term, dtype) for term in terms], **params)

    def _needs_float32(self, terms: Sequence[Term]) -> bool:
        if self.name == "multiply":  # a factor such as 65536 or 1e-8 has no float16
            return not all(isinstance(term, Value) for term in terms)
        return self.name == "power" or (self.domain == "real" and self.vjp is not None)


def _same_dtype(*inputs: Value) -> Spec:
    return Spec(broadcast_shapes(*[x.shape for x in inputs]), inputs[-1].dtype)


def _truth(*inputs: Value) -> Spec:
    return Spec(_same_dtype(*inputs).shape, BOOL)


def elementwise(
    name: str,
    evaluate: Callable[..., Any],
    kernel: Callable[..., Any],
    vjp: Callable[..., Sequence[Value | None]] | None = None,
    *,
    domain: Domain = "any",
    cost: int = 1,
    predicate: bool = False,
    exact: bool = False,
) -> Elementwise:
    """Declare an elementwise primitive. A predicate gives bool."""
    infer = _truth if predicate else _same_dtype
    return Elementwise(name, Kind.ELEMENTWISE, evaluate, infer, vjp, kernel, cost, domain, exact=exact)


_CAST = Primitive(
    "cast",
    Kind.ELEMENTWISE,
    evaluate=lambda x, dtype: x.astype(dtype),
    infer=lambda x, dtype: Spec(x.shape, dtype),
    vjp=lambda grad, out, x, dtype: [grad],
    kernel=lambda x, dtype: x.cast(dtype),
)
_WHERE = Primitive(
    "where",
    Kind.ELEMENTWISE,
    evaluate=np.where,
    infer=_same_dtype,
    vjp=lambda grad, out, chosen, x, y: [None, where(chosen, grad, 0), where(chosen, 0, grad)],
    kernel=lambda chosen, x, y: chosen.select(x, y),
    exact=True,
)


def where(condition: Value, if_true: Value | Scalar, if_false: Value | Scalar) -> Value:
    """Choose elementwise. The side not chosen gets a zero gradient."""
    dtype = common_dtype(if_true, if_false)
    return _WHERE(cast(condition, BOOL), cast(if_true, dtype), cast(if_false, dtype))
