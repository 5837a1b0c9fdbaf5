"""Parameters that get their shapes from the first operator that uses them."""

from __future__ import annotations

from collections.abc import Callable

from autodiff.core.device_arrays import COMPUTED
from autodiff.core.dtypes import DType, Shape
from autodiff.core.errors import DeferredInitializationError, MXNetError
from autodiff.engine.array import Array, StandIn


class Unshaped(StandIn):
    """Stands in for the data of a parameter until an operator says what shape it needs."""

    def __init__(self, name: str, dtype: DType, resolve: Callable[[Shape], Array]) -> None:
        self.name = name
        self.dtype = dtype
        self.resolve = resolve
        self.infer: Callable[[], Shape | None] = lambda: None  # the last resort, if no operator says

    @property
    def shape(self) -> Shape:
        """Not known yet."""
        raise self.unavailable()

    def unavailable(self) -> MXNetError:
        """The error for any use that does not tell the shape."""
        return unknown_shape(self.name)


def unknown_shape(name: str) -> MXNetError:
    """The error for a parameter that is used before it has a shape."""
    return DeferredInitializationError(
        f"the shape of parameter {name!r} is unknown, and cannot be inferred from this use of it. "
        "Give the shape when you create it, or define infer_shape on its block."
    )


def give_shape(array: Array, shape: Shape) -> Array:
    """What `array` stands for, given the shape that it needs."""
    if not isinstance(array._data, Unshaped):
        return array
    shaped = array._data.resolve(shape)
    if type(shaped._data) in COMPUTED:  # its holder may use it again; a trace follows only the arrays that it made
        array._data = shaped._data
        array._link = shaped._link
    return shaped
