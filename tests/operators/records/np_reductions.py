import numpy as np

from tests.operators.record import Call, Record
from tests.operators.records.np_creation import like_numpy
from tests.support import positive, values

X, M, V = values(2, 3, 4), values(3, 4), values(4)
COUNTS = np.array([[3, 0, 2], [1, 0, 2]])
BAD_AXES = [(Call(M, 2), "axis 2 is out of range"), (Call(M, (0, -2)), "repeat an axis")]


def reduction(name, *more, bad=(), **options):
    like_numpy(name, [Call(X, (0, -1), keepdims=True), Call(M), Call(values()), *more], [*BAD_AXES, *bad], **options)


reduction("sum", Call(values(0, 2), 0), Call(M > 0, 1), Call(V, initial=2), bad=[(Call(V, where=V > 0), "where")])
reduction("prod", Call(values(0, 2), 0, initial=3), Call(V * np.float32([1, 0, 1, 1])), Call(COUNTS, 0))
reduction("mean", Call(COUNTS, 1), Call(V, dtype="float64"))
for name in ("max", "min"):
    reduction(name, Call(M, 1, initial=0), Call(values(0, 2), 0, initial=1), bad=[(Call(values(0)), "empty")])
for name in ("all", "any"):
    reduction(name, Call(COUNTS, 0), Call(values(0, 2), 0), derivatives=0)
for name in ("argmax", "argmin"):
    samples = [Call(X, 1), Call(M, keepdims=True), Call(COUNTS, -1), Call(values())]
    like_numpy(name, samples, [(Call(values(0)), "empty")], derivatives=0)
for name in ("var", "std"):
    like_numpy(name, [Call(X, (0, -1), keepdims=True), Call(M, correction=1), Call(COUNTS, 1, None, None, 1)], BAD_AXES)
like_numpy("cumprod", [Call(X, 1), Call(M), Call(M * (M > 0), 1), Call(M > 0, 0), Call(values(0))], BAD_AXES[:1])
like_numpy("cumsum", [Call(X, 1), Call(M), Call(M > 0, 0), Call(values()), Call(values(0))], BAD_AXES[:1])
like_numpy(
    "diff",
    [Call(M, 2), Call(M > 0, axis=0), Call(V, 0), Call(V, 9)],
    [(Call(V, -1), "0 or more"), (Call(V, prepend=0), "prepend")],
)
like_numpy("ediff1d", [Call(M), Call(V, values(2), 0.5), Call(COUNTS, 1, COUNTS)])


def average(a, axis=None, weights=None, returned=False):
    return np.average(a, axis, weights, returned)


Record(
    "np.average",
    average,
    [Call(M), Call(M, 1, positive(4), True), Call(X, (2, 0), positive(4, 2)), Call(COUNTS, None, COUNTS)],
    [(Call(M, 0, V), "do not fit"), (Call(V, 0, V * 0), "sum to 0")],
)


def with_method(function):
    return lambda *args, interpolation="linear", **options: function(*args, method=interpolation, **options)


Record(
    "np.percentile",
    with_method(np.percentile),
    [Call(X, 30, (0, 2), keepdims=True), Call(M, positive(2) * 60, 1), Call(V, [0, 50, 100], interpolation="nearest")],
    [(Call(V, 101), "percentile 101.0 is out of range"), (Call(V, 1, interpolation="cubic"), "one of")],
)
Record("np.quantile", with_method(np.quantile), [Call(V, 1 / 3, interpolation="lower"), Call(COUNTS, [0.2, 0.9], 0)])
like_numpy("median", [Call(M, 1), Call(values(5)), Call(values())])
like_numpy(
    "histogram",
    [Call(M, 3), Call(COUNTS, 3, (0, 2)), Call(M, np.sort(V)), Call(values(1), 2), Call(values(0), 2)],
    [(Call(M, 0), "1 or more"), (Call(M, -np.sort(V)), "out of order"), (Call(V * np.inf), "finite range")],
    derivatives=0,
)
like_numpy(
    "bincount",
    [Call(COUNTS[0]), Call(COUNTS[1], values(3), 5)],
    [(Call(-COUNTS[0]), "negative"), (Call(V), "needs integers"), (Call(COUNTS[0], V), "one weight for each")],
    derivatives=0,
    compiles=False,
)
