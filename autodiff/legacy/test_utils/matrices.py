"""Arrays with known properties. The random ones follow `numpy.random.seed`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff import ndarray as nd
from autodiff import numpy as mx_np
from autodiff.core.dtypes import Data

__all__ = [
    "assign_each", "assign_each2", "create_2d_np_tensor", "create_2d_tensor", "create_vector", "get_identity_mat",
    "get_identity_mat_batch", "new_matrix_with_real_eigvals_2d", "new_matrix_with_real_eigvals_nd",
    "new_orthonormal_matrix_2d", "new_sym_matrix_with_real_eigvals_2d", "new_sym_matrix_with_real_eigvals_nd",
]  # fmt: skip


def assign_each(the_input: Data, function: Callable[[Any], Any] | None) -> Data:
    """`function` of each element of a NumPy array, as float64; for None, a copy."""
    return np.array(the_input) if function is None else np.vectorize(function, [float])(the_input)


def assign_each2(input1: Data, input2: Data, function: Callable[[Any, Any], Any] | None) -> Data:
    """As `assign_each`, for pairs of elements."""
    return np.array(input1) if function is None else np.vectorize(function, [float])(input1, input2)


def create_vector(size: int, dtype: Any = np.int64) -> Any:
    """0, 1, 2 and so on, as an `nd` array."""
    return nd.arange(size, dtype=dtype)


def create_2d_tensor(rows: int, columns: int, dtype: Any = np.int64) -> Any:
    """An `nd` matrix in which each row is full of its number."""
    return create_vector(rows, dtype).reshape(rows, 1).broadcast_to((rows, columns))


def create_2d_np_tensor(rows: int, columns: int, dtype: Any = np.int64) -> Any:
    """`create_2d_tensor` as an `np` array."""
    return mx_np.array(create_2d_tensor(rows, columns, dtype))


def get_identity_mat(size: int) -> Any:
    """The identity as an `nd` array."""
    return nd.eye(size)


def get_identity_mat_batch(size: int) -> Any:
    """A batch of two identities."""
    return nd.stack(nd.eye(size), nd.eye(size))


def new_orthonormal_matrix_2d(n: int) -> Data:
    """A random rotation or reflection, in NumPy."""
    return np.linalg.qr(np.random.standard_normal((n, n))).Q


def _spread_eigenvalues(n: int) -> Data:
    return np.diag(np.random.permutation(n) + np.random.uniform(1, 1.5, n))


def new_sym_matrix_with_real_eigvals_2d(n: int) -> Data:
    """A random symmetric matrix whose eigenvalues are well apart."""
    basis = new_orthonormal_matrix_2d(n)
    matrix = basis @ _spread_eigenvalues(n) @ basis.T
    return (matrix + matrix.T) / 2


def new_matrix_with_real_eigvals_2d(n: int) -> Data:
    """A random matrix whose eigenvalues are real and well apart, and whose eigenvectors are well conditioned."""
    basis = new_orthonormal_matrix_2d(n) * np.random.uniform(1, 2, n) @ new_orthonormal_matrix_2d(n)
    return basis @ _spread_eigenvalues(n) @ np.linalg.inv(basis)


def _batch_of(make: Callable[[int], Data], shape: Sequence[int]) -> Data:
    return np.reshape([make(shape[-1]) for _ in range(math.prod(shape[:-2]))], shape)


def new_matrix_with_real_eigvals_nd(shape: Sequence[int]) -> Data:
    """A batch of `new_matrix_with_real_eigvals_2d`."""
    return _batch_of(new_matrix_with_real_eigvals_2d, shape)


def new_sym_matrix_with_real_eigvals_nd(shape: Sequence[int]) -> Data:
    """A batch of `new_sym_matrix_with_real_eigvals_2d`."""
    return _batch_of(new_sym_matrix_with_real_eigvals_2d, shape)
