"""What all transforms check of their arguments."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from autodiff.core.dtypes import FLOAT32
from autodiff.core.errors import ArgumentTypeError
from autodiff.engine.array import NUMPY, Array, from_data
from autodiff.tracing.state import Variable

F = TypeVar("F", bound=Callable[..., Any])


def wrapping(function: Any, caller: str) -> Callable[[F], F]:
    """A decorator that gives a transformed function the name of the original, which must be callable."""
    if not callable(function):
        raise ArgumentTypeError(f"{caller}: expected a function or a block, got {type(function).__name__}.")
    return functools.wraps(function, ("__name__", "__qualname__", "__doc__", "__module__"), ())  # type: ignore[return-value]


def as_array(leaf: Any, title: str, caller: str) -> Any:
    """One of our arrays. Floats and NumPy's arrays are converted."""
    if isinstance(leaf, Array):
        return leaf
    if isinstance(leaf, np.ndarray | np.generic):
        return from_data(leaf, leaf.dtype, NUMPY)
    if isinstance(leaf, float):
        return from_data(leaf, FLOAT32, NUMPY)
    remedy = "Pass its data()." if isinstance(leaf, Variable) else "Pass an array or a float."
    kind = "an integer" if isinstance(leaf, int) else f"a {type(leaf).__name__}"
    raise ArgumentTypeError(f"{caller}: {title} is {kind}. {remedy}")
