import functools

import numpy as np
from numpy import linalg

from tests.operators.record import Call, Record
from tests.support import values


def regular(*shape, seed=0):
    """Well-conditioned matrices with real, distinct eigenvalues."""
    return values(*shape, seed=seed) / 2 + np.diag(np.arange(1, shape[-1] + 1) * 3).astype("float32")


def symmetric(*shape):
    return (regular(*shape) + regular(*shape).mT) / 2


def signs(rows):
    return np.sign(np.take_along_axis(rows, np.abs(rows).argmax(-1, keepdims=True), -1))


def eigh(a, UPLO="L"):
    eigenvalues, vectors = linalg.eigh(a, UPLO)
    return eigenvalues, vectors * signs(vectors.mT).mT


def svd(a):
    u, s, vt = linalg.svd(a, full_matrices=False)
    return u * signs(vt).mT, s, vt * signs(vt)


SQUARES = [Call(regular(3, 3)), Call(-regular(2, 3, 3))]
EMPTY = Call(values(0, 2, 2))
TALL_AND_WIDE = [Call(values(2, 4, 2)), Call(values(2, 3))]
SINGULAR = np.array([[1, 2], [2, 4]], "float32")
NOT_SQUARE = (Call(values(2, 3)), "needs square matrices")
NOT_A_MATRIX = (Call(values(3)), "needs a matrix")

for path in "np.linalg.inv", "nd.linalg.inverse":
    Record(path, linalg.inv, [*SQUARES, EMPTY], bad=[NOT_SQUARE, (Call(SINGULAR), "singular")])
for space in "np", "nd":
    Record(f"{space}.linalg.det", linalg.det, [*SQUARES, EMPTY], bad=[NOT_SQUARE, NOT_A_MATRIX])
    Record(f"{space}.linalg.slogdet", linalg.slogdet, SQUARES, bad=[NOT_SQUARE])

# Both triangles share the gradient of a symmetric input, so test_linalg.py checks these with symmetric steps.
NOT_DEFINITE = (Call(-symmetric(2, 2)), "not positive definite")
SYMMETRIC = [Call(symmetric(2, 3, 3)), Call(regular(2, 2))]
UPPER = Call(regular(3, 3), UPLO="U")
Record(
    "np.linalg.cholesky", linalg.cholesky, [*SYMMETRIC, Call(regular(3, 3), upper=True)], [NOT_DEFINITE], derivatives=0
)
Record(
    "nd.linalg.potrf",
    lambda a, lower=True: linalg.cholesky(a, upper=not lower),
    [*SYMMETRIC, EMPTY, Call(regular(3, 3), lower=False)],
    [NOT_DEFINITE],
    derivatives=0,
)
Record("np.linalg.eigh", eigh, [*SYMMETRIC, UPPER], [NOT_SQUARE], derivatives=0)
Record("np.linalg.eigvalsh", linalg.eigvalsh, [*SYMMETRIC, UPPER], derivatives=0)
Record("nd.linalg.syevd", lambda a: (eigh(a)[1].mT, eigh(a)[0]), SYMMETRIC, derivatives=0)

Record(
    "np.linalg.eig",
    lambda a: [x.real for x in linalg.eig(a)],
    SQUARES,
    [(Call(np.array([[0.0, -1], [1, 0]])), "complex")],
)
Record("np.linalg.eigvals", lambda a: linalg.eigvals(a).real, SQUARES)
Record("np.linalg.svd", svd, TALL_AND_WIDE, [NOT_A_MATRIX, (Call(np.full((2, 2), np.nan)), "did not converge")])
Record("np.linalg.svdvals", linalg.svdvals, TALL_AND_WIDE)
Record("np.linalg.qr", linalg.qr, [*TALL_AND_WIDE, Call(values(3, 3), mode="r")], [(Call(SINGULAR, "full"), "mode")])
Record("nd.linalg.gelqf", lambda a: [x.mT for x in linalg.qr(a.mT)], [Call(values(2, 2, 3))])
Record(
    "np.linalg.solve",
    lambda a, b: linalg.solve(a, b[..., None])[..., 0] if b.ndim < a.ndim else linalg.solve(a, b),
    [Call(regular(3, 3), values(3)), Call(regular(2, 3, 3), values(2, 3)), Call(regular(3, 3), values(2, 3, 2))],
    bad=[(Call(SINGULAR, values(2)), "singular"), (Call(regular(3, 3), values(2)), "same number of rows")],
)
Record(
    "np.linalg.pinv",
    linalg.pinv,
    [*TALL_AND_WIDE, Call(values(2, 3, 2), np.array([1e-3, 1e-4], "float32"))],
    bad=[(Call(SINGULAR, 0.1, rtol=0.1), "one of them")],
)
Record(
    "np.linalg.matrix_rank",
    linalg.matrix_rank,
    [
        Call(np.stack([SINGULAR, regular(2, 2)])),
        Call(regular(3, 3), 4.5),
        Call(regular(3, 3), rtol=0.5, hermitian=True),
        Call(values(3)),
    ],
    derivatives=0,
)
Record(
    "np.linalg.lstsq",
    lambda a, b: [np.asarray(x, "int64") if np.ndim(x) == 0 else x for x in linalg.lstsq(a, b)],
    [Call(values(4, 2), values(4)), Call(values(2, 3), values(2, 2))],
    bad=[(Call(values(4, 2), values(3)), "do not form a system")],
    derivatives=0,
    compiles=False,
)
Record(
    "np.linalg.norm",
    linalg.norm,
    [
        Call(values(2, 3, 2)),
        Call(values(0, 2), axis=0),
        *[Call(values(2, 3), ord, axis=1, keepdims=ord == 3) for ord in (0, 1, 3, -1.5, np.inf, -np.inf)],
        *[Call(values(2, 4, 3), ord, axis=(2, 0), keepdims=ord == 2) for ord in ("fro", "nuc", 1, 2, -2, -np.inf)],
    ],
    bad=[(Call(values(2, 2), 3), "no norm of order 3"), (Call(values(2, 2, 2), 1), "Name one axis")],
)
Record("np.linalg.vector_norm", linalg.vector_norm, [Call(values(2, 3, 2), ord=1, axis=(0, 2)), Call(values())])
Record("np.linalg.matrix_norm", linalg.matrix_norm, [Call(values(2, 3, 2))])
Record("np.linalg.cond", linalg.cond, [Call(regular(2, 3, 3), p) for p in (None, -2, 1, "fro")])
Record(
    "np.linalg.tensorinv", linalg.tensorinv, [Call(regular(4, 4).reshape(2, 2, 4))], [(Call(SINGULAR), "not square")]
)
Record(
    "np.linalg.tensorsolve",
    linalg.tensorsolve,
    [Call(regular(4, 4).reshape(4, 2, 2), values(4)), Call(regular(4, 4).reshape(4, 2, 2), values(2, 2), axes=(0,))],
    bad=[(Call(values(2, 3), values(2)), "square system")],
)
Record("np.linalg.matrix_power", linalg.matrix_power, [Call(regular(2, 2, 2) / 4, n) for n in (0, 5, -2)])
Record(
    "np.linalg.multi_dot",
    linalg.multi_dot,
    [Call([values(3), values(3, 4), values(4, 2), values(2)]), Call([values(4, 2), values(2, 5), values(5, 1)])],
    bad=[(Call([values(2, 2)]), "two or more"), (Call([values(2, 3), values(2, 3)]), "inner sizes differ")],
)
Record("np.linalg.matrix_transpose", linalg.matrix_transpose, TALL_AND_WIDE, [NOT_A_MATRIX])
for name in "diagonal", "trace":
    Record(f"np.linalg.{name}", getattr(linalg, name), [Call(values(2, 3, 4), offset=k) for k in (0, 2, -1, 5)])
Record("np.linalg.vecdot", linalg.vecdot, [Call(values(2, 3), values(3)), Call(values(2, 3), values(2, 1), axis=0)])


def gemm(a, b, c=0, transpose_a=False, transpose_b=False, alpha=1, beta=1, axis=-2):
    a, b = np.moveaxis(a, axis, -2), np.moveaxis(b, axis, -2)
    return np.moveaxis(alpha * (a.mT if transpose_a else a) @ (b.mT if transpose_b else b), -2, axis) + beta * c


def trmm(a, b, transpose=False, rightside=False, lower=True, alpha=1, first=np.asarray):
    a = first(np.tril(a) if lower else np.triu(a))
    a = a.mT if transpose else a
    return alpha * (b @ a if rightside else a @ b)


def triangle(size, offset=0, lower=True):
    return (
        np.tril_indices(size, -offset)[::-1] if offset > 0 or not (offset or lower) else np.tril_indices(size, offset)
    )


def maketrian(a, offset=0, lower=True):
    size = {3: 2, 6: 3}[a.shape[-1]] + abs(offset)
    result = np.zeros((*a.shape[:-1], size, size))
    result[..., *triangle(size, offset, lower)] = a
    return result


Record(
    "nd.linalg.gemm2",
    gemm,
    [
        Call(values(2, 3, 2), values(2, 4, 3), transpose_a=True, transpose_b=True, alpha=2),
        Call(values(2, 5, 3), values(3, 5, 4), axis=0),
    ],
    bad=[(Call(values(2, 3), values(2, 3)), "inner sizes differ"), (Call(SINGULAR, SINGULAR, axis=1), "columns")],
)
Record(
    "nd.linalg.gemm",
    gemm,
    [Call(values(2, 3), values(3, 4), values(2, 4), alpha=2, beta=-3)],
    bad=[(Call(values(2, 3), values(3, 4), values(1, 4)), "C has shape")],
)
Record(
    "nd.linalg.syrk",
    lambda a, transpose=False, alpha=1: alpha * (a.mT @ a if transpose else a @ a.mT),
    [Call(values(2, 2, 3)), Call(values(2, 3), transpose=True, alpha=2)],
)
TRIANGULAR = [
    Call(regular(9, 3, 3), values(9, 3, 2), alpha=2),
    Call(regular(3, 3), values(3, 2), transpose=True),
    Call(regular(3, 3), values(2, 3), rightside=True, lower=False),
    Call(regular(3, 3), values(2, 3), transpose=True, rightside=True),
]
Record("nd.linalg.trmm", trmm, TRIANGULAR)
Record(
    "nd.linalg.trsm",
    functools.partial(trmm, first=linalg.inv),
    TRIANGULAR,
    [(Call(0 * SINGULAR, SINGULAR), "singular")],
)
Record(
    "nd.linalg.potri",
    lambda a, lower=True: linalg.inv(np.tril(a) @ np.tril(a).mT if lower else np.triu(a).mT @ np.triu(a)),
    [*SQUARES, Call(regular(3, 3), lower=False)],
)
Record("nd.linalg.sumlogdiag", lambda a: np.log(linalg.diagonal(a)).sum(-1), [Call(regular(2, 3, 3)), SQUARES[0]])
OFFSETS = [{}, {"offset": 1}, {"offset": -1}]
Record(
    "nd.linalg.extractdiag",
    linalg.diagonal,
    [Call(values(2, 3, 3), **options) for options in OFFSETS],
    bad=[(Call(SINGULAR, offset=3), "lies outside")],
)
Record(
    "nd.linalg.makediag",
    lambda a, offset=0: np.stack([np.diag(row, offset) for row in a]),
    [Call(values(2, 3), **options) for options in OFFSETS],
)
Record(
    "nd.linalg.extracttrian",
    lambda a, **options: a[..., *triangle(a.shape[-1], **options)],
    [Call(values(2, 3, 3), **options) for options in [*OFFSETS, {"lower": False}]],
)
Record(
    "nd.linalg.maketrian",
    maketrian,
    [Call(values(2, 6), **options) for options in [*OFFSETS, {"lower": False}]],
    bad=[(Call(values(4)), "do not fill a triangle")],
)
