"""Legacy matrix products."""

from __future__ import annotations

from autodiff import primitives as P
from autodiff.core.errors import ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import operator
from autodiff.engine.storage_types import StorageType, storage_operator
from autodiff.operators.input_checks import require_count, with_an_axis
from autodiff.primitives import Value

__all__ = ["batch_dot", "dot", "khatri_rao"]


@storage_operator("dot", "forward_stype", heavy=True, precision="widest")
def dot(
    lhs: Value,
    rhs: Value,
    transpose_a: bool = False,
    transpose_b: bool = False,
    forward_stype: StorageType | None = None,
) -> Value:
    """The sum of products over the last axis of `lhs` and the first of `rhs`; transposing swaps first and last."""
    if not lhs.ndim or not rhs.ndim:
        raise ShapeError(
            f"needs at least one axis in each operand, got {lhs.shape} and {rhs.shape}. Use * for scalars."
        )
    product = P.tensordot(lhs, rhs, [0 if transpose_a else lhs.ndim - 1], [rhs.ndim - 1 if transpose_b else 0])
    return with_an_axis(product)


@storage_operator("batch_dot", "forward_stype", heavy=True, precision="widest")
def batch_dot(
    lhs: Value,
    rhs: Value,
    transpose_a: bool = False,
    transpose_b: bool = False,
    forward_stype: StorageType | None = None,
) -> Value:
    """The matrix product over the last two axes, for equal leading axes."""
    if lhs.ndim < 3 or lhs.shape[:-2] != rhs.shape[:-2]:
        raise ShapeError(
            f"shapes {lhs.shape} and {rhs.shape} are not two batches of matrices. Give equal leading axes."
        )
    return P.matmul(P.swapaxes(lhs, -1, -2) if transpose_a else lhs, P.swapaxes(rhs, -1, -2) if transpose_b else rhs)


@operator("khatri_rao", LEGACY)
@P.rounded_once
def khatri_rao(*args: Value, num_args: int | None = None) -> Value:
    """The Kronecker product of matrices, column by column."""
    require_count(args, num_args)
    if any(x.ndim != 2 or x.shape[1:] != args[0].shape[1:] for x in args):
        raise ShapeError(
            f"got shapes {', '.join(str(x.shape) for x in args)}. Give matrices with equally many columns."
        )
    product = args[0]
    for factor in args[1:]:
        rows = product.shape[0] * factor.shape[0]
        product = P.reshape(P.expand_dims(product, 1) * factor, (rows, factor.shape[1]))
    return product
