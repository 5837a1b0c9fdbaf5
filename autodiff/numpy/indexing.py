"""The operators behind `x[key]` in NumPy mode."""

from __future__ import annotations

from autodiff.engine.array import NUMPY
from autodiff.engine.index_keys import selected
from autodiff.engine.indexing import Getter, Indexing
from autodiff.engine.operator import Traits
from autodiff.primitives import Value

INDEXING = Indexing(NUMPY, "_npi_", "np.ndarray[...]")


def _rows(data: Value, indices: Value) -> Value:
    """`data[indices]`, for an array of indexes or a mask."""
    return selected(data, indices, key=("array",))


# MXNet 2.0's name for an index that is one array.
Getter("_npi_advanced_indexing", NUMPY, _rows, INDEXING.title, Traits())
