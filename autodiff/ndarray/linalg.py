"""`nd.linalg`: BLAS and LAPACK routines on batches of matrices, which lie on the last two axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff import primitives as P
from autodiff.core.dtypes import INT64, is_half
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import Operator, operator
from autodiff.operators.input_checks import with_an_axis
from autodiff.primitives import Value
from autodiff.primitives import linalg as L

__all__ = [
    "det", "extractdiag", "extracttrian", "gelqf", "gemm", "gemm2", "inverse", "makediag", "maketrian", "potrf",
    "potri", "slogdet", "sumlogdiag", "syevd", "syrk", "trmm", "trsm",
]  # fmt: skip


def _routine(**traits: Any) -> Callable[[Any], Operator]:
    def declare(body: Any) -> Operator:
        name = f"linalg_{body.__name__}"
        return operator(f"_{name}", LEGACY, aliases=(name,), precision="full", **traits)(body)

    return declare


def _turned(a: Value, transpose: bool) -> Value:
    return L.transposed(a) if transpose else L.matrices(a)


def _scaled(a: Value, factor: float) -> Value:
    return a if factor == 1 else P.as_float(a) * factor


def _scaled_product(a: Value, b: Value, factor: float) -> Value:
    if factor != 1 and is_half(dtype := P.common_dtype(a, b)):  # which may hold the product only once it is scaled
        return P.cast(P.matmul(P.widened(a), P.widened(b)) * factor, dtype)
    return _scaled(P.matmul(a, b), factor)


@_routine(heavy=True)
def gemm2(
    A: Value, B: Value, transpose_a: bool = False, transpose_b: bool = False, alpha: float = 1.0, axis: int = -2
) -> Value:
    """`alpha * A @ B`, with either operand transposed. The rows of the matrices lie on `axis`."""
    if axis in (-1, L.matrices(A).ndim - 1):
        raise ArgumentError(f"axis {axis} holds the columns of shape {A.shape}. Put the rows on another axis.")
    a, b = (P.moveaxis(L.matrices(x), axis, -2) for x in (A, B))
    return P.moveaxis(_scaled_product(_turned(a, transpose_a), _turned(b, transpose_b), alpha), -2, axis)


@_routine(heavy=True)
def gemm(
    A: Value,
    B: Value,
    C: Value,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1.0,
    beta: float = 1.0,
    axis: int = -2,
) -> Value:
    """`gemm2` of `A` and `B`, plus `beta * C`."""
    result = gemm2.body(A, B, transpose_a, transpose_b, alpha, axis)
    if C.shape != result.shape:
        raise ShapeError(f"C has shape {C.shape}, but the product has shape {result.shape}. Make them equal.")
    return result + _scaled(C, beta)


@_routine(heavy=True)
def syrk(A: Value, transpose: bool = False, alpha: float = 1.0) -> Value:
    """`alpha * A @ A.T`, or with `transpose`, `alpha * A.T @ A`."""
    return gemm2.body(A, A, transpose, not transpose, alpha)


@_routine(heavy=True)
def trmm(
    A: Value, B: Value, transpose: bool = False, rightside: bool = False, lower: bool = True, alpha: float = 1.0
) -> Value:
    """`alpha * A @ B`, or with `rightside`, `alpha * B @ A`, reading one triangle of `A`, which may be transposed."""
    a, b = _turned(L.triangle(L.square(A), lower), transpose), L.matrices(B)
    return _scaled_product(b, a, alpha) if rightside else _scaled_product(a, b, alpha)


@_routine()
def trsm(
    A: Value, B: Value, transpose: bool = False, rightside: bool = False, lower: bool = True, alpha: float = 1.0
) -> Value:
    """As `trmm`, with the inverse of the triangle."""
    flipped = transpose != rightside
    solution = L.solve_triangular(_turned(A, flipped), _turned(B, rightside), lower != flipped)
    return _scaled(_turned(solution, rightside), alpha)


@_routine()
def potrf(A: Value, lower: bool = True) -> Value:
    """The lower or upper Cholesky factor of a symmetric, positive definite matrix, read from that triangle."""
    return _turned(L.cholesky(_turned(A, not lower)), not lower)


@_routine()
def potri(A: Value, lower: bool = True) -> Value:
    """The inverse of the matrix whose lower or upper Cholesky factor is `A`."""
    inverted = L.solve_triangular(_turned(A, not lower), L.identity(L.square(A)), lower=True)
    return P.matmul(L.transposed(inverted), inverted)


@_routine(outputs=2)
def gelqf(A: Value) -> list[Value]:
    """`Q`, with orthonormal rows, and the lower triangular `L` for which `L @ Q` is `A`."""
    return [L.transposed(factor) for factor in L.qr(L.transposed(A))]


@_routine(outputs=2)
def syevd(A: Value) -> list[Value]:
    """The eigenvectors of a symmetric matrix, as rows, and its ascending eigenvalues."""
    values, vectors = L.eigh(A)
    return [L.transposed(vectors), values]


@_routine()
def inverse(A: Value) -> Value:
    """The inverse."""
    return L.inverse(A)


@_routine()
def det(A: Value) -> Value:
    """The determinant."""
    return L.determinant(A)


@_routine(outputs=2)
def slogdet(A: Value) -> list[Value]:
    """The sign of the determinant, and the logarithm of its size."""
    return L.log_determinant(A)


@_routine()
@P.rounded_once
def sumlogdiag(A: Value) -> Value:
    """The sum of the logarithms of the diagonal."""
    return with_an_axis(P.reduce_sum(P.log(P.diagonal(L.square(A))), -1))


def _band_size(A: Value, offset: int) -> int:
    """The length of the diagonal that lies `offset` above the main one."""
    if abs(offset) > L.square(A).shape[-1]:
        raise ArgumentError(f"offset {offset} lies outside matrices of shape {A.shape[-2:]}. Use a smaller one.")
    return A.shape[-1] - abs(offset)


def _entries(A: Value) -> int:
    if not A.ndim:
        raise ShapeError("needs a vector or a batch of them, got shape (). Give at least one axis.")
    return A.shape[-1]


def _shifted(matrices: Value, offset: int) -> Value:
    """Matrices grown with zeros, so that their main diagonal comes to lie `offset` above it."""
    above, below = max(offset, 0), max(-offset, 0)
    return P.pad(matrices, [*[(0, 0)] * (matrices.ndim - 2), (below, above), (above, below)])


def _triangle_positions(size: int, offset: int, lower: bool) -> list[Value]:
    rows, columns = np.tril_indices(size)[:: 1 if offset < 0 or (lower and not offset) else -1]
    return [P.constant(rows + max(-offset, 0), INT64), P.constant(columns + max(offset, 0), INT64)]


@_routine()
def extractdiag(A: Value, offset: int = 0) -> Value:
    """The diagonal that lies `offset` above the main one."""
    _band_size(A, offset)
    return P.diagonal(A, offset)


@_routine()
def makediag(A: Value, offset: int = 0) -> Value:
    """The matrix from which `extractdiag` gives `A`, with zeros elsewhere."""
    _entries(A)
    return _shifted(L.diagonal_matrix(A), offset)


@_routine()
def extracttrian(A: Value, offset: int = 0, lower: bool = True) -> Value:
    """The lower triangle row by row, or the upper one column by column. The sign of `offset` overrules `lower`."""
    rows, columns = _triangle_positions(_band_size(A, offset), offset, lower)
    return P.take(P.reshape(A, (*A.shape[:-2], A.shape[-1] ** 2)), rows * A.shape[-1] + columns, -1)


@_routine()
def maketrian(A: Value, offset: int = 0, lower: bool = True) -> Value:
    """The matrix from which `extracttrian` gives `A`, with zeros elsewhere."""
    size, batch = math.isqrt(2 * _entries(A)), A.shape[:-1]
    if size * (size + 1) != 2 * A.shape[-1]:
        raise ShapeError(f"{A.shape[-1]} entries do not fill a triangle. Give n * (n + 1) / 2 for some n.")
    (rows, columns), side = _triangle_positions(size, offset, lower), size + abs(offset)
    places = P.along(rows * side + columns, -1, A.ndim)
    return P.reshape(P.scatter(P.full((*batch, side * side), 0, A.dtype), places, A, -1), (*batch, side, side))
