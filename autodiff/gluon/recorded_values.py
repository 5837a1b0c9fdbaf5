"""`set_data` of a recorded array on a parameter that is not trained: gradients pass through its new values."""

from __future__ import annotations

import weakref
from typing import Any

from autodiff.core.modes import modes, switched
from autodiff.core.sparse_data import DENSE
from autodiff.engine.array import Array
from autodiff.engine.assignments import link_assigned
from autodiff.tracing.deferred import RECORDED
from autodiff.tracing.effects import Action
from autodiff.tracing.tracer import GraphTracer

_set_in: weakref.WeakKeyDictionary[Any, set[int]] = weakref.WeakKeyDictionary()  # by trace, the ids of those arrays


def link_values(array: Array, source: Any) -> None:
    """Record that `array` was given the values of `source`."""
    dense = source if source.stype == DENSE else source.tostype(DENSE)
    link_assigned(array, dense.astype(array.dtype)._beside(array._device)._link)


def set_traced_values(tracer: GraphTracer, array: Array, source: Any) -> bool:
    """Give `array` the values of `source` in a trace, and record that. False if the trace cannot hold it."""
    if tracer.is_nested or tracer.tape.is_closed or source.stype != DENSE or source._device is not array._device:
        return False
    target, value = tracer.deferred(array), source.astype(array.dtype)
    tracer.overwrite(target, tracer.deferred(value).output, recorded=True)
    tracer.note_step(_set_eagerly, [target, tracer.deferred(value)], [])
    _set_in.setdefault(tracer, set()).add(id(array))
    was_recording, *_ = tracer.switches
    if was_recording:  # so the caller may go on to use it, and a replay has no tape entry for it
        tracer.tape.minded().after.append(Action(_cut_off, (weakref.ref(array),)))
    return True


def _set_eagerly(array: Array, source: Array) -> None:
    with switched(recording=False):
        array._assign(source)
    link_values(array, source)


def _cut_off(reference: weakref.ref[Array]) -> None:
    if (array := reference()) is not None:
        link_assigned(array, None)


def as_traced(array: Array) -> Any:
    """`array`, or a recorded alias if the running trace has set it so, since a real array cannot link to a trace."""
    tracer = modes.tracer
    if not (isinstance(tracer, GraphTracer) and id(array) in _set_in.get(tracer, ())):
        return array
    was_aliased, alias = array._aliased, tracer.alias(array, array.dialect, linked=True)
    array._aliased, alias._link = was_aliased, RECORDED
    return alias
