"""Legacy matrix products."""

from __future__ import annotations

from autodiff import primitives as P
from autodiff.core.errors import ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import operator
from autodiff.primitives import Value

__all__ = ["batch_dot", "dot"]


@operator("dot", LEGACY, heavy=True)
def dot(lhs: Value, rhs: Value, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    """The sum of products over the last axis of `lhs` and the first of `rhs`; transposing swaps first and last."""
    if not lhs.ndim or not rhs.ndim:
        raise ShapeError(
            f"needs at least one axis in each operand, got {lhs.shape} and {rhs.shape}. Use * for scalars."
        )
    return P.tensordot(lhs, rhs, [0 if transpose_a else lhs.ndim - 1], [rhs.ndim - 1 if transpose_b else 0])


@operator("batch_dot", LEGACY, heavy=True)
def batch_dot(lhs: Value, rhs: Value, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    """The matrix product over the last two axes, for equal leading axes."""
    if lhs.ndim < 3 or lhs.shape[:-2] != rhs.shape[:-2]:
        raise ShapeError(
            f"shapes {lhs.shape} and {rhs.shape} are not two batches of matrices. Give equal leading axes."
        )
    return P.matmul(P.swapaxes(lhs, -1, -2) if transpose_a else lhs, P.swapaxes(rhs, -1, -2) if transpose_b else rhs)
