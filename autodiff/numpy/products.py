"""NumPy-mode matrix and tensor products."""

from __future__ import annotations

from autodiff import primitives as P
from autodiff.engine.array import NUMPY
from autodiff.engine.operator import operator
from autodiff.primitives import Value

__all__ = ["dot", "matmul"]


@operator("_npi_matmul", NUMPY, heavy=True)
def matmul(a: Value, b: Value) -> Value:
    """The matrix product over the last two axes, broadcast over the others."""
    return P.matmul(a, b)


@operator("_npi_dot", NUMPY, aliases=("_np_dot",), heavy=True)
def dot(a: Value, b: Value) -> Value:
    """The sum of products over the last axis of `a` and the second-to-last, or only, axis of `b`."""
    if not a.ndim or not b.ndim:
        return a * b
    return P.matmul(a, b) if b.ndim <= 2 else P.tensordot(a, b, [a.ndim - 1], [b.ndim - 2])
