import numpy as np

from autodiff import nd
from tests.operators.record import Call, Record
from tests.support import values

X = values(2, 3, 4)
MATRIX = values(3, 4)
PAIRS = np.array([[1, 0, -1], [2, 2, 0]])
STRAY = np.array([-1, 2, 6])
TOO_FAR = "index 6 is out of range for an axis of size"


def pick(x, index, axis=-1, keepdims=False, mode="clip"):
    index = np.arange(x.shape[axis]).take(index.astype(int), mode=mode)
    picked = np.take_along_axis(x, np.expand_dims(index, axis), axis)
    return picked if keepdims else picked.squeeze(axis)


def written(x, key, value, add=False):
    x = x.copy()
    (np.add.at if add else np.ndarray.__setitem__)(x, key, value)
    return x


Record(
    "nd.pick",
    pick,
    [Call(MATRIX, STRAY), Call(MATRIX, STRAY.astype("float32") + 0.5, keepdims=True, mode="wrap")],
    [(Call(MATRIX, STRAY, 0), "one for each line")],
)
Record("nd.batch_take", pick, [Call(MATRIX, STRAY.astype("int32"))], [(Call(MATRIX, PAIRS), "one for each line")])
Record(
    "nd.take",
    lambda x, index, axis=0, mode="clip": x.take(index, axis, mode=mode),
    [Call(X, STRAY), Call(X, PAIRS, -1, "wrap"), Call(X, np.array(1), 1, "raise"), Call(X, STRAY[:0])],
    [(Call(X, STRAY[1:], 2, "raise"), TOO_FAR), (Call(values(0), STRAY), "empty axis")],
)
Record(
    "nd.fill_element_0index",
    lambda x, value, index: written(x, (range(len(x)), index.astype(int)), value),
    [Call(MATRIX, values(3), PAIRS[1].astype("float32") + 0.5)],
    [(Call(MATRIX, values(3), STRAY), TOO_FAR), (Call(MATRIX, values(2), STRAY), "an index a row")],
)
Record(
    "nd.where",
    lambda condition, x, y: np.where(condition.T, x.T, y.T).T,
    [Call(MATRIX > 0, MATRIX, values(3, 4, seed=1)), Call(PAIRS[0], values(3, 3), values(3, 3, seed=1))],
    [(Call(values(4), MATRIX, MATRIX), "first axis")],
)
Record(
    "nd.gather_nd",
    lambda x, index: x[tuple(index)],
    [Call(X, PAIRS), Call(X, PAIRS[:, :0])],
    [(Call(X, STRAY[None]), "index 2 is out of range"), (Call(values(3), PAIRS), "from 1 to 1")],
)
Record(
    "nd.scatter_nd",
    lambda x, index, shape: written(np.zeros(shape), tuple(index), x),
    [Call(MATRIX, PAIRS, (2, 3, 4)), Call(values(3), PAIRS[1:], (3,))],
    [(Call(values(3), STRAY[None], (4,)), TOO_FAR), (Call(values(4), PAIRS, (2, 3, 4)), r"need \(3, 4\)")],
)
for name, add in {"index_add": True, "index_update": False}.items():
    Record(
        f"npx.{name}",
        lambda x, index, value, add=add: written(x, tuple(np.atleast_2d(index)), value, add),
        [Call(X, PAIRS, values(4)), Call(MATRIX, PAIRS[1], MATRIX)],
        [(Call(MATRIX, STRAY, values()), TOO_FAR), (Call(X, PAIRS, values(5)), "cannot broadcast")],
    )


def one_hot(index, depth, on_value=1, off_value=0, dtype="float64"):
    return np.where(index[..., None] == np.arange(depth), on_value, off_value).astype(dtype)


for path in ("nd.one_hot", "npx.one_hot"):
    Record(path, one_hot, [Call(STRAY, 4), Call(PAIRS, 3, 5, -1, dtype="int8")], [(Call(STRAY, -1), "0 or more")])
Record(
    "nd.ravel_multi_index",
    lambda index, shape: np.ravel_multi_index(index, (99, *shape[1:])),
    [Call(abs(PAIRS), (2, 3)), Call(abs(PAIRS), (-1, 5))],
    [(Call(PAIRS, (2, 2)), "index 2 is out of range"), (Call(PAIRS, (6,)), "one row for each axis")],
)
Record(
    "nd.unravel_index",
    lambda index, shape: np.array(np.unravel_index(index, (99, *shape[1:]))),
    [Call(abs(STRAY), (2, 2, 3)), Call(abs(PAIRS), (-1, 2))],
    [(Call(abs(STRAY), (2, 3)), TOO_FAR), (Call(STRAY, (2, 0)), "sizes of 1 or more")],
)
Record("npx.nonzero", lambda x: np.argwhere(np.atleast_1d(x)), [Call(PAIRS), Call(np.array(1))], compiles=False)
Record(
    "npx.constraint_check",
    lambda x, msg: x.all(),
    [Call(STRAY < 9, "too large")],
    [(Call(STRAY > 0, "must be in {1, 2}"), r"must be in \{1, 2\}")],
)


def reading(key, *indexes, bad=(), compiles=True):
    def read(x, *arrays):
        return x[key(*arrays)]

    Record("nd.NDArray[]", read, [Call(X, *indexes)], bad, function=read, compiles=compiles)


def writing(key, value, *indexes, bad=()):
    def write(x, value, *arrays):
        # An array that is on the tape cannot be written to, so the target is a new one.
        target = (np if isinstance(x, np.ndarray) else nd).ones(x.shape, dtype=x.dtype, device=x.device)
        target[key(*arrays)] = value
        return target * x

    Record("nd.NDArray[]=", write, [Call(X, value, *indexes)], bad, function=write)


reading(lambda: (1, -1, 2), bad=[(Call(MATRIX), "3 indexes do not fit"), (Call(X[:1]), "index 1 is out of range")])
reading(lambda: (..., None, slice(None, None, -2)))
reading(lambda i: (slice(1, None), i), PAIRS, bad=[(Call(X, abs(STRAY)), TOO_FAR)])
reading(lambda i, j: (i, slice(None), j), *PAIRS)
reading(lambda mask: mask, X[..., 0] > 0, compiles=False)
writing(lambda: (0, slice(None, None, 2)), values(4), bad=[(Call(X, values(3)), "do not broadcast")])
writing(lambda i, j: (i, slice(None), j), values(3, 3), *PAIRS)
writing(lambda mask: mask, values(1), X[..., 0] > 0)
