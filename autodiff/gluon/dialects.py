"""How one `hybrid_forward`, written with legacy operators, serves `np` arrays as well."""

from __future__ import annotations

from typing import Any

from autodiff import ndarray, symbol
from autodiff.engine.array import NUMPY, Array


def namespace_of(x: Any) -> Any:
    """The `F` that goes with `x`: `nd` for an array, and `sym` for a Symbol."""
    return ndarray if isinstance(x, Array) else symbol


def of_kind(result: Any, example: Any) -> Any:
    """`result`, an array, a Symbol or a nested list of them, as the kind that `example` is."""
    if isinstance(result, list | tuple):
        return type(result)(of_kind(item, example) for item in result)
    if getattr(result, "dialect", example.dialect) is example.dialect:
        return result
    return result.as_np_ndarray() if example.dialect is NUMPY else result.as_nd_ndarray()
