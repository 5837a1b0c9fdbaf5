"""Sparse arrays for tests. What is random comes from NumPy's global generator."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff import ndarray as nd
from autodiff.core.dtypes import Data
from autodiff.core.errors import ArgumentError
from autodiff.core.sparse_data import CSR, DENSE, storage_type
from autodiff.testing import samples
from autodiff.testing.surroundings import default_dtype

__all__ = [
    "assign_each", "assign_each2", "create_sparse_array", "create_sparse_array_zd", "rand_ndarray",
    "rand_sparse_ndarray",
]  # fmt: skip

Modifier = Callable[[Any], Any]


def assign_each(the_input: Any, function: Modifier | None) -> Data:
    """A NumPy array with `function` of each element; the elements themselves for None."""
    values = np.array(the_input)
    return values if function is None else np.vectorize(function, [float])(values)


def assign_each2(input1: Any, input2: Any, function: Callable[[Any, Any], Any] | None) -> Data:
    """A NumPy array with `function` of each pair of elements; the first ones for None."""
    return np.array(input1) if function is None else np.vectorize(function, [float])(input1, input2)


def _values(shape: Sequence[int], data_init: float | None, modifier: Modifier | None, dtype: Any) -> Data:
    values = np.random.uniform(size=shape) if data_init is None else np.full(shape, data_init)
    return assign_each(values, modifier).astype(dtype)


def _uniform_places(size: int, count: int) -> Data:
    generator = np.random.default_rng(np.random.randint(2**31))  # its `choice` does not list every place
    return np.sort(generator.choice(size, count, replace=False))


def _powerlaw_places(rows: int, columns: int, count: int) -> Data:
    """Each row starts with one value. From the top, each then gets twice as many as the one before, while they last."""
    if not 2 * rows <= count <= rows * columns:
        raise ArgumentError(
            f"rand_sparse_ndarray: a power law needs at least 2 values for each of {rows} rows, "
            f"and this density gives {count} in all. Raise it."
        )
    wanted = np.minimum(2 ** np.minimum(np.arange(1, rows + 1), 62), columns) - 1
    lengths = 1 + np.diff(np.minimum(np.cumsum(wanted), count - rows), prepend=0)
    starts = np.cumsum(lengths) - lengths
    return np.repeat(np.arange(rows) * columns - starts, lengths) + np.arange(lengths.sum())


def rand_sparse_ndarray(
    shape: Sequence[int],
    stype: str,
    density: float | None = None,
    dtype: Any = None,
    distribution: str | None = None,
    data_init: float | None = None,
    rsp_indices: Any = None,
    modifier_func: Modifier | None = None,
    shuffle_csr_indices: bool = False,
    ctx: Any = None,
) -> tuple[Any, tuple[Any, ...]]:
    """A random sparse array and its parts: NumPy's `(data, indices)`, or for "csr" our `(indptr, indices, data)`.

    A share `density` of the rows, or of a CSR matrix's elements, holds `modifier_func` of `data_init` or of uniform
    values. `rsp_indices` chooses the rows. A matrix's `distribution` is "uniform" or "powerlaw". Every matrix sorts
    its columns, so `shuffle_csr_indices` changes only the order in which it is given them.
    """
    density = np.random.uniform() if density is None else density
    dtype, shape = dtype or default_dtype(), tuple(shape)
    laws = ("uniform", "powerlaw") if stype == CSR.stype else ("uniform",)
    if (
        storage_type(stype, "rand_sparse_ndarray") == DENSE
        or distribution not in (None, *laws)
        or not 0 <= density <= 1
    ):
        raise ArgumentError(
            f"rand_sparse_ndarray: got stype {stype!r}, distribution {distribution!r} and density {density}. "
            f"Give a sparse storage, a distribution among {laws}, and a density from 0 to 1."
        )
    if stype != CSR.stype:
        rows = np.flatnonzero(np.random.uniform(size=shape[0]) < density) if rsp_indices is None else rsp_indices
        rows = np.sort(np.asarray(rows))
        values = _values((len(rows), *shape[1:]), data_init, modifier_func, dtype)
        return nd.sparse.row_sparse_array((values, rows), shape, ctx), (values, rows)
    CSR.check_shape(shape)
    if distribution == "powerlaw":
        places = _powerlaw_places(shape[0], shape[1], int(density * math.prod(shape)))
    else:
        places = _uniform_places(math.prod(shape), round(density * math.prod(shape)))
    places = np.random.permutation(places) if shuffle_csr_indices else places
    values = _values(places.shape, data_init, modifier_func, dtype)
    matrix = nd.sparse.csr_matrix((values, np.divmod(places, max(shape[1], 1))), shape, ctx)
    return matrix, (matrix.indptr, matrix.indices, matrix.data)


def rand_ndarray(
    shape: Sequence[int],
    stype: str = "default",
    density: float | None = None,
    dtype: Any = None,
    modifier_func: Modifier | None = None,
    shuffle_csr_indices: bool = False,
    distribution: str | None = None,
    ctx: Any = None,
) -> Any:
    """A dense array of normal values, or the array of `rand_sparse_ndarray`, whose options the others are."""
    if stype == DENSE:
        return samples.rand_ndarray(shape, dtype=dtype, ctx=ctx)
    options = (distribution, None, None, modifier_func, shuffle_csr_indices, ctx)
    return rand_sparse_ndarray(shape, stype, density, dtype, *options)[0]


def create_sparse_array(
    shape: Sequence[int],
    stype: str,
    data_init: float | None = None,
    rsp_indices: Any = None,
    dtype: Any = None,
    modifier_func: Modifier | None = None,
    density: float = 0.5,
    shuffle_csr_indices: bool = False,
) -> Any:
    """The array of `rand_sparse_ndarray`."""
    options = (None, data_init, rsp_indices, modifier_func, shuffle_csr_indices)
    return rand_sparse_ndarray(shape, stype, density, dtype, *options)[0]


def create_sparse_array_zd(
    shape: Sequence[int],
    stype: str,
    density: float,
    data_init: float | None = None,
    rsp_indices: Any = None,
    dtype: Any = None,
    modifier_func: Modifier | None = None,
    shuffle_csr_indices: bool = False,
) -> Any:
    """`create_sparse_array`, in which a row-sparse array stores only `rsp_indices`, and so by default no row."""
    density = density if stype == CSR.stype else 0
    return create_sparse_array(shape, stype, data_init, rsp_indices, dtype, modifier_func, density, shuffle_csr_indices)
