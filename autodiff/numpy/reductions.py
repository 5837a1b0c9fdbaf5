"""NumPy-mode reductions."""

from __future__ import annotations

from autodiff import primitives as P
from autodiff.engine.array import NUMPY
from autodiff.engine.attributes import DataType, Ints
from autodiff.engine.operator import operator
from autodiff.primitives import Value

__all__ = ["argmax", "argmin", "max", "mean", "min", "prod", "sum"]


@operator("_npi_sum", NUMPY, aliases=("_np_sum",))
def sum(a: Value, axis: Ints | None = None, dtype: DataType | None = None, *, keepdims: bool = False) -> Value:
    """The sum over `axis`, or over everything."""
    return P.reduce_sum(P.cast(a, dtype or a.dtype), axis, keepdims)


@operator("_npi_prod", NUMPY, aliases=("_np_prod",))
def prod(a: Value, axis: Ints | None = None, dtype: DataType | None = None, *, keepdims: bool = False) -> Value:
    """The product over `axis`, or over everything."""
    return P.reduce_product(P.cast(a, dtype or a.dtype), axis, keepdims)


@operator("_npi_mean", NUMPY)
def mean(a: Value, axis: Ints | None = None, dtype: DataType | None = None, *, keepdims: bool = False) -> Value:
    """The mean over `axis`, or over everything."""
    result = P.reduce_mean(P.cast(a, dtype or a.dtype), axis, keepdims)
    return P.cast(result, dtype or result.dtype)


@operator("_npi_max", NUMPY, aliases=("_np_max",))
def max(a: Value, axis: Ints | None = None, *, keepdims: bool = False) -> Value:
    """The largest element over `axis`, or of all."""
    return P.reduce_max(a, axis, keepdims)


@operator("_npi_min", NUMPY, aliases=("_np_min",))
def min(a: Value, axis: Ints | None = None, *, keepdims: bool = False) -> Value:
    """The smallest element over `axis`, or of all."""
    return P.reduce_min(a, axis, keepdims)


@operator("_npi_argmax", NUMPY)
def argmax(a: Value, axis: int | None = None, *, keepdims: bool = False) -> Value:
    """The position of the first largest element along `axis`, or in the flattened array."""
    return P.argmax(a, axis, keepdims)


@operator("_npi_argmin", NUMPY)
def argmin(a: Value, axis: int | None = None, *, keepdims: bool = False) -> Value:
    """The position of the first smallest element along `axis`, or in the flattened array."""
    return P.argmin(a, axis, keepdims)
