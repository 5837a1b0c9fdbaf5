"""Data for tests. What is random comes from NumPy's global generator."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.core.errors import UnsupportedError
from autodiff.engine.array import LEGACY, from_data
from autodiff.gluon import downloads
from autodiff.testing.surroundings import default_dtype

__all__ = [
    "download", "rand_coord_2d", "rand_ndarray", "rand_shape_2d", "rand_shape_3d",
    "rand_shape_nd", "random_arrays", "random_sample", "random_uniform_arrays",
]  # fmt: skip


def _shape(largest: Sequence[int], allow_zero_size: bool) -> tuple[int, ...]:
    return tuple(int(np.random.randint(0 if allow_zero_size else 1, size + 1)) for size in largest)


def rand_shape_2d(dim0: int = 10, dim1: int = 10, allow_zero_size: bool = False) -> tuple[int, ...]:
    """A shape of two sizes, up to these."""
    return _shape((dim0, dim1), allow_zero_size)


def rand_shape_3d(dim0: int = 10, dim1: int = 10, dim2: int = 10, allow_zero_size: bool = False) -> tuple[int, ...]:
    """A shape of three sizes, up to these."""
    return _shape((dim0, dim1, dim2), allow_zero_size)


def rand_shape_nd(num_dim: int, dim: int = 10, allow_zero_size: bool = False) -> tuple[int, ...]:
    """A shape of `num_dim` sizes up to `dim`."""
    return _shape([dim] * num_dim, allow_zero_size)


def rand_coord_2d(x_low: int, x_high: int, y_low: int, y_high: int) -> tuple[int, int]:
    """A point with whole coordinates, each from its low bound up to but not including its high one."""
    return int(np.random.randint(x_low, x_high)), int(np.random.randint(y_low, y_high))


def rand_ndarray(shape: Sequence[int], stype: str = "default", *, dtype: Any = None, ctx: Any = None) -> Any:
    """An array of normal values."""
    if stype != "default":
        raise UnsupportedError(f"testing.rand_ndarray makes dense arrays. For {stype!r}, use test_utils.rand_ndarray.")
    return from_data(np.random.standard_normal(shape), dtype or default_dtype(), LEGACY, ctx)


def random_arrays(*shapes: Sequence[int]) -> Any:
    """A NumPy array of normal values for each shape: alone if there is one, and else in a list."""
    arrays: list[Data] = [np.asarray(np.random.standard_normal(shape), default_dtype()) for shape in shapes]
    return arrays[0] if len(arrays) == 1 else arrays


def random_uniform_arrays(*shapes: Sequence[int], low: float = 0, high: float = 1, dtype: Any = None) -> list[Data]:
    """A list with a NumPy array of uniform values for each shape."""
    return [np.asarray(np.random.uniform(low, high, shape), dtype or default_dtype()) for shape in shapes]


def random_sample(population: Sequence[Any], k: int) -> list[Any]:
    """`k` different items."""
    return [population[position] for position in np.random.choice(len(population), k, replace=False)]


def download(
    url: str, fname: str | None = None, dirname: str | None = None, overwrite: bool = False, retries: int = 5
) -> str:
    """Fetch `url` to the file `fname` in `dirname`, and return its path."""
    return downloads.download(url, os.path.join(dirname or "", fname or ""), overwrite, retries=retries)
