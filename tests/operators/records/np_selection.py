import numpy as np

from autodiff.engine.operator import OPERATORS
from tests.operators.record import Call, Record
from tests.operators.records.np_creation import like_numpy
from tests.operators.records.np_elementwise import INTEGERS, SPECIAL
from tests.support import values

M, V = values(3, 4), values(4)
LABELS = np.array([[2, 0, 2], [1, 0, 2]])

like_numpy(
    "where",
    [Call(M > 0, -M, V), Call(V > 0, 0.5, M), Call(INTEGERS, INTEGERS, 7), Call(V > 0, 1.0, -0.5)],
    [(Call(V > 0, values(3), V), "do not broadcast"), (Call(V > 0, V), "Give both")],
)
like_numpy(
    "clip",
    [Call(M, -0.5, 1), Call(V, None, 0), Call(INTEGERS, 0, 2**31 - 1), Call(M, V - 1, V / 2), Call(values(), 1, 0)],
)
Record(
    "np.nan_to_num",
    lambda x, **options: np.nan_to_num(x.astype("float32") if x.dtype.kind == "f" else x, **options),
    [Call(SPECIAL), Call(SPECIAL, nan=1, posinf=2, neginf=3), Call(INTEGERS)],
    derivatives=0,
)
like_numpy(
    "take",
    [
        Call(M, LABELS),
        Call(M, -LABELS, 1),
        Call(V, INTEGERS, mode="clip"),
        Call(M, INTEGERS, 0, mode="wrap"),
        Call(M, 1, 0),
    ],
    [(Call(V, INTEGERS), "index -12 is out of range"), (Call(V, LABELS, 1), "out of range for 1 dimensions")],
)
like_numpy(
    "take_along_axis",
    [Call(values(2, 3), LABELS, 1), Call(values(3, 1), LABELS, 0), Call(M, LABELS[0], None)],
    [(Call(V, LABELS, 0), "as many axes"), (Call(values(2, 2), LABELS, 1), "index 2 is out of range")],
)


def in_order(sort):
    return lambda a, axis=-1, descending=False: sort(-a if descending else a, axis, kind="stable")


Record(
    "np.sort",
    lambda a, axis=-1, descending=False: in_order(np.sort)(a, axis, descending) * (-1 if descending else 1),
    [Call(M, 0), Call(M, None, True), Call(values(0, 2))],
    [(Call(M, 2), "out of range"), (Call(M, order="name"), "not supported")],
)
Record("np.argsort", in_order(np.argsort), [Call(SPECIAL), Call(LABELS, None), Call(LABELS, 1, True)], derivatives=0)
like_numpy("nonzero", [Call(LABELS), Call(values(0))], derivatives=0, compiles=False)
like_numpy("flatnonzero", [Call(LABELS)], compiles=False)
like_numpy(
    "unravel_index",
    [Call(LABELS + 3, (2, 3)), Call(LABELS[0], (2, 1, 2), "F")],
    [(Call(LABELS, (2, 1)), "index 2 is out of range"), (Call(LABELS, ()), "at least one size")],
)
Record(
    "np.unique",
    lambda ar, *flags, **options: [
        part.reshape(-1) if at else part for at, part in enumerate(np.unique(ar, *flags, **options))
    ],
    [Call(LABELS, True, True, True), Call(LABELS, return_counts=True, axis=1), Call(SPECIAL, False, True)],
    [(Call(V, axis=1), "out of range")],
    derivatives=0,
    compiles=False,
)
like_numpy(
    "interp",
    [
        Call(M, np.sort(V), V),
        Call(M, np.sort(V) / 2, -V, -5, 5),
        Call(M * 3, V, -V, period=2),
        Call(0.1, np.sort(V), V),
    ],
    [(Call(M, V, values(3)), "one length"), (Call(M, V, V, period=0), "period")],
    dtype="float64",
)
Record(
    "np.ndarray[]",
    lambda x, rows: x[rows],
    [Call(values(3, 2), np.array([[2, -3], [0, 0]]))],
    bad=[(Call(values(3, 2), np.array([3])), "index 3 is out of range")],
    function=OPERATORS["_npi_advanced_indexing"],
)
