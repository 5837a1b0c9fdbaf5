"""The methods that `NDArray` and legacy Symbols share. None of them reads a shape or a value."""

from __future__ import annotations

from typing import Any

from autodiff.engine.array import LEGACY, NUMPY, Operand
from autodiff.engine.indexing import Indexing
from autodiff.ndarray import creation, elementwise, manipulation, products, reductions

INDEXING = Indexing(LEGACY, "_", "NDArray[...]")


class LegacyMethods(Operand):
    """Python's operators and MXNet's fluent methods, as calls of legacy operators."""

    __slots__ = ()
    __hash__ = object.__hash__
    dialect = LEGACY

    __add__, __radd__, __iadd__ = elementwise.add.methods
    __sub__, __rsub__, __isub__ = elementwise.subtract.methods
    __mul__, __rmul__, __imul__ = elementwise.multiply.methods
    __truediv__, __rtruediv__, __itruediv__ = elementwise.divide.methods
    __mod__, __rmod__, __imod__ = elementwise.modulo.methods
    __pow__, __rpow__, __ipow__ = elementwise.power.methods
    __eq__, __ne__ = elementwise.equal.method, elementwise.not_equal.method
    __lt__, __le__ = elementwise.lesser.method, elementwise.lesser_equal.method
    __gt__, __ge__ = elementwise.greater.method, elementwise.greater_equal.method
    __neg__, __abs__ = elementwise.negative, elementwise.abs

    sum, prod, mean, max, min = reductions.sum, reductions.prod, reductions.mean, reductions.max, reductions.min
    argmax, argmin = reductions.argmax, reductions.argmin
    flatten, expand_dims, copy = manipulation.Flatten, manipulation.expand_dims, creation.identity

    def __matmul__(self, other: Any) -> Any:
        return NotImplemented if getattr(other, "dialect", None) is NUMPY else products.dot(self, other)

    def transpose(self, *order: Any, axes: Any = None) -> Any:
        """A copy with the axes in the order given, or reversed."""
        return manipulation.transpose(self, order[0] if len(order) == 1 else order or axes)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        """The elements in another dtype; without `copy`, this array if it has that dtype."""
        return self if not copy and getattr(self, "dtype", None) == dtype else creation.Cast(self, dtype)
