"""The sparse forms of operators. A kernel gives the dense operator's elements, or None to leave the call to that."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.axes import normalize_axes
from autodiff.core.devices import CPU
from autodiff.core.dtypes import FLOAT64, INT64, Data, is_float
from autodiff.core.modes import switched
from autodiff.core.sparse_checks import index_vector
from autodiff.core.sparse_data import CSR, RowSparse, SparseData, aligned, distinct
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import OPERATORS, Operator
from autodiff.engine.signature import Attrs
from autodiff.ir.value import Spec
from autodiff.ndarray.sparse import storage_rules as rules
from autodiff.ndarray.sparse.products import product, times
from autodiff.operators.layers import lookup_rows


class Call(NamedTuple):
    """A call whose shapes and attributes are checked, on data in the host's memory."""

    operator: Operator
    inputs: list[Any]
    attrs: Attrs
    result: Spec

    def densely(self, *inputs: Data, **changed: Any) -> Data:
        """What the operator gives for these dense inputs instead."""
        return run_densely(self.operator, inputs, self.attrs | changed)


def run_densely(operator: Operator, inputs: Iterable[Data], attrs: Attrs) -> Data:
    """The result of an unrecorded call on NumPy arrays."""
    with switched(recording=False):
        result: Any = operator.execute([LEGACY.array_type(x, CPU) for x in inputs], attrs, None)
    return np.asarray(result._data)


Kernel = Callable[[Call], Any]
KERNELS: dict[str, Kernel] = {}


def _kernel(*names: str) -> Callable[[Kernel], Kernel]:
    def register(kernel: Kernel) -> Kernel:
        KERNELS.update(dict.fromkeys(names, kernel))
        return kernel

    return register


@_kernel(*rules.OF_ONE - {"zeros_like"}, "Cast")
def _of_each_value(call: Call) -> SparseData | None:
    (data,) = call.inputs
    if call.operator.name != "Cast" and not rules.keeps_zero(call.operator.name, call.attrs):
        return None
    return data.with_values(call.densely(data.values))


@_kernel("zeros_like")
def _zeros_like(call: Call) -> SparseData:
    return call.inputs[0].zeros(*call.result)


@_kernel(*rules.OF_SEVERAL, *rules.SCALINGS)
def _combined(call: Call) -> SparseData | None:
    first, name = call.inputs[0], call.operator.name
    if len(set(map(type, call.inputs))) > 1:
        return _scaled(call) if name in rules.SCALINGS else None
    if name not in rules.OF_SEVERAL:
        return None
    places, values = aligned(call.inputs)
    result = first.at_places(first.shape, places, call.densely(*values))
    return result.keeping(result.values != 0) if isinstance(result, CSR) else result


def _scaled(call: Call) -> SparseData | None:
    """A sparse array times a dense one, or divided by it. Zeros that are not stored stay zeros."""
    sparse, factor = call.inputs
    if call.operator.name == "elemwise_mul" and isinstance(sparse, np.ndarray):
        factor, sparse = sparse, factor
    if not (isinstance(sparse, SparseData) and isinstance(factor, np.ndarray) and sparse.shape == call.result.shape):
        return None
    if isinstance(sparse, RowSparse) and call.operator.name != "elemwise_mul":
        return None
    where = (sparse.rows(), sparse.indices) if isinstance(sparse, CSR) else sparse.indices
    return sparse.with_values(call.densely(sparse.values, np.broadcast_to(factor, sparse.shape)[where]))


@_kernel("dot")
def _dot(call: Call) -> Any:
    if not any(isinstance(x, CSR) for x in call.inputs):
        return None
    return product(call.inputs[0], call.inputs[1], call.attrs["transpose_a"], call.attrs["transpose_b"])


@_kernel("FullyConnected")
def _fully_connected(call: Call) -> Data | None:
    data, weight, *bias = call.inputs
    if not isinstance(data, CSR):
        return None
    result = times(data, np.asarray(weight).T)
    return result if call.attrs["no_bias"] else result + np.asarray(bias[0])


@_kernel(*rules.LOOKUPS)
def _looked_up(call: Call) -> Data | None:
    table = call.inputs[1]
    return table.values_at(looked_up_rows(call)).reshape(call.result.shape) if isinstance(table, RowSparse) else None


def looked_up_rows(call: Call) -> Data:
    """The checked indexes of a call of Embedding, as a vector."""
    return run_densely(lookup_rows, [np.asarray(call.inputs[0]).reshape(-1)], {"size": call.inputs[1].shape[0]})


@_kernel("_sparse_retain")
def _retained(call: Call) -> RowSparse | None:
    data = call.inputs[0]
    if not isinstance(data, RowSparse):
        return None
    rows = retained_rows(call)
    return RowSparse(data.shape, data.values_at(rows), rows)


def retained_rows(call: Call) -> Data:
    """The rows that a call of `retain` names, in order and each once."""
    data, indices = call.inputs
    return distinct(index_vector(np.asarray(indices).reshape(-1), "indices", data.shape[0]))


@_kernel("slice")
def _sliced(call: Call) -> CSR | None:
    (data,) = call.inputs
    if not isinstance(data, CSR) or not set(call.attrs["step"]) <= {None, 1}:
        return None
    bounds = [*map(slice, call.attrs["begin"], call.attrs["end"]), slice(None), slice(None)]
    rows, columns = (range(size)[bound] for size, bound in zip(data.shape, bounds, strict=False))
    band = data.take_rows(np.arange(rows.start, rows.stop, dtype=INT64))
    if len(columns) == data.shape[1]:
        return band
    band = band.keeping((band.indices >= columns.start) & (band.indices < columns.stop))
    return CSR(call.result.shape, band.values, band.indices - columns.start, band.indptr)


@_kernel("take")
def _taken(call: Call) -> Any:
    data, indices = call.inputs
    if not isinstance(data, SparseData) or call.attrs["axis"] != 0:
        return None
    rows = call.densely(np.arange(data.shape[0], dtype=INT64), np.asarray(indices).reshape(-1))
    if isinstance(data, CSR):
        taken = data.take_rows(rows)
        return taken if indices.ndim == 1 else taken.dense()
    return data.values_at(rows)


@_kernel("Concat")
def _joined(call: Call) -> CSR | None:
    parts = call.inputs
    if call.attrs["dim"] != 0 or not all(isinstance(x, CSR) for x in parts):
        return None
    counts = np.concatenate([[0], *[np.diff(x.indptr) for x in parts]])
    values = np.concatenate([x.values for x in parts])
    return CSR(call.result.shape, values, np.concatenate([x.indices for x in parts]), np.cumsum(counts))


def reduced_axes(call: Call) -> set[int]:
    """The axes that a reduction removes."""
    ndim, named = call.inputs[0].ndim, call.attrs["axis"]
    axes = set(normalize_axes(named or None, ndim))
    return set(range(ndim)) - axes if named and call.attrs.get("exclude") else axes


def _sums(data: Any, terms: Data, axes: set[int]) -> Any:
    """The sums over `axes`, which are kept, of `terms` in the places of the stored values."""
    wide = FLOAT64 if is_float(terms.dtype) else INT64
    if len(axes) == data.ndim:
        return np.asarray(terms.sum(dtype=wide))
    if isinstance(data, RowSparse):
        sums = terms.sum(tuple(axes), wide, keepdims=True)
        return sums if 0 in axes else data.with_values(sums)
    if not axes:
        return data.with_values(terms)
    lines, count = (data.rows(), data.shape[0]) if axes == {1} else (data.indices, data.shape[1])
    sums = np.zeros(count, wide)
    np.add.at(sums, lines, terms.astype(wide))
    return sums


@_kernel("sum", "mean", "norm", "_square_sum")
def _reduced(call: Call) -> Any:
    (data,) = call.inputs
    name, axes = call.operator.name, reduced_axes(call)
    if name == "sum":
        return _sums(data, data.values, axes)
    if name == "_square_sum":
        return _sums(data, np.square(data.values, dtype=FLOAT64 if is_float(data.dtype) else INT64), axes)
    if not is_float(data.dtype):
        return None
    if name == "mean":
        return np.asarray(_sums(data, data.values, axes)) / math.prod(data.shape[axis] for axis in axes)
    if call.attrs["ord"] == 1:
        return _sums(data, np.abs(data.values), axes)
    if len(axes) == data.ndim:
        return run_densely(OPERATORS["norm"], [data.values], call.attrs | {"axis": None})
    return np.sqrt(np.asarray(_sums(data, np.square(data.values, dtype=FLOAT64), axes)))


@_kernel("_contrib_getnnz")
def _counted(call: Call) -> Any:
    (data,) = call.inputs
    axis = call.attrs["axis"]
    axes = set(normalize_axes(None if axis is None else (axis,), data.ndim))
    return _sums(data, np.ones(data.values.shape, bool), axes)
