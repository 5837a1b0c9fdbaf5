import numpy as np

from tests.operators.record import Call, Record
from tests.operators.records.np_creation import like_numpy
from tests.support import values

X, M, V = values(2, 3, 4), values(4, 3), values(4)

like_numpy(
    "matmul",
    [Call(X, M), Call(values(2, 1, 2, 3), X), Call(V, M), Call(X, V), Call(values(2, 0), values(0, 3))],
    [(Call(M, M), "inner sizes differ"), (Call(V, values()), "at least one axis")],
)
like_numpy("dot", [Call(M, X), Call(V, V), Call(values(), M)], [(Call(M, V), "inner sizes differ")])
like_numpy(
    "tensordot",
    [Call(X, values(3, 4)), Call(X, M, ([-1, 1], [0, 1])), Call(V, V, 0)],
    [(Call(X, M), "differ in size"), (Call(V, V), "cannot sum over 2 axes"), (Call(V, V, (0,)), "axes cannot be")],
)
like_numpy("inner", [Call(X, V), Call(values(), V)], [(Call(M, V), "differ in size")])
like_numpy("outer", [Call(M, V)])
like_numpy("vdot", [Call(M, values(3, 4))])
like_numpy("kron", [Call(M, values(2)), Call(values(), V)])


def cross(a, b, *args, **axes):
    """NumPy 2 takes only vectors of three elements."""
    if args or axes:
        return np.cross(a, b, *args, **axes)
    full = np.cross(*[np.concatenate([x, np.zeros_like(x)], -1)[..., :3] for x in (a, b)])
    return full[..., 2] if a.shape[-1] == b.shape[-1] == 2 else full


Record(
    "np.cross",
    cross,
    [Call(X, M, 1, 1, 0), Call(M, values(2)), Call(values(3, 2), values(2)), Call(values(3, 2), values(3, 1), axis=0)],
    [(Call(V, V), "2 or 3")],
)
like_numpy("polyval", [Call(V, M), Call(values(0), V), Call(values(1), V)], [(Call(values(), V), "no axes")])
like_numpy(
    "einsum",
    [
        Call("bij,jk->bki", X, M),
        Call("...j,j", X, V),
        Call("iji->j", values(2, 3, 2)),
        Call("ij,jk,k", values(2, 4), M, values(3), optimize=True),
        Call("...i,...i->...", values(3, 1, 4), values(2, 1)),
        Call(M, [0, 1], V, [0], [1]),
        Call(",i", values(), values(0)),
    ],
    [
        (Call("ij,jk", M, M), "sizes 3 and 4"),
        (Call("i,j", V), "2 terms for 1 arrays"),
        (Call("i", M), "one letter for each"),
        (Call("i->j", V), "does not fit"),
        (Call("...i->i", M), "keep their"),
        (Call("i1", M), "cannot read"),
        (Call("ii", M), "share a letter"),
        (Call(V, [99]), "0 to 51"),
    ],
)
