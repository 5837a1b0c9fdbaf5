"""Cotangents that are sparse. Only a variable with a sparse gradient, or an entry that asks for them, gets one."""

from __future__ import annotations

from typing import Any

from autodiff.core.device_arrays import HOST, Backend, backend_of, moved_to
from autodiff.core.sparse_data import DENSE, RowSparse, SparseData
from autodiff.engine.tape import Cotangent, Cotangents, Entry, Leaf, Link
from autodiff.ir.value import Value
from autodiff.primitives.row_gradients import as_rows


class SparseEntry(Entry):
    """An entry whose cotangents may be sparse data."""

    __slots__ = ()


def cotangent_for(source: Link | None, data: Any, backend: Backend) -> Cotangent:
    """`data` as `source` can take it: sparse as it is, or else dense and in the memory of `backend`."""
    if isinstance(data, SparseData):
        node = source and source[0]
        if isinstance(node, SparseEntry) or (isinstance(node, Leaf) and node.grad.stype != DENSE):
            return data, None  # type: ignore[return-value]
        data = data.dense()
    return moved_to(backend, data), None


def split_rows(grads: dict[int, Value]) -> dict[int, Value]:
    """Gradients by position, in which that of a table of lookups is its values, with their rows at `~position`."""
    split = dict(grads)
    for position, grad in grads.items():
        if parts := as_rows(grad):
            split[~position], split[position] = parts
    return split


def join_rows(entry: Entry, pulled: Cotangents) -> Cotangents:
    """Make one cotangent of each pair that `split_rows` made. Their rows are the last items of `pulled`."""
    while pulled and (key := next(reversed(pulled))) < 0:
        assert entry.differentiable
        position = ~key
        rows, values = pulled.pop(key)[0], pulled[position][0]
        table = entry.saved[position]  # which a compiled call has saved; its program may take long to build
        shape = (entry.differentiable.program.inputs[position] if table is None else table).shape
        gradient = RowSparse.summed(shape, moved_to(HOST, rows), moved_to(HOST, values))
        pulled[position] = cotangent_for(entry.sources[position], gradient, backend_of(values))
    return pulled
