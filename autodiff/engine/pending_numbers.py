"""`PendingNumber`: what a trace gives where eager code gives a Python float, such as a gradient's length."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.engine.array import Array, StandIn


def _forwarded(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: PendingNumber, *others: Any) -> Any:
        return function(*others, self.value()) if reflected else function(self.value(), *others)

    return method


class PendingNumber:
    """A 0-d `array` in the guise of a float. It may be returned; any other use reads it, which ends the trace."""

    __slots__ = ("array",)

    def __init__(self, array: Array) -> None:
        self.array = array

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float

    @property
    def is_pending(self) -> bool:
        """Whether its trace is still under way."""
        return isinstance(self.array._held, StandIn)

    def value(self) -> float:
        """The float."""
        return float(self.array)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(float, name):
            raise AttributeError(name)
        return getattr(self.value(), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.value(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (self.value(),)


for _function in (abs, bool, divmod, float, format, hash, int, repr, round, str, math.ceil, math.floor, math.trunc):
    setattr(PendingNumber, f"__{_function.__name__}__", _forwarded(_function))
for _name in ("neg", "pos", "eq", "ne", "lt", "le", "gt", "ge"):
    setattr(PendingNumber, f"__{_name}__", _forwarded(getattr(operator, _name)))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(PendingNumber, f"__{_name}__", _forwarded(getattr(operator, _name)))
    setattr(PendingNumber, f"__r{_name}__", _forwarded(getattr(operator, _name), reflected=True))
