"""The dense forms of the operators for sparse arrays. `tests/sparse` compares their sparse forms with these."""

import numpy as np

from tests.operators.record import Call, Record
from tests.support import positive, values

ROWS = np.array([2, 0, 2])

Record(
    "nd.sparse.retain",
    lambda x, rows: x * np.isin(np.arange(len(x)), rows).reshape(-1, *[1] * (x.ndim - 1)),
    [Call(values(4, 3), ROWS), Call(values(3), ROWS[:1]), Call(values(3, 2), ROWS[:0])],
    [(Call(values(2, 3), ROWS), "index 2 is out of range")],
)
Record(
    "nd._internal._square_sum",
    lambda x, axis=None, keepdims=False: np.sum(x * x, axis, keepdims=keepdims),
    [Call(values(2, 3)), Call(values(2, 3), axis=1, keepdims=True)],
    [(Call(values(2, 3), axis=2), "axis")],
)
Record(
    "nd.contrib.getnnz",
    lambda x, axis=None: np.count_nonzero(x, axis),
    [Call(np.triu(values(3, 4))), Call(np.triu(values(3, 4)), axis=1)],
    [(Call(values(2, 3), axis=2), "axis")],
    derivatives=0,
)
Record(
    "nd.contrib.SparseEmbedding",
    lambda rows, table, input_dim, output_dim: table[rows],
    [Call(ROWS, values(4, 3), 4, 3), Call(ROWS.reshape(1, 3), values(3, 1), 3, 1), Call(ROWS[:0], values(3, 2), 3, 2)],
    [(Call(ROWS, values(2, 3), 2, 3), "index 2 is out of range")],
)
Record(
    "nd.sparse.adagrad_update",
    lambda w, g, history, lr, wd: w - lr * (g / np.sqrt(history + g * g + 1e-7) + wd * w),
    [Call(values(2, 3), values(2, 3, seed=1), positive(2, 3), lr=0.1, wd=0.2)],
    [(Call(values(2, 3), values(5), positive(2, 3), lr=0.1), r"has shape \(5,\)")],
    derivatives=0,
)
Record(
    "nd.contrib.group_adagrad_update",
    lambda w, g, history, lr: w - lr * g / np.sqrt(history.ravel() + (g * g).mean(1) + 1e-5)[:, None],
    [Call(values(2, 3), values(2, 3, seed=1), positive(*shape), lr=0.1) for shape in [(2,), (2, 1)]],
    [(Call(values(2, 3), values(2, 3), positive(2, 3), lr=0.1), "a number for each row")],
    derivatives=0,
)
