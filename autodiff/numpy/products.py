"""NumPy-mode matrix and tensor products."""

from __future__ import annotations

import math
from typing import Any

from autodiff import primitives as P
from autodiff.core.axes import broadcast_shapes, normalize_axes
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.attributes import Ints, is_number
from autodiff.numpy.declaration import is_complex, np_operator
from autodiff.numpy.manipulation import ravel, with_rank
from autodiff.primitives import Value

__all__ = ["cross", "dot", "inner", "kron", "matmul", "outer", "polyval", "tensordot", "vdot"]


@np_operator("a b out", heavy=True, precision="low")
def matmul(a: Value, b: Value) -> Value:
    """The matrix product over the last two axes, broadcast over the others."""
    return P.matmul(a, b)


@np_operator("a b out", aliases=("_np_dot",), heavy=True, precision="widest")
def dot(a: Value, b: Value) -> Value:
    """The sum of products over the last axis of `a` and the second-to-last, or only, axis of `b`."""
    if not a.ndim or not b.ndim:
        return a * b
    return P.matmul(a, b) if b.ndim <= 2 else P.tensordot(a, b, [a.ndim - 1], [b.ndim - 2])


@np_operator(heavy=True)
def _tensordot(a: Value, b: Value, a_axes_summed: Ints, b_axes_summed: Ints) -> Value:
    """The sum of products over pairs of axes. A 0-d operand scales the other."""
    if not a.ndim or not b.ndim:
        return a * b
    return P.tensordot(a, b, normalize_axes(a_axes_summed, a.ndim), normalize_axes(b_axes_summed, b.ndim))


@np_operator(title="tensordot", heavy=True)
def _tensordot_int_axes(a: Value, b: Value, axes: int) -> Value:
    """The sum of products over the last axes of `a` and the first of `b`."""
    if not 0 <= axes <= min(a.ndim, b.ndim):
        raise ShapeError(f"cannot sum over {axes} axes of {a.shape} and {b.shape}. Use 0 to {min(a.ndim, b.ndim)}.")
    return P.tensordot(a, b, range(a.ndim - axes, a.ndim), range(axes))


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    """The sum of products over the last `axes` axes of `a` and the first of `b`, or over a pair of lists of axes."""
    if is_number(axes):
        return _tensordot_int_axes(a, b, axes)
    if not isinstance(axes, tuple | list) or len(axes) != 2:
        raise ArgumentError(f"np.tensordot: axes cannot be {axes!r}. Give a count, or the axes of a and those of b.")
    return _tensordot(a, b, *axes)


def inner(a: Any, b: Any) -> Any:
    """The sum of products over the last axes."""
    return _tensordot(a, b, -1, -1)


def outer(a: Any, b: Any) -> Any:
    """The matrix of the products of every element of `a` with every element of `b`."""
    return _tensordot_int_axes(ravel(a), ravel(b), 0)


def vdot(a: Any, b: Any) -> Any:
    """The sum of products of the flattened arrays, of which the first is conjugated."""
    a = a.conj() if is_complex(a) else a
    return _tensordot_int_axes(ravel(a), ravel(b), 1)


@np_operator()
def kron(a: Value, b: Value) -> Value:
    """The Kronecker product: a copy of `b` for each element of `a`, scaled by it."""
    a, b = with_rank(a, b.ndim), with_rank(b, a.ndim)
    blocks = P.expand_dims(a, range(1, 2 * a.ndim, 2)) * P.expand_dims(b, range(0, 2 * a.ndim, 2))
    return P.reshape(blocks, map(math.prod, zip(a.shape, b.shape, strict=True)))


@np_operator()
@P.rounded_once
def _cross(a: Value, b: Value, axisa: int = -1, axisb: int = -1, axisc: int = -1) -> Value:
    """Cross products along the axes given."""
    sizes = P.moveaxis(a, axisa, 0).shape[0], P.moveaxis(b, axisb, 0).shape[0]
    if not {*sizes} <= {2, 3}:
        raise ShapeError(f"vectors of {sizes[0]} and {sizes[1]} elements have no cross product. Each needs 2 or 3.")
    u, v = P.unstack(a, axisa), P.unstack(b, axisb)
    if len(u) == len(v) == 2:
        return u[0] * v[1] - u[1] * v[0]
    u, v = [*u, P.zeros_like(u[0])], [*v, P.zeros_like(v[0])]
    return P.stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], axisc)


def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Any:
    """Cross products of vectors of 2 or 3 elements, which lie along these axes of `a`, `b` and the result."""
    return _cross(a, b, *((axisa, axisb, axisc) if axis is None else (axis,) * 3))


@np_operator()
@P.rounded_once
def polyval(p: Value, x: Value) -> Value:
    """The polynomial with the coefficients `p`, highest power first, at each element of `x`."""
    coefficients = P.unstack(p, 0)
    result = P.full(broadcast_shapes(p.shape[1:], x.shape), 0, P.common_dtype(p, x))
    for power, coefficient in enumerate(coefficients):
        result = (result * x if power else result) + coefficient
    return result
