"""The standard's linear algebra. Factorisations of complex arrays are NumPy's: no gradient, and they do not compile."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as onp

from autodiff.core.dtypes import float_info, floating
from autodiff.core.errors import ArgumentError
from autodiff.numpy import linalg, products
from autodiff.numpy.complex_array import ComplexArray
from autodiff.numpy.fallback import in_numpy
from autodiff.numpy.linalg import diagonal, matmul, matrix_transpose, outer, tensordot
from autodiff.numpy.standard import as_terms, astype, vecdot

__all__ = [
    "cholesky", "cross", "det", "diagonal", "eigh", "eigvalsh", "inv", "matmul", "matrix_norm", "matrix_power",
    "matrix_rank", "matrix_transpose", "outer", "pinv", "qr", "slogdet", "solve", "svd", "svdvals", "tensordot",
    "trace", "vecdot", "vector_norm",
]  # fmt: skip


class EighResult(NamedTuple):
    """The result of `eigh`."""

    eigenvalues: Any
    eigenvectors: Any


class QRResult(NamedTuple):
    """The result of `qr`."""

    Q: Any
    R: Any


class SlogdetResult(NamedTuple):
    """The result of `slogdet`."""

    sign: Any
    logabsdet: Any


class SVDResult(NamedTuple):
    """The result of `svd`."""

    U: Any
    S: Any
    Vh: Any


def _or_numpys(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which leaves complex arrays to NumPy's function of its name."""
    name = function.__name__

    @functools.wraps(function, updated=())
    def call(*args: Any, **options: Any) -> Any:
        if any(isinstance(x, ComplexArray) for x in args):
            numpys = getattr(onp.linalg, name)
            return in_numpy(f"linalg.{name}", numpys, args, options)
        return function(*args, **options)

    return call


cholesky = _or_numpys(linalg.cholesky)
det = _or_numpys(linalg.det)
eigvalsh = _or_numpys(linalg.eigvalsh)
inv = _or_numpys(linalg.inv)
matrix_power = _or_numpys(linalg.matrix_power)
svdvals = _or_numpys(linalg.svdvals)


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    """The cross products of vectors of three along `axis`."""
    return products.cross(x1, x2, axis=axis)


@_or_numpys
def eigh(x: Any, /) -> EighResult:
    """The ascending eigenvalues of a symmetric matrix, and its eigenvectors as columns."""
    return EighResult(*linalg.eigh(x))


@_or_numpys
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    """The norm of each matrix."""
    return linalg.matrix_norm(x, ord, keepdims=keepdims)


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: float = 2) -> Any:
    """The norm of the elements on any number of axes, taken as one vector."""
    return linalg.vector_norm(abs(x) if isinstance(x, ComplexArray) else x, ord, axis, keepdims)


def matrix_rank(x: Any, /, *, rtol: Any = None) -> Any:
    """How many singular values exceed `rtol` times the largest; by default, exceed rounding error."""
    if isinstance(x, ComplexArray):
        return in_numpy(
            "linalg.matrix_rank", lambda a, r: onp.asarray(onp.linalg.matrix_rank(a, rtol=r)), (x, rtol), {}
        )
    return linalg.matrix_rank(x, rtol=rtol)


def pinv(x: Any, /, *, rtol: Any = None) -> Any:
    """The pseudo-inverse. Singular values up to `rtol` times the largest count as 0; by default, rounding error."""
    if isinstance(x, ComplexArray):
        return in_numpy("linalg.pinv", onp.linalg.pinv, (x,), {"rtol": rtol})
    if rtol is None:
        rtol = max(x.shape[-2:], default=1) * float(float_info(floating(x.dtype)).eps)
    return linalg.pinv(x, rtol)


@_or_numpys
def qr(x: Any, /, *, mode: str = "reduced") -> QRResult:
    """Orthonormal columns and an upper triangle. In mode "complete" the first is square, and there is no gradient."""
    if mode not in ("reduced", "complete"):
        raise ArgumentError(f"linalg.qr: mode must be 'reduced' or 'complete', got {mode!r}.")
    return QRResult(*linalg.qr(x, mode))


@_or_numpys
def slogdet(x: Any, /) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its size."""
    return SlogdetResult(*linalg.slogdet(x))


@_or_numpys
def solve(x1: Any, x2: Any, /) -> Any:
    """The `x` for which `x1 @ x` is `x2`, which is one vector, or matrices."""
    is_ambiguous = x2.ndim > 1 and x2.ndim == x1.ndim - 1  # `np` may take it for a vector for each matrix
    return linalg.solve(x1, x2[None] if is_ambiguous else x2)


@_or_numpys
def svd(x: Any, /, *, full_matrices: bool = True) -> SVDResult:
    """The singular values and vectors. Of a matrix that is not square, only the thin factors have a gradient."""
    if full_matrices and x.ndim >= 2 and x.shape[-1] != x.shape[-2]:
        return SVDResult(*in_numpy("linalg.svd with full_matrices", onp.linalg.svd, (x,), {}))
    return SVDResult(*linalg.svd(x))


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    """The sum of each matrix's diagonal that lies `offset` above the main one. Integers are added in 64 bits."""
    terms = as_terms(x, dtype)
    return astype(linalg.trace(terms, offset), terms.dtype, copy=False)
