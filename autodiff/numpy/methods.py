"""The methods that `np.ndarray` and NumPy-mode Symbols share. None of them reads a shape or a value."""

from __future__ import annotations

from typing import Any

import numpy as onp

from autodiff.core.dtypes import as_dtype
from autodiff.core.errors import ArgumentTypeError
from autodiff.engine.array import NUMPY, Array, Operand
from autodiff.numpy import (
    creation,
    diagonals,
    elementwise,
    manipulation,
    products,
    reductions,
    searching,
    selection,
    statistics,
)
from autodiff.numpy.declaration import require_default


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
    __and__, __rand__, __iand__ = elementwise.bitwise_and.methods
    __or__, __ror__, __ior__ = elementwise.bitwise_or.methods
    __xor__, __rxor__, __ixor__ = elementwise.bitwise_xor.methods
    __lshift__, __rlshift__, __ilshift__ = elementwise.bitwise_left_shift.methods
    __rshift__, __rrshift__, __irshift__ = elementwise.bitwise_right_shift.methods
    __eq__, __ne__ = elementwise.equal.method, elementwise.not_equal.method
    __lt__, __le__ = elementwise.less.method, elementwise.less_equal.method
    __gt__, __ge__ = elementwise.greater.method, elementwise.greater_equal.method
    __neg__, __abs__, __invert__ = elementwise.negative, elementwise.absolute, elementwise.invert
    __pos__, __matmul__, dot = creation.copy, products.matmul, products.dot

    sum, prod, mean, max, min = reductions.sum, reductions.prod, reductions.mean, reductions.max, reductions.min
    all, any, argmax, argmin = reductions.all, reductions.any, reductions.argmax, reductions.argmin
    cumsum, std, var, round = reductions.cumsum, statistics.std, statistics.var, elementwise.around
    sort, argsort, nonzero, take = searching.sort, searching.argsort, searching.nonzero, selection.take
    squeeze, swapaxes, broadcast_to = manipulation.squeeze, manipulation.swapaxes, manipulation.broadcast_to
    repeat, tile, diagonal = manipulation.repeat, manipulation.tile, diagonals.diagonal
    flatten = ravel = manipulation.ravel

    def __rmatmul__(self, other: Any) -> Any:
        return products.matmul(other, self)

    @property
    def T(self) -> Any:
        """A copy with the axes reversed."""
        return manipulation.transpose(self)

    @property
    def mT(self) -> Any:
        """A copy with the last two axes exchanged."""
        return manipulation.swapaxes(self, -1, -2)

    def transpose(self, *axes: Any) -> Any:
        """A copy with the axes in the order given, or reversed."""
        return manipulation.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        """A copy in another shape, given as a tuple or as separate sizes."""
        if not shape:
            raise ArgumentTypeError("reshape: give a shape. For a 0-d array that is ().")
        return manipulation.reshape(self, shape[0] if len(shape) == 1 else shape, order)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        """The elements held between two bounds, each a number, an array or None."""
        return selection.clip(self, min, max, out)

    def copy(self, order: str = "C") -> Any:
        """A copy."""
        return creation.copy(self) if order == "C" else creation.copy(self, order=order)

    def astype(
        self, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
    ) -> Any:
        """The elements in another dtype, if the rule `casting` allows it; without `copy`, this array if it has it."""
        require_default("np.ndarray.astype", "order", order)
        dtype = dtype.dtype if isinstance(dtype, Array) else dtype
        own = getattr(self, "dtype", None) if casting != "unsafe" or not copy else None
        if own is not None and not onp.can_cast(own, as_dtype(dtype), casting):
            raise ArgumentTypeError(f"np.ndarray.astype: {own} to {as_dtype(dtype)} breaks the rule {casting!r}.")
        return self if not copy and own is not None and own == dtype else creation.astype(self, dtype)
