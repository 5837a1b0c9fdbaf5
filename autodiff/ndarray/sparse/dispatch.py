"""An operator call with a sparse input: by a sparse kernel, or else on dense copies of the inputs."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from autodiff.core.device_arrays import HOST, moved_to
from autodiff.core.devices import Device, require_same_memory
from autodiff.core.modes import modes, observation, quiet, switched
from autodiff.core.sparse_data import DENSE, RowSparse, as_stored
from autodiff.engine.array import Array
from autodiff.engine.operator import Operator, device_of_call
from autodiff.engine.signature import Attrs
from autodiff.engine.storage_types import COMPUTES_SPARSELY, array_over, in_storage
from autodiff.ndarray.sparse import storage_rules as rules
from autodiff.ndarray.sparse.gradients import KernelEntry
from autodiff.ndarray.sparse.kernels import KERNELS, Call
from autodiff.operators.row_access import read_rows, write_rows


def apply_sparsely(
    operator: Operator, inputs: list[Any], attrs: Attrs, device: Device | None, stype: str | None = None
) -> Any:
    """Call `operator` now. Its result has the storage `stype`, by default the one that MXNet gives it."""
    if modes.tracer is not None:
        modes.tracer.materialize(COMPUTES_SPARSELY)
    inputs = [x if x is None or device is None else x._beside(device) for x in inputs]
    arrays = [x for x in inputs if x is not None]
    device = device_of_call(arrays, device)
    for array in arrays:
        require_same_memory(device, array._device)
    stype = stype or rules.result_stype(operator.name, [x.stype for x in arrays], attrs)
    if operator.name == "cast_storage":
        return arrays[0].copy() if arrays[0].stype == stype else in_storage(arrays[0], stype)
    if _is_lazy_update(operator, arrays, attrs):
        return _updated_lazily(operator, arrays, attrs)
    result = _by_kernel(operator, inputs, attrs, device, stype)
    return _on_dense_copies(operator, inputs, attrs, device, stype) if result is None else result


def _by_kernel(operator: Operator, inputs: list[Any], attrs: Attrs, device: Device, stype: str) -> Array | None:
    if operator.name not in KERNELS:
        return None
    (spec,) = operator.specialize_call(inputs, attrs).differentiable.result_specs
    arrays = [x for x in inputs if x is not None]
    call = Call(operator, [moved_to(HOST, x._data) for x in arrays], attrs, spec)
    with observation.observer.operator(operator.title) if observation.observer else contextlib.nullcontext():
        data = quiet().run(KERNELS[operator.name], call)
    if data is None:
        return None
    if data.dtype != spec.dtype:
        data = quiet().run(data.astype, spec.dtype)
    if data.shape != spec.shape or isinstance(data, np.ndarray):
        data = np.asarray(data, order="C").reshape(spec.shape)
    result: Array = array_over(as_stored(data, _possible(stype, data.ndim)), device, dialect=operator.dialect)
    if modes.recording and any(x._link for x in arrays):
        result._link = (KernelEntry(call, arrays, device), 0)
    return result


def _possible(stype: str, ndim: int) -> str:
    return DENSE if stype == rules.MATRIX and ndim != 2 else stype


def _on_dense_copies(operator: Operator, inputs: list[Any], attrs: Attrs, device: Device, stype: str) -> Any:
    copies = [None if x is None else in_storage(x, DENSE) for x in inputs]
    result = operator.execute(copies, attrs, device)
    for name, original, copy in zip(operator.signature.inputs, inputs, copies, strict=False):
        if name in operator.traits.updates and copy is not original:
            with switched(recording=False):
                original._assign(copy)
    return in_storage(result, _possible(stype, result.ndim)) if isinstance(result, Array) else result


def _is_lazy_update(operator: Operator, arrays: list[Array], attrs: Attrs) -> bool:
    if operator.name not in rules.LAZY_UPDATES or not attrs.get("lazy_update", True):
        return False
    if modes.recording and any(x._link for x in arrays):
        return False
    return arrays[1].stype == rules.ROWS and all(x.stype != rules.MATRIX for x in arrays)


def _updated_lazily(operator: Operator, arrays: list[Any], attrs: Attrs) -> Array:
    """An optimizer's step for only the rows that the gradient stores."""
    operator.specialize_call(arrays, {**attrs, **_any_numbers(attrs)})  # which checks the whole shapes
    weight, grad, *states = arrays
    gradient: RowSparse = grad._data
    rows = gradient.indices
    parts = [read_rows(x, rows) for x in states]
    stepped: Any = operator.execute([read_rows(weight, rows), grad.data, *parts], attrs, None)
    result: Array = weight.copy()
    for whole, part in zip([result, *states], [stepped, *parts], strict=True):
        write_rows(whole, rows, part._data)
    return result


def _any_numbers(attrs: Attrs) -> Attrs:
    """Fixed values for the numbers that change at each step, so that one Program checks them all."""
    return {name: 1.0 for name in ("lr", "rescale_grad") if name in attrs}
