"""`np.linalg`, on batches of matrices that lie on the last two axes. Integers and float16 are factorised as float32."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as onp

from autodiff import primitives as P
from autodiff.core.axes import normalize_axes
from autodiff.core.dtypes import FLOAT32, INT64, Shape, floating, promote
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import NUMPY
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import operator
from autodiff.numpy.fallback import in_numpy
from autodiff.numpy.products import cross, matmul, outer, tensordot
from autodiff.primitives import Value
from autodiff.primitives import linalg as L
from autodiff.primitives.linalg import LinAlgError

__all__ = [
    "LinAlgError", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv", "lstsq",
    "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "multi_dot", "norm", "outer", "pinv",
    "qr", "slogdet", "solve", "svd", "svdvals", "tensordot", "tensorinv", "tensorsolve", "trace", "vecdot",
    "vector_norm",
]  # fmt: skip

# How MXNet's files name the norms that have no number.
_FLAT, _NUMBERED, _FROBENIUS, _NUCLEAR = -2, -1, 1, 2


def _vector_norm(x: Value, order: float, axes: Shape) -> Value:
    sizes = P.absolute(x)
    if order == 0:
        return P.reduce_sum(P.cast(P.truth(x), x.dtype), axes, keepdims=True)
    if order == 1 or (order == math.inf and not x.size):
        return P.reduce_sum(sizes, axes, keepdims=True)
    if math.isinf(order):
        return (P.reduce_max if order > 0 else P.reduce_min)(sizes, axes, keepdims=True)
    total = P.reduce_sum(x * x if order == 2 else _power_of_size(sizes, order), axes, keepdims=True)
    if order < 0:  # one zero makes the norm 0
        whole = P.reduce_all(x, axes, keepdims=True)
        return P.where(whole, P.power(P.where(whole, total, 1), 1 / order), 0)
    return _power_of_size(total, 1 / order)


def _power_of_size(size: Value, exponent: float) -> Value:
    """`size ** exponent`, but 0 with no gradient at 0, where the slope may be infinite."""
    zero = P.equal(size, 0)
    return P.where(zero, 0, P.power(P.where(zero, 1, size), exponent))


def _matrix_norm(x: Value, order: float, flag: int, axes: Shape) -> Value:
    rows, columns = axes
    extreme = P.reduce_min if order <= 0 else P.reduce_max if x.size else P.reduce_sum  # empty matrices have norm 0
    if flag == _NUCLEAR or abs(order) == 2:
        others = [axis for axis in range(x.ndim) if axis not in axes]
        singular = L.svd(P.transpose(x, [*others, *axes]))[1]
        return P.expand_dims((P.reduce_sum if flag == _NUCLEAR else extreme)(singular, -1), axes)
    if abs(order) not in (1, math.inf):
        raise ArgumentError(f"matrices have no norm of order {order}. Use 'fro', 'nuc', or 1, 2 or inf of either sign.")
    summed, compared = (rows, columns) if abs(order) == 1 else (columns, rows)
    return extreme(P.reduce_sum(P.absolute(x), summed, keepdims=True), compared, keepdims=True)


@operator("_npi_norm", NUMPY, title="np.linalg.norm", heavy=True, precision="full")
def _norm(
    data: Value, ord: float = 2, axis: Ints | None = None, keepdims: bool = False, flag: int = _NUMBERED
) -> Value:
    """The norm of vectors along one axis, or of matrices on two."""
    axes, x = normalize_axes(axis, data.ndim), P.widened(data)
    if flag != _FLAT and len(axes) not in ((2,) if flag == _NUCLEAR else (1, 2)):
        raise ShapeError(f"this norm cannot run over axes {axes} of shape {x.shape}. Name one axis, or a matrix's two.")
    if flag in (_FLAT, _FROBENIUS) or len(axes) == 1:
        result = _vector_norm(x, ord, axes)
    else:
        result = _matrix_norm(x, ord, flag, axes)
    return P.cast(result if keepdims else P.squeeze(result, axes), floating(data.dtype))


def _spelled(order: Any) -> dict[str, Any]:
    if isinstance(order, str) and order in ("fro", "f", "nuc"):
        return {"flag": _NUCLEAR if order == "nuc" else _FROBENIUS}
    return {"ord": order}


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """The norm of vectors along one axis, or of matrices on two; by default the 2-norm of all elements."""
    kind = {"flag": _FLAT if axis is None else _FROBENIUS} if ord is None else _spelled(ord)
    return _norm(x, axis=axis, keepdims=keepdims, **kind)


def vector_norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """The norm of the elements on any number of axes, taken as one vector."""
    return _norm(x, ord, axis, keepdims, _FLAT)


def matrix_norm(x: Any, ord: Any = "fro", axis: Any = (-2, -1), keepdims: bool = False) -> Any:
    """The norm of each matrix."""
    return norm(x, ord, axis, keepdims)


@operator("_npi_cond", NUMPY, title="np.linalg.cond")
@P.rounded_once
def _cond(x: Value, ord: float = 2, flag: int = _NUMBERED) -> Value:
    """The norm of each matrix times that of its inverse."""
    if flag == _NUMBERED and abs(ord) == 2:
        singular = L.svd(x)[1]
        largest, smallest = P.reduce_max(singular, -1), P.reduce_min(singular, -1)
        return P.where(P.equal(largest, 0), math.inf, largest / smallest if ord > 0 else smallest / largest)
    is_singular = P.equal(L.log_determinant(x)[0], 0)
    x = P.where(P.expand_dims(is_singular, (-2, -1)), L.identity(x), x)
    norms = [_norm.body(matrix, ord, (-2, -1), False, flag) for matrix in (x, L.inverse(x))]
    return P.where(is_singular, math.inf, norms[0] * norms[1])


def cond(x: Any, p: Any = None) -> Any:
    """The condition number in the matrix norm `p`, by default the 2-norm."""
    return _cond(x, **_spelled(p))


@operator("_npi_inv", NUMPY, precision="full")
def inv(a: Value) -> Value:
    """The inverse."""
    return L.inverse(a)


@operator("_npi_det", NUMPY, precision="full")
def det(a: Value) -> Value:
    """The determinant."""
    return L.determinant(a)


def _as_tuple(results: Any) -> Any:
    """Several arrays as a tuple. One array, or a group of Symbols, stays as it is."""
    return tuple(results) if isinstance(results, list) else results


@operator("_npi_slogdet", NUMPY, title="np.linalg.slogdet", outputs=2)
def _slogdet(a: Value) -> list[Value]:
    """`slogdet`, as a list."""
    return L.log_determinant(a)


def slogdet(a: Any, **kwargs: Any) -> Any:
    """The sign of the determinant, and the logarithm of its size."""
    return _as_tuple(_slogdet(a, **kwargs))


@operator("_npi_solve", NUMPY, precision="full")
def solve(a: Value, b: Value) -> Value:
    """The `x` for which `a @ x` is `b`, which is a vector, a vector for each matrix of `a`, or matrices."""
    if b.ndim == 1 or (b.ndim and b.shape == a.shape[:-1]):
        return P.squeeze(L.solve(a, P.expand_dims(b, -1)), -1)
    return L.solve(a, b)


@operator("_npi_cholesky", NUMPY, title="np.linalg.cholesky")
def _cholesky(a: Value, lower: bool = True) -> Value:
    """A triangular factor of a symmetric, positive definite matrix, from that triangle of it."""
    return L.cholesky(a) if lower else L.transposed(L.cholesky(L.transposed(a)))


def cholesky(a: Any, upper: bool = False) -> Any:
    """The lower triangular `L` for which `L @ L.T` is `a`; with `upper`, its transpose."""
    return _cholesky(a, not upper)


@operator("_npi_qr", NUMPY, title="np.linalg.qr", outputs=lambda mode: 1 if mode == "r" else 2)
def _qr(a: Value, mode: Literal["reduced", "r"] = "reduced") -> Value | list[Value]:
    """The reduced factors, or `r` alone."""
    return L.qr(a)[1] if mode == "r" else L.qr(a)


def qr(a: Any, mode: str = "reduced", **kwargs: Any) -> Any:
    """`q`, with orthonormal columns, and the upper triangular `r` for which `q @ r` is `a`; in mode "r", `r` alone.

    The modes "complete" and "raw" are NumPy's, on the values: they have no gradient and do not compile.
    """
    if mode in ("complete", "raw"):
        return in_numpy("np.linalg.qr", onp.linalg.qr, (a, mode), kwargs)
    return _as_tuple(_qr(a, mode, **kwargs))


@operator("_npi_svd", NUMPY, title="np.linalg.svd", outputs=3)
def _svd(a: Value) -> list[Value]:
    """`svd`, as a list."""
    return L.svd(a)


def svd(a: Any, **kwargs: Any) -> Any:
    """The thin factors `u`, `s` and `vt`, for which `(u * s) @ vt` is `a`."""
    return _as_tuple(_svd(a, **kwargs))


@operator("_npi_svdvals", NUMPY)
def svdvals(a: Value) -> Value:
    """The singular values, descending."""
    return L.svd(a)[1]


@operator("_npi_eig", NUMPY, title="np.linalg.eig", outputs=2)
def _eig(a: Value) -> list[Value]:
    """`eig`, as a list."""
    return L.eig(a)


def eig(a: Any, **kwargs: Any) -> Any:
    """The eigenvalues, which must be real, and the eigenvectors as columns."""
    return _as_tuple(_eig(a, **kwargs))


@operator("_npi_eigvals", NUMPY)
def eigvals(a: Value) -> Value:
    """The eigenvalues, which must be real."""
    return L.eig(a)[0]


@operator("_npi_eigh", NUMPY, title="np.linalg.eigh", outputs=2)
def _eigh(a: Value, UPLO: Literal["L", "U"] = "L") -> list[Value]:
    """The eigenvalues and eigenvectors of a symmetric matrix, from one triangle of it."""
    return L.eigh(a if UPLO == "L" else L.transposed(a))


@operator("_npi_eigvalsh", NUMPY, title="np.linalg.eigvalsh")
def _eigvalsh(a: Value, UPLO: Literal["L", "U"] = "L") -> Value:
    """The eigenvalues of a symmetric matrix, from one triangle of it."""
    return _eigh.body(a, UPLO)[0]


def _triangle(UPLO: str | bool, upper: bool) -> str:
    return "U" if upper or UPLO is True else UPLO or "L"  # in MXNet 2.0 the second argument is `upper`


def eigh(a: Any, UPLO: str | bool = "L", *, upper: bool = False) -> Any:
    """The ascending eigenvalues of a symmetric matrix, and its eigenvectors as columns, from one triangle of it."""
    return _as_tuple(_eigh(a, _triangle(UPLO, upper)))


def eigvalsh(a: Any, UPLO: str | bool = "L", *, upper: bool = False) -> Any:
    """The ascending eigenvalues of a symmetric matrix, from one triangle of it."""
    return _eigvalsh(a, _triangle(UPLO, upper))


@operator("_npi_pinv", NUMPY, title="np.linalg.pinv")
def _pinv(a: Value, rcond: Value, hermitian: bool = False) -> Value:
    """The pseudo-inverse, with a tolerance for each matrix."""
    tolerance = P.broadcast_to(rcond, L.matrices(a).shape[:-2])
    return L.pseudo_inverse(L.symmetric_from_lower(a) if hermitian else a, tolerance)


@operator("_npi_pinv_scalar_rcond", NUMPY, title="np.linalg.pinv")
def _pinv_scalar(a: Value, rcond: float = 1e-15, hermitian: bool = False) -> Value:
    """The pseudo-inverse, with one tolerance."""
    return _pinv.body(a, P.constant(rcond), hermitian)


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    """The pseudo-inverse. Singular values up to `rcond`, or `rtol`, times the largest count as 0; 1e-15 by default."""
    if rcond is not None and rtol is not None:
        raise ArgumentError("np.linalg.pinv: rcond and rtol mean the same. Give one of them.")
    tolerance = rtol if rcond is None else rcond
    return (_pinv_scalar if tolerance is None or onp.isscalar(tolerance) else _pinv)(a, tolerance, hermitian)


def _rank(M: Value, hermitian: bool, counts: Callable[[Value], Value]) -> Value:
    if M.ndim < 2:
        return P.cast(P.reduce_any(M), INT64)
    return P.reduce_sum(counts(L.svd(L.symmetric_from_lower(M) if hermitian else M)[1]), -1)


@operator("_npi_matrix_rank", NUMPY, title="np.linalg.matrix_rank", aliases=("_npi_matrix_rank_none_tol",))
def _matrix_rank(M: Value, tol: Value | None = None, hermitian: bool = False) -> Value:
    """How many singular values exceed `tol`, or else rounding error."""
    if tol is not None:
        return _rank(M, hermitian, lambda s: s > P.expand_dims(tol, -1))
    return _rank(M, hermitian, lambda s: L.significant(s, max(M.shape[-2:]) * float(onp.finfo(s.dtype).eps)))


# An operator of its own, since a file lists inputs without their names, and so could not tell `rtol` from `tol`.
@operator("_npi_matrix_rank_relative", NUMPY, title="np.linalg.matrix_rank")
def _matrix_rank_relative(M: Value, rtol: Value, hermitian: bool = False) -> Value:
    """How many singular values exceed `rtol` times the largest."""
    return _rank(M, hermitian, lambda s: L.significant(s, rtol))


def matrix_rank(M: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    """How many singular values exceed `tol`, or `rtol` times the largest; by default, exceed rounding error."""
    if tol is not None and rtol is not None:
        raise ArgumentError("np.linalg.matrix_rank: got both tol and rtol. Give one of them.")
    return _matrix_rank(M, tol, hermitian) if rtol is None else _matrix_rank_relative(M, rtol, hermitian)


@operator("_npi_lstsq", NUMPY, title="np.linalg.lstsq", outputs=4, dynamic=True)
def _lstsq(a: Value, b: Value, rcond: float | None = None) -> list[Any]:
    """The least-squares solution, the residuals, the rank and the singular values."""
    if a.ndim != 2 or b.ndim not in (1, 2) or a.shape[0] != b.shape[0]:
        raise ShapeError(f"shapes {a.shape} and {b.shape} do not form a system. Give (m, n), and (m,) or (m, k).")
    matrix, targets = (onp.asarray(x, promote(FLOAT32, a.dtype, b.dtype)) for x in (a, b))
    if not onp.isfinite(matrix).all():
        raise LinAlgError("the matrix holds NaN or infinity. Remove them first.")
    solution, residuals, rank, singular = onp.linalg.lstsq(matrix, targets, rcond)
    return [solution, residuals, onp.asarray(rank, INT64), singular]


def lstsq(a: Any, b: Any, rcond: Any = "warn") -> Any:
    """The `x` that brings `a @ x` closest to `b`, the sums of squared residuals, the rank and the singular values.

    There are no residuals unless `a` is tall and has full rank. The results have no gradient.
    """
    return _as_tuple(_lstsq(a, b, -1 if rcond == "warn" else rcond))


@operator("_npi_tensorinv", NUMPY)
def tensorinv(a: Value, ind: int = 2) -> Value:
    """The inverse of `a` under `tensordot` over its first `ind` axes."""
    rows, columns = math.prod(a.shape[:ind]), math.prod(a.shape[ind:])
    if ind < 1 or rows != columns:
        raise ShapeError(f"shape {a.shape} is not square around ind={ind}. The sizes on each side must multiply alike.")
    return P.reshape(L.inverse(P.reshape(a, (rows, columns))), a.shape[ind:] + a.shape[:ind])


@operator("_npi_tensorsolve", NUMPY, title="np.linalg.tensorsolve")
def _tensorsolve(a: Value, b: Value, a_axes: Ints = ()) -> Value:
    """The solution of a tensor equation, after moving some axes of `a` to the end."""
    last = normalize_axes(a_axes, a.ndim)
    a = P.transpose(a, [*[axis for axis in range(a.ndim) if axis not in last], *last])
    unknown = a.shape[b.ndim :]
    if a.shape[: b.ndim] != b.shape or math.prod(unknown) != b.size:
        raise ShapeError(f"shapes {a.shape} and {b.shape} do not form a square system. Give b.shape + x.shape for a.")
    return P.reshape(L.solve(P.reshape(a, (b.size, b.size)), P.reshape(b, (b.size, 1))), unknown)


def tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    """The `x` for which `tensordot(a, x, x.ndim)` is `b`, after moving `axes` of `a` to the end."""
    return _tensorsolve(a, b, axes)


@operator("_npi_matrix_power", NUMPY)
def matrix_power(a: Value, n: int) -> Value:
    """The product of `n` copies of a square matrix, or of `-n` copies of its inverse."""
    if n == 0:
        return P.broadcast_to(L.identity(L.square(a)), a.shape)
    result = base = L.inverse(a) if n < 0 else L.square(a)
    for bit in f"{abs(n):b}"[1:]:
        result = L.product(result, result, *[base] * int(bit))
    return result


@operator("_npi_multi_dot", NUMPY)
@P.rounded_once
def multi_dot(*arrays: Value) -> Value:
    """The product of a list of matrices, in the cheapest order. The first and the last may be vectors."""
    if len(arrays) < 2 or any(x.ndim != 2 for x in arrays[1:-1]) or {arrays[0].ndim, arrays[-1].ndim} - {1, 2}:
        raise ShapeError(f"got shapes {[x.shape for x in arrays]}. Give two or more matrices; the ends may be vectors.")
    sizes = [math.prod(arrays[0].shape[:-1]), *[x.shape[0] for x in arrays[1:]], math.prod(arrays[-1].shape[1:])]

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The multiplications that these arrays need, and where to cut them."""
        costs = [
            (cheapest(start, cut)[0] + cheapest(cut, stop)[0] + sizes[start] * sizes[cut] * sizes[stop], cut)
            for cut in range(start + 1, stop)
        ]
        return min(costs, default=(0, stop))

    def multiplied(start: int, stop: int) -> Value:
        cut = cheapest(start, stop)[1]
        return arrays[start] if cut == stop else P.matmul(multiplied(start, cut), multiplied(cut, stop))

    return multiplied(0, len(arrays))


@operator("_npi_matrix_transpose", NUMPY)
def matrix_transpose(a: Value) -> Value:
    """Each matrix transposed."""
    return L.transposed(a)


@operator("_npi_matrix_diagonal", NUMPY)
def diagonal(a: Value, offset: int = 0) -> Value:
    """The diagonal of each matrix that lies `offset` above the main one."""
    return P.diagonal(L.matrices(a), offset)


@operator("_npi_matrix_trace", NUMPY)
def trace(a: Value, offset: int = 0) -> Value:
    """The sum of each matrix's diagonal that lies `offset` above the main one."""
    return P.reduce_sum(P.diagonal(L.matrices(a), offset), -1)


@operator("_npi_vecdot", NUMPY)
def vecdot(a: Value, b: Value, axis: int = -1) -> Value:
    """The dot products of vectors along `axis`, broadcast over the other axes."""
    if P.moveaxis(a, axis, 0).shape[0] != P.moveaxis(b, axis, 0).shape[0]:
        raise ShapeError(f"shapes {a.shape} and {b.shape} differ on axis {axis}. Give vectors of one length.")
    rows, columns = L.as_rows(P.moveaxis(a, axis, -1)), P.expand_dims(P.moveaxis(b, axis, -1), -1)
    return P.squeeze(P.matmul(rows, columns), (-2, -1))
