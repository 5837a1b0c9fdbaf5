"""`NDArray`."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.devices import synchronize
from autodiff.engine.array import LEGACY
from autodiff.engine.lost_gradients import guarded, refuse_lost_gradient
from autodiff.engine.methods import MovableArray
from autodiff.engine.operator import Operator
from autodiff.ndarray import creation, manipulation, reductions, slicing
from autodiff.ndarray.methods import INDEXING, LegacyMethods

__all__ = ["NDArray", "waitall"]

_PLAIN = np.empty(0)
_READ_NO_VALUES = (np.empty_like, np.full_like, np.ones_like, np.zeros_like)


class NDArray(LegacyMethods, MovableArray):
    """An array with MXNet 1.x's semantics that can record gradients. Make one with `nd.array`."""

    __slots__ = ()
    _indexing, _copy = INDEXING, creation.identity
    writable = True

    @property
    def dtype(self) -> Any:
        """The type of the elements, as a class such as `numpy.float32`."""
        return self._held.dtype.type

    @property
    def T(self) -> Any:
        """A copy with the axes reversed."""
        return manipulation.transpose(self)

    def reshape(self, *sizes: Any, shape: Any = None, reverse: bool = False, name: str | None = None) -> Any:
        """A view in another shape, which may use the codes of `nd.reshape`. `name` is for its node in a graph."""
        return manipulation.reshape_view(self, sizes[0] if len(sizes) == 1 else sizes or shape, reverse, name=name)

    def _rearranged(self, operator: Operator, inplace: bool, *args: Any, **kwargs: Any) -> Any:
        if not inplace or not self.size:
            return operator(self, *args, **kwargs)
        differentiable = operator.specialize_call(*operator.signature.bind((self, *args), kwargs)).differentiable
        return self.reshape(differentiable.program.outputs[0].shape)

    def flatten(self, inplace: bool = False, **kwargs: Any) -> Any:
        """All axes but the first merged into one: a copy, or with `inplace` a view."""
        return self._rearranged(manipulation.Flatten, inplace, **kwargs)

    def expand_dims(self, axis: int, inplace: bool = False, **kwargs: Any) -> Any:
        """An axis of size 1 inserted: a copy, or with `inplace` a view."""
        return self._rearranged(manipulation.expand_dims, inplace, axis, **kwargs)

    def squeeze(self, axis: Any = None, inplace: bool = False, **kwargs: Any) -> Any:
        """Axes of size 1 removed: a copy, or with `inplace` a view."""
        return self._rearranged(manipulation.squeeze, inplace, axis, **kwargs)

    def mean(self, *args: Any, dtype: Any = None, **kwargs: Any) -> Any:
        """`nd.mean`, computed in `dtype` if there is one. `numpy.mean` calls it with that argument."""
        return reductions.mean(self if dtype is None else self.astype(dtype), *args, **kwargs)

    def slice_assign(self, rhs: Any, begin: Any, end: Any, step: Any = ()) -> Any:
        """Write `rhs` over the elements that `slice` would read, and return this array."""
        return slicing.slice_assign(self, rhs, begin, end, step, out=self)

    def slice_assign_scalar(self, value: Any, begin: Any, end: Any, step: Any = ()) -> Any:
        """Write the number `value` over the elements that `slice` would read, and return this array."""
        return slicing.slice_assign_scalar(self, value, begin, end, step, out=self)

    def tostype(self, stype: str) -> Any:
        """A copy in the storage "default", "row_sparse" or "csr"."""
        return creation.cast_storage(self, stype)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        # Unless a gradient could be lost, NumPy does just what it would without this method.
        if not all(issubclass(kind, NDArray | np.ndarray) for kind in types):
            return NotImplemented
        title = f"numpy.{function.__name__}"
        refuse_lost_gradient(title, (args, kwargs), kwargs.get("out"), "Write only to arrays made by nd.array")
        result = _PLAIN.__array_function__(function, (np.ndarray,), args, kwargs)
        return guarded(title, (args[1:] if function in _READ_NO_VALUES else args, kwargs), result)

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        # `__array_ufunc__` would see ufuncs too, but would also take `numpy_array + x` away from `__radd__`.
        title, operands = (f"numpy.{context[0].__name__}", context[1]) if context else ("NumPy's function", self)
        return guarded(title, operands, result[()] if return_scalar else result)

    def __repr__(self) -> str:
        return f"\n{self._read()}\n<NDArray {'x'.join(map(str, self.shape))} @{self._device}>"


def waitall() -> None:
    """Wait for every GPU. On the CPU, an operator has finished by the time it returns."""
    synchronize()


LEGACY.array_type = NDArray
