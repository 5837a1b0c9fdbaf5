"""The two passes of clipping over many arrays: in NumPy on the host, as one Plan on each GPU, or in a trace."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff import primitives as P
from autodiff.compiler.plan import Plan
from autodiff.core.device_arrays import HOST, Backend, backend_of, moved_to
from autodiff.core.dtypes import FLOAT64
from autodiff.core.modes import quiet, switched
from autodiff.core.sources import users_line
from autodiff.core.storage import owner_of, storage_of, write_all
from autodiff.engine.array import NUMPY
from autodiff.engine.operator import operator
from autodiff.engine.pending_numbers import PendingNumber
from autodiff.ir.program import Program
from autodiff.primitives import Spec, Value
from autodiff.tracing.tracer import GraphTracer

SLACK = 1e-8  # added to a length before dividing by it


def warn_unless_finite(length: Any) -> None:
    """Warn at the user's line of a length that is a NaN or an infinity."""
    if not math.isfinite(length):
        message = f"clip_global_norm: the length is {float(length)}, so clipping cannot repair it."
        warnings.warn_explicit(message, UserWarning, *users_line() or (__file__, 0))


@operator("_clip_global_norm", NUMPY, title="clip_global_norm", registered=False)
def _clipped(*arrays: Value, max_norm: float) -> list[Value]:
    """The length of all the arrays together, and each of them scaled."""
    length = P.sqrt(P.add_all([P.reduce_sum(wide * wide) for wide in [P.cast(x, FLOAT64) for x in arrays]]))
    scale = max_norm / (length + SLACK)
    factor = P.where(scale < 1, scale, 1)
    return [length, *[P.cast(P.widened(x) * P.cast(factor, P.widened(x).dtype), x.dtype) for x in arrays]]


def clip_in_trace(tracer: GraphTracer, arrays: Sequence[Any], max_norm: float, check_isfinite: bool) -> Any:
    """`clip_global_norm` for a trace."""
    for array in arrays:
        array._require_writable(recorded=False)
    with switched(recording=False):
        length, *scaled = _clipped(*arrays, max_norm=max_norm)
        for array, values in zip(arrays, scaled, strict=True):
            array._assign(values)
    if not check_isfinite:
        shaped = length.reshape((1,)).astype(arrays[0].dtype)
        return shaped if arrays[0].dialect is NUMPY else shaped.as_nd_ndarray()
    if tracer.has_ended:
        warn_unless_finite(number := float(length))
        return number
    if tracer.is_nested:  # where each example or iteration has its own
        return length
    tracer.tape.report(warn_unless_finite, length)
    return PendingNumber(length)


def sum_of_squares(values: Sequence[Any]) -> float:
    """The sum of the squares of all elements, in float64 since float32 would overflow first."""
    total = 0.0
    for backend, group in _by_memory(values).items():
        if backend is HOST:
            total += quiet().run(sum, map(_squared_length, group))
        else:
            total += sum(moved_to(HOST, _squares_plan(backend, _specs(group)).run(group)[0]).tolist())
    return total


def rescale(values: Sequence[Any], scale: float) -> None:
    """Multiply each array by `scale`, in place."""
    write_all(list(map(storage_of, values)), _rescale, values, scale)


def _rescale(values: Sequence[Any], scale: float) -> None:
    for backend, group in _by_memory(values).items():
        if backend is HOST:
            for data in group:
                quiet().run(np.multiply, data, np.float32(scale) if data.itemsize < 8 else scale, out=data)
        else:
            may_overlap = len({id(owner_of(data)) for data in group}) < len(group)
            for part in [[data] for data in group] if may_overlap else [group]:
                _scaling_plan(backend, _specs(part)).run([*part, moved_to(backend, np.array(scale))])


def _squared_length(data: Any) -> float:
    return float(np.einsum("i,i", data.ravel(), data.ravel(), dtype=float))


def _by_memory(values: Sequence[Any]) -> dict[Backend, list[Any]]:
    groups: dict[Backend, list[Any]] = {}
    for data in values:
        groups.setdefault(backend_of(data), []).append(data)
    return groups


def _specs(values: Sequence[Any]) -> tuple[Spec, ...]:
    return tuple(Spec(data.shape, data.dtype) for data in values)


@functools.lru_cache(maxsize=16)
def _squares_plan(backend: Backend, specs: tuple[Spec, ...]) -> Plan:
    def squares(*arrays: Value) -> list[Value]:
        wide = [P.cast(x, FLOAT64) for x in arrays]
        return [P.concatenate([P.reshape(P.reduce_sum(x * x), (1,)) for x in wide], 0)]

    return backend.compile(Program.trace(squares, specs))


@functools.lru_cache(maxsize=16)
def _scaling_plan(backend: Backend, specs: tuple[Spec, ...]) -> Plan:
    def scaled(*inputs: Value) -> list[Value]:
        *arrays, scale = inputs
        return [P.cast(P.widened(x) * P.cast(scale, P.widened(x).dtype), x.dtype) for x in arrays]

    return backend.compile_update(Program.trace(scaled, [*specs, Spec((), FLOAT64)]))
