"""The methods that `NDArray` and legacy Symbols share. None of them reads a shape or a value."""

from __future__ import annotations

from typing import Any

from autodiff.core.dtypes import as_dtype
from autodiff.engine.array import LEGACY, NUMPY, Array, Operand
from autodiff.engine.indexing import Indexing
from autodiff.ndarray import creation, elementwise, manipulation, ordering, products, reductions, selection, slicing
from autodiff.operators import resizing, softmaxes

INDEXING = Indexing(LEGACY, "_", "NDArray[...]")


class LegacyMethods(Operand):
    """Python's operators and MXNet's fluent methods, as calls of legacy operators."""

    __slots__ = ()
    __hash__ = object.__hash__
    dialect = LEGACY

    __add__, __radd__, __iadd__ = elementwise.add.methods
    __sub__, __rsub__, __isub__ = elementwise.subtract.methods
    __mul__, __rmul__, __imul__ = elementwise.multiply.methods
    __truediv__, __rtruediv__, __itruediv__ = elementwise.division.methods
    __mod__, __rmod__, __imod__ = elementwise.modulo.methods
    __pow__, __rpow__, __ipow__ = elementwise.raising.methods
    __eq__, __ne__ = elementwise.equal.method, elementwise.not_equal.method
    __lt__, __le__ = elementwise.lesser.method, elementwise.lesser_equal.method
    __gt__, __ge__ = elementwise.greater.method, elementwise.greater_equal.method
    __neg__, __abs__ = elementwise.negative, elementwise.abs

    abs, sign, reciprocal, square = elementwise.abs, elementwise.sign, elementwise.reciprocal, elementwise.square
    sqrt, rsqrt, cbrt, rcbrt = elementwise.sqrt, elementwise.rsqrt, elementwise.cbrt, elementwise.rcbrt
    exp, expm1, log, log1p = elementwise.exp, elementwise.expm1, elementwise.log, elementwise.log1p
    log2, log10, sin, cos, tan = elementwise.log2, elementwise.log10, elementwise.sin, elementwise.cos, elementwise.tan
    arcsin, arccos, arctan, sinh = elementwise.arcsin, elementwise.arccos, elementwise.arctan, elementwise.sinh
    cosh, tanh, arcsinh, arccosh = elementwise.cosh, elementwise.tanh, elementwise.arcsinh, elementwise.arccosh
    arctanh, degrees, radians, floor = elementwise.arctanh, elementwise.degrees, elementwise.radians, elementwise.floor
    ceil, trunc, fix, round = elementwise.ceil, elementwise.trunc, elementwise.fix, elementwise.round
    rint, clip, relu, sigmoid = elementwise.rint, elementwise.clip, elementwise.relu, elementwise.sigmoid
    log_sigmoid, mish = elementwise.log_sigmoid, elementwise.mish
    sum, prod, mean, max, min = reductions.sum, reductions.prod, reductions.mean, reductions.max, reductions.min
    nansum, nanprod, norm, argmax = reductions.nansum, reductions.nanprod, reductions.norm, reductions.argmax
    argmin, argmax_channel = reductions.argmin, reductions.argmax_channel
    flatten, expand_dims, squeeze = manipulation.flatten, manipulation.expand_dims, manipulation.squeeze
    reshape_like, swapaxes, flip = manipulation.reshape_like, manipulation.swapaxes, manipulation.flip
    tile, repeat, diag = manipulation.tile, manipulation.repeat, manipulation.diag
    broadcast_to, broadcast_axes = manipulation.broadcast_to, manipulation.broadcast_axes
    depth_to_space, space_to_depth = manipulation.depth_to_space, manipulation.space_to_depth
    slice, slice_axis, slice_like, split = slicing.slice, slicing.slice_axis, slicing.slice_like, slicing.split
    split_v2 = slicing.split_v2
    take, pick, one_hot = selection.take, selection.pick, selection.one_hot
    sort, argsort, topk = ordering.sort, ordering.argsort, ordering.topk
    zeros_like, ones_like, shape_array = creation.zeros_like, creation.ones_like, creation.shape_array
    size_array = creation.size_array
    softmax, log_softmax, softmin = softmaxes.softmax, softmaxes.log_softmax, softmaxes.softmin
    copy, pad = creation.identity, resizing.pad

    def __matmul__(self, other: Any) -> Any:
        return NotImplemented if getattr(other, "dialect", None) is NUMPY else products.dot(self, other)

    def transpose(self, *order: Any, axes: Any = None, **kwargs: Any) -> Any:
        """A copy with the axes in the order given, or reversed."""
        return manipulation.transpose(self, order[0] if len(order) == 1 else order or axes, **kwargs)

    def astype(self, dtype: Any, copy: bool = True, *, name: str | None = None) -> Any:
        """The elements in `dtype`, or in that of an array; without `copy`, this array if it has that dtype."""
        dtype = dtype.dtype if isinstance(dtype, Array) else dtype
        kept = not copy and isinstance(self, Array) and self._data.dtype == as_dtype(dtype)
        return self if kept else creation.Cast(self, dtype, name=name)

    def broadcast_like(self, other: Any, *args: Any, **kwargs: Any) -> Any:
        """A copy repeated to the shape of `other`."""
        return manipulation.broadcast_like(self, other, *args, **kwargs)
