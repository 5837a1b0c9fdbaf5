"""Matrix factorisations and solvers over the last two axes. They run in LAPACK; their gradients are primitives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff import primitives as P
from autodiff.core.axes import broadcast_shapes
from autodiff.core.dtypes import FLOAT32, Data, Shape, promote
from autodiff.core.errors import ArgumentError, ShapeError, UnsupportedError
from autodiff.ir.value import Primitive, Spec, Value
from autodiff.primitives.host_steps import host

Grads = Sequence[Value | None]


class LinAlgError(ArgumentError, np.linalg.LinAlgError):
    """A matrix is singular, or cannot be factorised."""


def real(a: Value, *others: Value) -> Value:
    """`a` in the dtype that LAPACK computes in for all of these: float32 or float64."""
    return P.cast(a, promote(FLOAT32, a.dtype, *[other.dtype for other in others]))


def matrices(a: Value) -> Value:
    """`a`, which must have at least two axes."""
    if a.ndim < 2:
        raise ShapeError(f"needs a matrix or a batch of them, got shape {a.shape}. Give at least two axes.")
    return a


def square(a: Value) -> Value:
    """`a`, which must be square in its last two axes."""
    if matrices(a).shape[-1] != a.shape[-2]:
        raise ShapeError(f"needs square matrices, got shape {a.shape}. Make the last two sizes equal.")
    return a


def transposed(a: Value) -> Value:
    """Each matrix transposed."""
    return P.swapaxes(matrices(a), -1, -2)


def product(first: Value, *others: Value) -> Value:
    """The matrix product, from left to right."""
    for other in others:
        first = P.matmul(first, other)
    return first


def _above_diagonal(shape: Shape) -> Value:
    """How far each element lies above the diagonal."""
    return P.positions(shape[-2:], 1) - P.positions(shape[-2:], 0)


def identity(like: Value) -> Value:
    """The identity matrix of the size and dtype of those in `like`."""
    return P.cast(P.equal(_above_diagonal(like.shape), 0), like.dtype)


def triangle(a: Value, lower: bool = True, strict: bool = False) -> Value:
    """One triangle of each matrix, with zeros elsewhere. A `strict` one has no diagonal."""
    above = _above_diagonal(matrices(a).shape)
    return P.where((-above if lower else above) >= int(strict), a, 0)


def as_rows(vectors: Value) -> Value:
    """Each vector as a matrix of one row, which scales the columns of what it multiplies."""
    return P.expand_dims(vectors, -2)


def diagonal_matrix(vectors: Value) -> Value:
    """A matrix for each vector, which is its diagonal."""
    return P.where(P.equal(_above_diagonal(vectors.shape[-1:] * 2), 0), as_rows(vectors), 0)


def _symmetric(a: Value) -> Value:
    return (a + transposed(a)) / 2


def _mirrored(a: Value) -> Value:
    """The symmetric matrix that has the lower triangle of `a`."""
    return triangle(a) + transposed(triangle(a, strict=True))


def symmetric_from_lower(a: Value) -> Value:
    """`a` as a symmetric matrix of which only the lower triangle is read. Both triangles share the gradient."""
    return P.with_gradient(_mirrored(square(a)), [a], lambda grad, out, a: [_symmetric(grad)])


def _over(numerator: Value, denominator: Value) -> Value:
    """The quotient, or 0 where the denominator is. Equal eigenvalues have no gradient in how their vectors mix."""
    vanishes = P.equal(denominator, 0)
    return P.where(vanishes, 0, numerator / P.where(vanishes, 1, denominator))


def _gaps(values: Value) -> Value:
    """`values[j] - values[i]` in row i and column j."""
    return as_rows(values) - P.expand_dims(values, -1)


def _lapack(name: str, evaluate: Callable[..., Any], shapes: Callable[..., Any], vjp: Any, failure: str) -> Primitive:
    """A host step whose results have the dtype of its first input; `shapes` gives one shape, or a list."""

    def run(*arrays: Data, **params: Any) -> Any:
        try:
            found = evaluate(*arrays, **params)
        except np.linalg.LinAlgError:
            raise LinAlgError(failure) from None
        return [np.asarray(part, arrays[0].dtype) for part in found] if isinstance(found, tuple) else found

    def infer(*values: Value, **params: Any) -> Spec | list[Spec]:
        found, dtype = shapes(*[value.shape for value in values]), values[0].dtype
        return [Spec(shape, dtype) for shape in found] if isinstance(found, list) else Spec(found, dtype)

    return host(name, run, infer, vjp)


_SINGULAR = "a matrix is singular. Use lstsq or pinv, or add a small multiple of the identity."
_DIVERGED = "the factorisation did not converge. Check the matrix for NaN and infinity."


def _solve_triangular(a: Data, b: Data, lower: bool) -> Data:
    from scipy.linalg import get_lapack_funcs

    size = a.shape[-1]
    if not np.diagonal(a, 0, -2, -1).all():
        raise np.linalg.LinAlgError
    result = np.array(b, order="C")
    if size * b.shape[-1] * 8 < b.size and size <= 32:  # many small systems: substitute in all of them at once
        for row in range(size) if lower else reversed(range(size)):
            known = slice(row) if lower else slice(row + 1, size)
            result[..., row, :] -= (a[..., row, None, known] @ result[..., known, :])[..., 0, :]
            result[..., row, :] /= a[..., row, row, None]
    elif b.size:
        substitute = get_lapack_funcs("trtrs", (a, b))
        for index in np.ndindex(b.shape[:-2]):
            result[index] = substitute(a[index], b[index], lower=lower)[0]
    return result


def _solve_vjp(grad: Value, out: Value, a: Value, b: Value) -> Grads:
    pulled = solve(transposed(a), grad)
    return [-product(pulled, transposed(out)), pulled]


def _solve_triangular_vjp(grad: Value, out: Value, a: Value, b: Value, lower: bool) -> Grads:
    pulled = solve_triangular(transposed(a), grad, not lower)
    return [-triangle(product(pulled, transposed(out)), lower), pulled]


_SOLVE = _lapack("solve", np.linalg.solve, lambda a, b: b, _solve_vjp, _SINGULAR)
_SOLVE_TRIANGULAR = _lapack("solve_triangular", _solve_triangular, lambda a, b: b, _solve_triangular_vjp, _SINGULAR)


def _system(a: Value, b: Value) -> tuple[Value, Value]:
    if square(a).shape[-1] != matrices(b).shape[-2]:
        raise ShapeError(f"shapes {a.shape} and {b.shape} do not form a system. Give each the same number of rows.")
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return P.broadcast_to(real(a, b), batch + a.shape[-2:]), P.broadcast_to(real(b, a), batch + b.shape[-2:])


def solve(a: Value, b: Value) -> Value:
    """The matrix `x` for which `a @ x` is `b`."""
    return _SOLVE(*_system(a, b))


def solve_triangular(a: Value, b: Value, lower: bool) -> Value:
    """As `solve`, reading only one triangle of `a`."""
    return _SOLVE_TRIANGULAR(*_system(a, b), lower=lower)


def _inverse_vjp(grad: Value, out: Value, a: Value) -> Grads:
    return [-product(transposed(out), grad, transposed(out))]


_INVERSE = _lapack("inverse", np.linalg.inv, lambda a: a, _inverse_vjp, _SINGULAR)


def inverse(a: Value) -> Value:
    """The inverse of each matrix."""
    return _INVERSE(real(square(a)))


def _cholesky_vjp(grad: Value, out: Value, a: Value) -> Grads:
    upper = transposed(out)
    half = solve_triangular(upper, _mirrored(product(upper, grad)), lower=False)
    return [solve_triangular(upper, transposed(half), lower=False) / 2]


_CHOLESKY = _lapack(
    "cholesky",
    np.linalg.cholesky,
    lambda a: a,
    _cholesky_vjp,
    "a matrix is not positive definite. Add a small multiple of the identity.",
)


def cholesky(a: Value) -> Value:
    """The lower triangular `L` for which `L @ L.T` is `a`, from the lower triangle of `a`."""
    return _CHOLESKY(symmetric_from_lower(real(a)))


def _cofactors(a: Data) -> Data:
    # By the SVD, which serves singular matrices too.
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    u, s, vt = np.linalg.svd(np.where(finite, a, 0))
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
    return np.where(finite, np.sign(np.linalg.det(u @ vt))[..., None, None] * (u * others[..., None, :]) @ vt, np.nan)


def _cofactors_vjp(grad: Value, out: Value, a: Value) -> Grads:
    inverted = transposed(inverse(a))
    return [P.reduce_sum(grad * out, (-2, -1), keepdims=True) * inverted - product(out, transposed(grad), inverted)]


def _determinant_vjp(grad: Value, out: Value, a: Value) -> Grads:
    return [P.expand_dims(grad, (-2, -1)) * _COFACTORS(a)]


def _log_determinant_vjp(grads: Grads, outs: list[Value], a: Value) -> Grads:
    return [None if grads[1] is None else P.expand_dims(grads[1], (-2, -1)) * transposed(inverse(a))]


_COFACTORS = _lapack("cofactors", _cofactors, lambda a: a, _cofactors_vjp, _DIVERGED)
_DETERMINANT = _lapack("determinant", np.linalg.det, lambda a: a[:-2], _determinant_vjp, _DIVERGED)
_LOG_DETERMINANT = _lapack("slogdet", np.linalg.slogdet, lambda a: [a[:-2]] * 2, _log_determinant_vjp, _DIVERGED)


def determinant(a: Value) -> Value:
    """The determinant of each matrix."""
    return _DETERMINANT(real(square(a)))


def log_determinant(a: Value) -> list[Value]:
    """The sign of each determinant, and the logarithm of its size."""
    return _LOG_DETERMINANT(real(square(a))).parts()


def _signs(rows: Data) -> Data:
    """For each row, the sign of its first largest entry. Vectors that are so signed are the same on every machine."""
    if not rows.size:
        return np.ones((*rows.shape[:-1], 1), rows.dtype)
    sizes = np.abs(rows)
    first = (sizes >= sizes.max(-1, keepdims=True) * (1 - 1e-5)).argmax(-1, keepdims=True)
    return np.where(np.take_along_axis(rows, first, -1) < 0, -1, 1).astype(rows.dtype)


def _eigh(a: Data) -> tuple[Data, Data]:
    values, vectors = np.linalg.eigh(a)
    return values, vectors * _signs(vectors.mT).mT


def _eigh_vjp(grads: Grads, outs: list[Value], a: Value) -> Grads:
    values, vectors = outs
    inner = P.zeros_like(a) if grads[0] is None else diagonal_matrix(grads[0])
    if grads[1] is not None:
        inner = inner + _over(product(transposed(vectors), grads[1]), _gaps(values))
    return [product(vectors, inner, transposed(vectors))]


def _eig(a: Data) -> tuple[Data, Data]:
    values, vectors = np.linalg.eig(a)
    if values.imag.any():
        raise UnsupportedError("a matrix has complex eigenvalues, and arrays cannot be complex. Use NumPy for it.")
    return values.real, vectors.real


def _eig_vjp(grads: Grads, outs: list[Value], a: Value) -> Grads:
    values, vectors = outs
    inner = P.zeros_like(a) if grads[0] is None else diagonal_matrix(grads[0])
    if grads[1] is not None:
        across = grads[1] - vectors * P.reduce_sum(vectors * grads[1], -2, keepdims=True)  # they keep length 1
        inner = inner + _over(product(transposed(vectors), across), _gaps(values))
    return [solve(transposed(vectors), product(inner, transposed(vectors)))]


_EIGH = _lapack("eigh", _eigh, lambda a: [a[:-1], a], _eigh_vjp, _DIVERGED)
_EIG = _lapack("eig", _eig, lambda a: [a[:-1], a], _eig_vjp, _DIVERGED)


def eigh(a: Value) -> list[Value]:
    """Ascending eigenvalues, and eigenvectors as columns, from the lower triangle of symmetric matrices."""
    return _EIGH(symmetric_from_lower(real(a))).parts()


def eig(a: Value) -> list[Value]:
    """Eigenvalues, which must be real, and eigenvectors as columns."""
    return _EIG(real(square(a))).parts()


def _svd(a: Data) -> tuple[Data, Data, Data]:
    u, s, vt = np.linalg.svd(a, full_matrices=False)
    signs = _signs(vt)
    return u * signs.mT, s, vt * signs


def _svd_shapes(a: Shape) -> list[Shape]:
    batch, rank = a[:-2], min(a[-2:])
    return [(*a[:-1], rank), (*batch, rank), (*batch, rank, a[-1])]


def _svd_vjp(grads: Grads, outs: list[Value], a: Value) -> Grads:
    (u, s, vt), (du, ds, dvt) = outs, grads

    def through_vectors(u: Value, du: Value, vt: Value) -> Value:
        overlap = product(transposed(u), du)
        inner = product(u, _over(overlap - transposed(overlap), _gaps(s * s)) * as_rows(s))
        if u.shape[-2] > u.shape[-1]:  # the vectors can also leave the space that they span
            inner = inner + _over(du - product(u, overlap), as_rows(s))
        return product(inner, vt)

    total = P.zeros_like(a) if ds is None else product(u * as_rows(ds), vt)
    if du is not None:
        total = total + through_vectors(u, du, vt)
    if dvt is not None:
        total = total + transposed(through_vectors(transposed(vt), transposed(dvt), transposed(u)))
    return [total]


_SVD = _lapack("svd", _svd, _svd_shapes, _svd_vjp, _DIVERGED)


def svd(a: Value) -> list[Value]:
    """The thin factors `u`, `s` and `vt`, with the singular values `s` descending."""
    return _SVD(real(matrices(a))).parts()


def _qr_vjp(grads: Grads, outs: list[Value], a: Value) -> Grads:
    (q, r), rank = outs, outs[0].shape[-1]
    dq, dr = (P.zeros_like(out) if grad is None else grad for grad, out in zip(grads, outs, strict=True))
    # Columns past the first square are only rotated by Q.
    beyond = P.slice_axis(dr, -1, rank, None)
    dq = dq + product(P.slice_axis(a, -1, rank, None), transposed(beyond))
    r, dr = P.slice_axis(r, -1, 0, rank), P.slice_axis(dr, -1, 0, rank)
    inner = dq + product(q, _mirrored(product(r, transposed(dr)) - product(transposed(dq), q)))
    return [P.concatenate([transposed(solve_triangular(r, transposed(inner), lower=False)), product(q, beyond)], -1)]


_QR = _lapack("qr", np.linalg.qr, lambda a: _svd_shapes(a)[::2], _qr_vjp, _DIVERGED)


def qr(a: Value) -> list[Value]:
    """The thin factors `q`, with orthonormal columns, and `r`, upper triangular."""
    return _QR(real(matrices(a))).parts()


def significant(singular_values: Value, tolerance: Value | float) -> Value:
    """Which singular values exceed `tolerance` times the largest of their matrix."""
    scale = P.expand_dims(tolerance, -1) if isinstance(tolerance, Value) else tolerance
    return singular_values > scale * P.slice_axis(singular_values, -1, 0, 1)


def pseudo_inverse(a: Value, tolerance: Value | float) -> Value:
    """The Moore-Penrose inverse, for which singular values that are not `significant` count as zero."""

    def pull(grad: Value, out: Value, a: Value) -> Grads:
        back, flipped = transposed(out), transposed(grad)
        left, right = product(flipped, out, back), product(back, out, flipped)
        return [left - product(a, out, left) + right - product(right, out, a) - product(back, grad, back)]

    a = real(a)
    u, s, vt = svd(P.stop_gradient(a))
    kept = P.where(significant(s, tolerance), 1 / s, 0)
    return P.with_gradient(product(transposed(vt) * as_rows(kept), transposed(u)), [a], pull)
