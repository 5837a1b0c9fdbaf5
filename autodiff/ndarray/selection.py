"""Legacy operators that read at indexes given as arrays."""

from __future__ import annotations

from typing import Literal

from autodiff import primitives as P
from autodiff.core.axes import normalize_axis
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import operator
from autodiff.primitives import Value

__all__ = ["pick"]


@operator("pick", LEGACY)
def pick(
    data: Value, index: Value, axis: int = -1, keepdims: bool = False, mode: Literal["clip", "wrap", "raise"] = "clip"
) -> Value:
    """One element from each line along `axis`. `mode` says what becomes of an index out of range."""
    size = data.shape[normalize_axis(axis, data.ndim)]
    return P.pick(data, P.as_index(index, size, mode, negative=False), axis, keepdims)
