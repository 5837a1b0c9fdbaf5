import numpy as np

import autodiff as mx
from tests.operators.record import Call, Record
from tests.operators.records.np_creation import like_numpy
from tests.support import values

X, M, V = values(2, 3, 4), values(3, 4), values(4)
NO_SUCH_AXIS = "out of range for"

like_numpy("reshape", [Call(X, (4, -1)), Call(values(0, 2), (2, 0, 5)), Call(values(1), ())], [(Call(X, 5), "reshape")])
Record("np.ndarray.reshape_view", np.ndarray.reshape, [Call(M, 2, -1)])
like_numpy("transpose", [Call(X), Call(X, (1, -1, 0)), Call(values())], [(Call(X, (0, 1)), "each of its 3 axes")])
like_numpy("swapaxes", [Call(X, 0, -1)], [(Call(X, 0, 3), NO_SUCH_AXIS)])
like_numpy("moveaxis", [Call(X, 0, -1), Call(X, (0, 1), (2, 0))], [(Call(X, (0, 1), 0), "one destination")])
like_numpy("rollaxis", [Call(X, 2), Call(X, 0, 3), Call(X, 0, -1)], [(Call(X, 0, 4), NO_SUCH_AXIS)])
like_numpy("expand_dims", [Call(V, -1), Call(values(), (0, 1))], [(Call(V, 2), NO_SUCH_AXIS)])
like_numpy("squeeze", [Call(values(1, 2, 1)), Call(values(1, 2, 1), -1)], [(Call(M, 0), "size 1")])
for name in ("atleast_1d", "atleast_2d", "atleast_3d"):
    like_numpy(name, [Call(values(), V, M, X)])
Record(
    "np.broadcast_to",
    lambda x, shape: np.broadcast_to(x, [x.shape[-1] if size == -2 else size for size in shape]),
    [Call(V, (2, 4)), Call(V, (2, -2)), Call(values(), (0,))],
    [(Call(V, (2, 3)), "cannot broadcast"), (Call(V, (-2, 4)), "negative")],
)
like_numpy("broadcast_arrays", [Call(values(3, 1), V)], [(Call(V, values(3)), "do not broadcast")])
like_numpy("flip", [Call(M), Call(X, (0, -1)), Call(values(0, 2), 0)], [(Call(V, 1), NO_SUCH_AXIS)])
like_numpy("rot90", [Call(M), Call(X, -1, (2, 0)), Call(M, 2)], [(Call(M, 1, (0,)), "Give two")])
like_numpy(
    "roll",
    [Call(M, 5), Call(M, (1, -1), (0, 1)), Call(M, 1, (0, 1)), Call(V, (1, 2), 0), Call(values(0), 1)],
    [(Call(X, (1, 2), (0, 1, 2)), "do not fit")],
)
like_numpy("tile", [Call(M, 2), Call(V, (2, 1, 2)), Call(V, 0), Call(values(), ())], [(Call(V, -1), "negative")])
like_numpy(
    "repeat",
    [Call(M, 2), Call(M, 2, -1), Call(M, [2, 0, 1, 1], 1), Call(values(), [3])],
    [(Call(V, [1, 2]), "do not fit"), (Call(V, -1), "negative")],
)
like_numpy("resize", [Call(V, (3, 3)), Call(M, 2), Call(values(0), 2)], [(Call(V, -1), "negative")])

like_numpy(
    "concatenate",
    [Call([M, values(1, 4)]), Call([M, values(3, 0), M], -1), Call([M, V], None)],
    [(Call([M, V]), "cannot join"), (Call([]), "nothing to join"), (Call([M, None]), "None"), (Call(3), "got int")],
)
like_numpy("stack", [Call([M, -M], -1), Call([values(), values(seed=1)])], [(Call([M, V]), "must be equal")])
like_numpy("vstack", [Call([M, V])], [(Call([M, values(3)]), "cannot join")])
like_numpy("hstack", [Call([M, values(3, 1)]), Call([V, values()])])
like_numpy("dstack", [Call([M, values(3, 4, 2)]), Call([V, V])])
like_numpy("column_stack", [Call([M, values(3)])])
like_numpy(
    "split",
    [Call(M, 2, 1), Call(M, 1), Call(V, [1, -1, 9])],
    [(Call(M, 2), "equal parts"), (Call(M, 0), "equal parts"), (Call(M, [1], 2), NO_SUCH_AXIS)],
)
like_numpy("array_split", [Call(M, 3, 1), Call(values(2), 3), Call(V, [1])], [(Call(V, 0), "1 or more")])
like_numpy("hsplit", [Call(M, 2), Call(V, [1])])
like_numpy("dsplit", [Call(X, 2)], [(Call(M, 2), NO_SUCH_AXIS)])
like_numpy(
    "delete",
    [Call(M, -1, 1), Call(M, slice(None, None, -2)), Call(values(1), 0)],
    [(Call(V, 4), "out of range"), (Call(V, slice(0, 1, 0)), "step")],
)
like_numpy(
    "delete",
    [Call(M, np.array([0, -4, 2]), 1), Call(V, V > 0), Call(V, [])],
    [(Call(V, [4]), "out of range"), (Call(V, np.ones(3, bool)), "does not fit")],
    compiles=False,
)
like_numpy(
    "insert",
    [
        Call(M, -1, values(3), 1),
        Call(V, 4, 2.5),
        Call(M, slice(0, 4, 2), values(3, 1), 1),
        Call(V, np.array([3, 0, -1, 4]), -V),
        Call(M, np.array([1]), values(2, 4), 0),
        Call(M, [0, 2], 7),
    ],
    [(Call(V, 5, 1), "out of range"), (Call(V, np.array([-5]), 1), "out of range"), (Call(M, 0, V, 1), "broadcast")],
)

like_numpy(
    "pad",
    [
        Call(M, ((1, 0), (0, 2)), constant_values=2),
        Call(V, (1, 2), constant_values=(3, 4)),
        Call(values(0), 1),
        Call(M, 1, "edge"),
        Call(V, (5, 1), "wrap"),
        Call(V, (7, 2), "reflect"),
        Call(V, (1, 6), "symmetric", reflect_type="odd"),
        Call(V, 2, "linear_ramp", end_values=(1, -1)),
        Call(V, 1, "maximum", stat_length=2),
        Call(V, 1, "median"),
    ],
    [
        (Call(V, -1), "0 or more"),
        (Call(V, ((1, 1), (1, 1))), "does not fit 1 axes"),
        (Call(V, 1, "mirror"), "mode must be one of"),
        (Call(V, 1, "edge", constant_values=1), "takes no constant_values"),
        (Call(values(0), 1, "edge"), "is empty"),
        (Call(V, 1, "mean", stat_length=0), "1 or more"),
    ],
)

for name in ("tril", "triu"):
    like_numpy(name, [Call(X, 1), Call(V), Call(M > 0, -1)], [(Call(values()), "no triangles")])
like_numpy("diag", [Call(V, -1), Call(M, 1), Call(values(0), 1)], [(Call(X), "neither")])
like_numpy("diagflat", [Call(values(2, 2), 1)])
like_numpy("diagonal", [Call(X, 1, 2, 0), Call(M, -1), Call(M, 9), Call(M, -9)], [(Call(M, 0, 1, 1), "repeat an axis")])
like_numpy("trace", [Call(X, -1, 1, 2), Call(values(0, 2))], [(Call(V), NO_SUCH_AXIS)])


def filled_by(fill):
    def call(a, *args):
        fill(result := a.detach().copy() if hasattr(a, "detach") else a.copy(), *args)
        return result

    return call


Record(
    "np.fill_diagonal",
    filled_by(np.fill_diagonal),
    [Call(M, 5), Call(values(7, 2), [1, 2], True), Call(values(5, 2), 1), Call(values(2, 2, 2), 3)],
    [(Call(X, 1), "no main diagonal")],
    function=filled_by(mx.np.fill_diagonal),
    derivatives=0,
)
