"""The tape entry of a sparse kernel. Its gradients are the dense operator's, for the zeros that are not stored too."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence, Set
from typing import Any

import numpy as np

from autodiff.core.device_arrays import HOST, moved_to
from autodiff.core.devices import CPU, Device
from autodiff.core.modes import modes, quiet, switched
from autodiff.core.sparse_data import CSR, RowSparse, SparseData, as_dense, dense_rows, stored_values
from autodiff.engine.array import LEGACY, Array
from autodiff.engine.sparse_gradients import SparseEntry, cotangent_for
from autodiff.engine.tape import NO_LEAVES, ZERO, Cotangent, Cotangents, Entry, Leaf, Link
from autodiff.ndarray.sparse import storage_rules as rules
from autodiff.ndarray.sparse.kernels import Call, looked_up_rows, reduced_axes, retained_rows
from autodiff.ndarray.sparse.products import product, transposed_times

# The gradient of the input at a position, from the result's; None if there is no sparse way to it.
Rule = Callable[[Call, int, Any], Any]


def _of_product(call: Call, position: int, grad: Any) -> Any:
    other = call.inputs[1 - position]
    transposes_left, transposes_right = call.attrs["transpose_a"], call.attrs["transpose_b"]
    if not isinstance(other, CSR):
        return None
    if position == 1:
        found = product(other, as_dense(grad), not transposes_left, False)
        return np.moveaxis(as_dense(found), 0, -1) if transposes_right else found
    found = product(as_dense(grad), other, False, not transposes_right)
    return found.T if transposes_left else found


def _of_dense_layer(call: Call, position: int, grad: Any) -> Any:
    if position == 1:
        return transposed_times(call.inputs[0], grad).dense().T
    return as_dense(grad).sum(0) * (not call.attrs["no_bias"]) if position == 2 else None


def _of_lookup(call: Call, position: int, grad: Any) -> Any:
    data = call.inputs[position]
    if position == 0:
        return np.zeros(data.shape, data.dtype)
    rows = looked_up_rows(call)
    return RowSparse.summed(data.shape, rows, as_dense(grad).reshape(len(rows), data.shape[1]))


def _of_retain(call: Call, position: int, grad: Any) -> Any:
    data = call.inputs[position]
    if position == 1:
        return np.zeros(data.shape, data.dtype)
    rows = retained_rows(call)
    return RowSparse(data.shape, dense_rows(grad, rows), rows)


def _of_square_sum(call: Call, position: int, grad: Any) -> Any:
    (data,) = call.inputs
    if not isinstance(data, RowSparse):
        return None
    axes = reduced_axes(call)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(data.shape))
    if 0 in axes:
        return data.with_values(2 * data.values * as_dense(grad).reshape(kept))
    rows = grad.indices if isinstance(grad, RowSparse) else data.indices
    return RowSparse(data.shape, 2 * data.values_at(rows) * dense_rows(grad, rows).reshape(len(rows), *kept[1:]), rows)


_RULES: dict[str, Rule] = {
    "dot": _of_product,
    "FullyConnected": _of_dense_layer,
    "_sparse_retain": _of_retain,
    "_square_sum": _of_square_sum,
    **dict.fromkeys(rules.LOOKUPS, _of_lookup),
}


def _ignores_weight(call: Call, data: Array) -> bool:
    """Whether no gradient depends on the values of the second input."""
    name = call.operator.name
    return name in rules.LOOKUPS or (name in ("dot", "FullyConnected") and data._link is None)


class KernelEntry(SparseEntry):
    """A recorded call of a sparse kernel. It saves the values of its inputs as any entry does, and their indexes."""

    __slots__ = ("_call", "_device")

    def __init__(self, call: Call, arrays: Sequence[Array], device: Device) -> None:
        inputs = list(call.inputs)
        if _ignores_weight(call, arrays[0]):  # so an update of it need not leave a copy here
            inputs[1] = RowSparse.zeros(inputs[1].shape, inputs[1].dtype)
        super().__init__(call.operator, call.attrs, [x._link for x in arrays], [*map(stored_values, inputs)])
        # An assignment gives a bundle other parts, so the entry keeps bundles of its own.
        bundles = [x.with_values(x.values) if isinstance(x, SparseData) else None for x in inputs]
        self._call = call._replace(inputs=bundles)
        self._device = device

    def release(self, used: Collection[int]) -> None:
        """Free what was saved."""
        super().release(used)
        self._call = self._call._replace(inputs=[])

    def _saved_call(self) -> Call:
        pairs = zip(self._call.inputs, self.saved, strict=True)
        return self._call._replace(inputs=[values if x is None else x.with_values(values) for x, values in pairs])

    def pull(self, cotangents: Cotangents, own: Set[Leaf], create_graph: bool) -> Cotangents:
        """Cotangents for the sources: by a sparse rule where there is one, and else by the dense operator."""
        call, cotangent = self._saved_call(), cotangents[0]
        if cotangent is ZERO or create_graph:
            return self._pulled_densely(call, self.sources, cotangent, create_graph)
        grad = moved_to(HOST, cotangent[0])
        name = call.operator.name
        if isinstance(grad, RowSparse) and (name in rules.OF_ONE | rules.OF_SEVERAL or name == "Cast"):
            found = _row_by_row(call, self.sources, grad)
        elif rule := _RULES.get(name):
            found = {at: quiet().run(rule, call, at, grad) for at, source in enumerate(self.sources) if source}
        else:
            found = {}
        pulled = {at: self._fitted(at, call, data) for at, data in found.items() if data is not None}
        rest = [None if at in pulled else source for at, source in enumerate(self.sources)]
        if any(rest):
            pulled = self._pulled_densely(call, rest, cotangent, create_graph) | pulled
        return pulled

    def _fitted(self, position: int, call: Call, data: Any) -> Cotangent:
        like = call.inputs[position]
        if isinstance(data, np.ndarray):
            data = quiet().run(np.ascontiguousarray, data, like.dtype).reshape(like.shape)
        elif data is not ZERO and data.dtype != like.dtype:
            data = data.astype(like.dtype)
        return ZERO if data is ZERO else cotangent_for(self.sources[position], data, self._device._backend)

    def _pulled_densely(
        self, call: Call, sources: Sequence[Link | None], cotangent: Cotangent, create_graph: bool
    ) -> Cotangents:
        if cotangent is not ZERO:
            cotangent = (moved_to(self._device._backend, as_dense(cotangent[0])), cotangent[1])
        elif not call.operator.is_loss(call.attrs):
            return dict.fromkeys(range(len(sources)), ZERO)
        entry = _recorded(call, [*map(as_dense, call.inputs)], sources, self._device)
        return entry.pull({0: cotangent}, NO_LEAVES, create_graph)


def _recorded(call: Call, inputs: Sequence[Any], sources: Sequence[Link | None], device: Device) -> Entry:
    """The entry of the same call on dense inputs."""
    arrays = [LEGACY.array_type(data, device, source) for data, source in zip(inputs, sources, strict=True)]
    absent = [None] * (len(call.operator.signature.inputs) - len(arrays))
    with switched(recording=True, np_shape=modes.np_shape or not call.result.shape):
        result: Any = call.operator.execute([*arrays, *absent], call.attrs, None)
    entry: Entry = result._link[0]
    return entry


def _row_by_row(call: Call, sources: Sequence[Link | None], grad: RowSparse) -> dict[int, Any]:
    """The gradients of an elementwise call, from only those rows in which its result has one."""
    if call.operator.is_loss(call.attrs):
        return {}
    entry = _recorded(call, [dense_rows(x, grad.indices) for x in call.inputs], sources, CPU)
    pulled = entry.pull({0: (grad.values, None)}, NO_LEAVES, False)
    return {at: x if x is ZERO else grad.with_values(np.array(x[0])) for at, x in pulled.items() if sources[at]}
