"""The operators that are meant for sparse arrays. Their bodies are their dense forms, which define them."""

from __future__ import annotations

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT32, INT64
from autodiff.core.errors import ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import DataType, Ints
from autodiff.engine.operator import Operator, Traits, operator
from autodiff.ndarray import reductions
from autodiff.ndarray.update_operator import UpdateOperator, update_operator
from autodiff.ndarray.updates import _common, _step
from autodiff.operators import update_rules as rules
from autodiff.operators.input_checks import with_an_axis
from autodiff.operators.layers import Embedding
from autodiff.primitives import Value

__all__ = ["adagrad_update", "retain"]


@operator("_sparse_retain", LEGACY, "nd.sparse.retain")
def retain(data: Value, indices: Value) -> Value:
    """`data` with zeros in all but the rows `indices`, which may repeat and come in any order."""
    if not data.ndim:
        raise ShapeError("a 0-d array has no rows. Give one with at least one axis.")
    rows = P.as_index(P.reshape(indices, (indices.size,)), data.shape[0], negative=False)
    is_kept = P.scatter(P.full(data.shape[:1], 0, INT64), rows, P.cast(1, INT64), 0) > 0
    return P.where(P.reshape(is_kept, (data.shape[0], *[1] * (data.ndim - 1))), data, P.cast(0, data.dtype))


@operator("_square_sum", LEGACY, "nd._internal._square_sum")
def square_sum(data: Value, axis: Ints | None = None, keepdims: bool = False, exclude: bool = False) -> Value:
    """The sum of the squares over `axis`, over all the other axes with `exclude`, or over everything."""
    wide = P.widened(data)
    return P.cast(reductions.sum.body(wide * wide, axis, keepdims, exclude), data.dtype)


@operator("_contrib_getnnz", LEGACY, "nd.contrib.getnnz")
def getnnz(data: Value, axis: int | None = None) -> Value:
    """How many values a sparse array stores, in all or along `axis`. Of a dense array, those that are not zero."""
    return with_an_axis(P.reduce_sum(P.cast(P.truth(data), INT64), axis))


@operator(
    "_contrib_SparseEmbedding", LEGACY, "nd.contrib.SparseEmbedding", weights=Embedding.traits.weights, heavy=True
)
def SparseEmbedding(
    data: Value, weight: Value, input_dim: int, output_dim: int, dtype: DataType = FLOAT32, sparse_grad: bool = True
) -> Value:
    """`Embedding` whose gradient is row-sparse, whatever `sparse_grad` says."""
    looked_up: Value = Embedding.body(data, weight, input_dim, output_dim, dtype, True)
    return looked_up


@update_operator("_sparse_adagrad_update", "history", title="nd.sparse.adagrad_update")
def adagrad_update(
    weight: Value,
    grad: Value,
    history: Value,
    lr: float,
    epsilon: float = 1e-7,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
) -> list[Value]:
    """A step of AdaGrad. `history` holds the sum of the squared gradients."""
    numbers = _common(lr, wd, rescale_grad, clip_gradient) | {"epsilon": epsilon}
    return _step(rules.adagrad, weight, grad, [history], numbers)


def _group_adagrad_update(
    weight: Value,
    grad: Value,
    history: Value,
    lr: float,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    epsilon: float = 1e-5,
) -> list[Value]:
    """A step of AdaGrad with one rate for each row of a matrix, so that `history` has one number for each."""
    if weight.ndim != 2 or history.shape not in (weight.shape[:1], (weight.shape[0], 1)):
        raise ShapeError(
            f"the weight has shape {weight.shape} and history {history.shape}. "
            "Give a matrix, and a number for each row."
        )
    numbers = _common(lr, 0, rescale_grad, clip_gradient) | {"epsilon": epsilon}
    stepped, summed = _step(rules.adagrad, weight, grad, [P.reshape(history, (weight.shape[0], 1))], numbers)
    return [stepped, P.reshape(summed, history.shape)]


group_adagrad_update: Operator = UpdateOperator(
    "_contrib_group_adagrad_update",
    LEGACY,
    _group_adagrad_update,
    "nd.contrib.group_adagrad_update",
    Traits(updates=("history",), weights=lambda weight, **_: {"grad": weight}),
)
