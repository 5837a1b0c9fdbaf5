"""Making one array from nested lists of arrays, in a way that the tape and traces can follow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.core.dtypes import FLOAT32, DType
from autodiff.core.errors import ShapeError
from autodiff.core.modes import modes
from autodiff.engine.array import Array
from autodiff.ir.value import MAX_DIMENSIONS


def needs_stacking(source: Any) -> bool:
    """Whether `source` nests arrays in lists, and merely copying their values would lose a gradient or end a trace."""
    return (modes.recording or modes.tracer is not None) and _nests_arrays(source, MAX_DIMENSIONS)


def _nests_arrays(source: Any, depth: int) -> bool:
    if not isinstance(source, list | tuple):
        return False
    if not depth:
        raise ShapeError(f"the lists are nested more than {MAX_DIMENSIONS} deep. Use fewer axes.")
    kinds = set(map(type, source))  # a long list of numbers is not walked in Python
    if any(issubclass(kind, Array) for kind in kinds):
        return True
    return any(issubclass(kind, list | tuple) for kind in kinds) and any(_nests_arrays(x, depth - 1) for x in source)


def nested_dtypes(source: Any, depth: int = MAX_DIMENSIONS) -> tuple[list[DType], list[DType]]:
    """The dtypes of the arrays that `source` nests and of its plain data, without reading any array."""
    if isinstance(source, Array):
        return [source._data.dtype], []
    if not _nests_arrays(source, depth):
        try:
            return [], [np.asarray(source).dtype]
        except ValueError:
            return [], [FLOAT32]  # ragged, which `from_data` explains
    parts = [nested_dtypes(item, depth - 1) for item in source]
    return [x for arrays, _ in parts for x in arrays], [x for _, plain in parts for x in plain]


def stacked(source: Any, convert: Callable[[Any], Any], stack: Callable[[list[Any]], Any]) -> Any:
    """The array that `source` nests. `convert` makes a part of an array or of plain data, and `stack` joins parts."""

    def build(item: Any, depth: int) -> Any:
        return stack([build(x, depth - 1) for x in item]) if _nests_arrays(item, depth) else convert(item)

    return build(source, MAX_DIMENSIONS)
