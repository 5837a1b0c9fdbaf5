"""The methods that `np.ndarray` and NumPy-mode Symbols share. None of them reads a shape or a value."""

from __future__ import annotations

from typing import Any

from autodiff.engine.array import NUMPY, Operand
from autodiff.engine.indexing import Indexing
from autodiff.numpy import creation, elementwise, manipulation, products, reductions

INDEXING = Indexing(NUMPY, "_npi_", "np.ndarray[...]")


class NumpyMethods(Operand):
    """Python's operators and NumPy's methods, as calls of NumPy-mode operators."""

    __slots__ = ()
    __hash__ = object.__hash__
    dialect = NUMPY

    __add__, __radd__, __iadd__ = elementwise.add.methods
    __sub__, __rsub__, __isub__ = elementwise.subtract.methods
    __mul__, __rmul__, __imul__ = elementwise.multiply.methods
    __truediv__, __rtruediv__, __itruediv__ = elementwise.true_divide.methods
    __floordiv__, __rfloordiv__, __ifloordiv__ = elementwise.floor_divide.methods
    __mod__, __rmod__, __imod__ = elementwise.mod.methods
    __pow__, __rpow__, __ipow__ = elementwise.power.methods
    __eq__, __ne__ = elementwise.equal.method, elementwise.not_equal.method
    __lt__, __le__ = elementwise.less.method, elementwise.less_equal.method
    __gt__, __ge__ = elementwise.greater.method, elementwise.greater_equal.method
    __neg__, __abs__, __pos__ = elementwise.negative, elementwise.absolute, creation.copy
    __matmul__, dot = products.matmul, products.dot

    sum, prod, mean, max, min = reductions.sum, reductions.prod, reductions.mean, reductions.max, reductions.min
    argmax, argmin = reductions.argmax, reductions.argmin
    squeeze, swapaxes, copy = manipulation.squeeze, manipulation.swapaxes, creation.copy

    def __rmatmul__(self, other: Any) -> Any:
        return products.matmul(other, self)

    @property
    def T(self) -> Any:
        """A copy with the axes reversed."""
        return manipulation.transpose(self)

    def transpose(self, *axes: Any) -> Any:
        """A copy with the axes in the order given, or reversed."""
        return manipulation.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        """A copy in another shape, given as a tuple or as separate sizes."""
        return manipulation.reshape(self, shape[0] if len(shape) == 1 else shape, order)

    def flatten(self, order: str = "C") -> Any:
        """A copy with one axis."""
        return manipulation.reshape(self, -1, order)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        """The elements in another dtype; without `copy`, this array if it has that dtype."""
        return self if not copy and getattr(self, "dtype", None) == dtype else creation.astype(self, dtype)
