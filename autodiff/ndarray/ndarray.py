"""`NDArray`."""

from __future__ import annotations

from typing import Any

from autodiff.engine.array import LEGACY
from autodiff.engine.methods import MovableArray
from autodiff.ndarray import creation, manipulation
from autodiff.ndarray.methods import INDEXING, LegacyMethods

__all__ = ["NDArray", "waitall"]


class NDArray(LegacyMethods, MovableArray):
    """An array with MXNet 1.x's semantics that can record gradients. Make one with `nd.array`."""

    __slots__ = ()
    _indexing, _copy = INDEXING, creation.identity

    @property
    def dtype(self) -> Any:
        """The type of the elements, as a class such as `numpy.float32`."""
        return self._data.dtype.type

    @property
    def T(self) -> Any:
        """A copy with the axes reversed."""
        return manipulation.transpose(self)

    def reshape(self, *sizes: Any, shape: Any = None, reverse: bool = False) -> Any:
        """A view in another shape, which may use the codes of `nd.reshape`."""
        return manipulation.reshape_view(self, sizes[0] if len(sizes) == 1 else sizes or shape, reverse)

    def __repr__(self) -> str:
        return f"\n{self._read()}\n<NDArray {'x'.join(map(str, self.shape))} @{self._device}>"


def waitall() -> None:
    """Return at once: every operator has finished by the time it returns."""


LEGACY.array_type = NDArray
