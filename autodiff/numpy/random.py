"""NumPy-mode random sampling."""

from __future__ import annotations

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT32
from autodiff.engine.array import NUMPY
from autodiff.engine.attributes import DataType, Ints
from autodiff.engine.operator import operator
from autodiff.engine.signature import Key
from autodiff.primitives import Value

__all__ = ["normal", "uniform"]


@operator("_npi_uniform", NUMPY, heavy=True)
def uniform(low: float = 0.0, high: float = 1.0, size: Ints = (), dtype: DataType = FLOAT32, *, key: Key) -> Value:
    """Samples spread evenly over `[low, high)`."""
    return low + (high - low) * P.random_uniform(key, size, dtype)


@operator("_npi_normal", NUMPY, heavy=True)
def normal(loc: float = 0.0, scale: float = 1.0, size: Ints = (), dtype: DataType = FLOAT32, *, key: Key) -> Value:
    """Samples of a normal distribution."""
    return loc + scale * P.random_normal(key, size, dtype)
