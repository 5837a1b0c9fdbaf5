"""The softmax family."""

from __future__ import annotations

from autodiff import primitives as P
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import operator
from autodiff.primitives import Value

__all__ = ["log_softmax", "softmax"]


@operator("softmax", LEGACY, heavy=True)
def softmax(data: Value, axis: int = -1) -> Value:
    """Exponentials normalised to sum to 1 along `axis`."""
    return P.softmax(data, axis)


@operator("log_softmax", LEGACY, heavy=True)
def log_softmax(data: Value, axis: int = -1) -> Value:
    """The logarithm of `softmax`, computed without overflow."""
    return P.log_softmax(data, axis)
