"""The pass that removes needless work: repeats, constants, chains of views, empty arrays and gradient marks.

Every rule gives exactly the values it replaces, but for the sign of a zero that is added to zeros.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Hashable, Iterable

import numpy as np

from autodiff import primitives as P
from autodiff.core.dtypes import is_float
from autodiff.core.formulas import example, same
from autodiff.core.modes import quiet
from autodiff.ir.program import Program, is_repeatable
from autodiff.primitives import Kind, Value

# For a bound that is neither NaN nor zero, each is one instruction.
_BOUNDS = {
    P.maximum: P.elementwise("at_least", np.maximum, lambda x, bound: (bound > x).select(bound, x), exact=True),
    P.minimum: P.elementwise("at_most", np.minimum, lambda x, bound: (bound < x).select(bound, x), exact=True),
}


def simplify(program: Program) -> Program:
    """An equal program with fewer steps."""
    seen: dict[Hashable, Value] = {}
    settled = set(program.inputs)

    def shared(value: Value, origin: object) -> Value:
        """The first value that is computed as `value` is. What a rule has made is the work of `origin`."""
        if value in settled:
            return value
        if not settled.issuperset(value.inputs):  # a rule has just made them
            value = value.with_inputs([shared(x, origin) for x in value.inputs])
        value.origin = origin
        try:  # noqa: SIM105 (this is the hot spot of the pass)
            value = seen.setdefault(_identity(value), value)
        except TypeError:  # parameters that cannot be hashed
            pass
        settled.add(value)
        return value

    return program.rewrite(lambda value: shared(_simplified(value), value.origin))


def _identity(value: Value) -> Hashable:
    if not is_repeatable(value):
        return value
    if value.primitive is P.CONSTANT:
        data = value.params["data"]
        return (value.spec, data.tobytes() if value.size < 64 else id(data))
    return (value.primitive, value.spec, *map(id, value.inputs), *value.params.items())


def _simplified(value: Value) -> Value:
    kind = value.primitive.kind
    if kind is Kind.MARK and not value.results:
        return value.inputs[0]
    if kind is Kind.PART and value.inputs[0].primitive.kind is Kind.MARK:
        return value.inputs[0].inputs[value.params["index"]]
    if kind is Kind.CHECK:
        checked, fine = value.inputs
        always_passes = P.uniform_value(fine) or not fine.size
        return checked if always_passes else value
    if value.results or kind in (Kind.SOURCE, Kind.PART):
        return value
    if not value.size:
        return P.zeros_like(value)
    if kind is Kind.REDUCTION and not value.inputs[0].size:
        return P.full(value.shape, value.primitive.kernel.identity(value.dtype), value.dtype)
    if kind in (Kind.CONTRACTION, Kind.CONVOLUTION) and not all(x.size for x in value.inputs):
        return P.zeros_like(value)
    return _RULES[kind](value) if kind in _RULES else value


def _is_whole(spans: Iterable[P.Span], x: Value) -> bool:
    return all(same(tuple(span), (0, size, 1)) for span, size in zip(spans, x.shape, strict=True))


def _view(value: Value) -> Value:
    (inner,) = value.inputs
    if value.primitive is P.SLICE and _is_whole(value.params["spans"], inner):
        return inner
    if value.primitive is P.SLICE and inner.primitive.kind is Kind.PLACEMENT and not inner.params["accumulate"]:
        parts = dict(zip(inner.params["regions"], inner.inputs[1:], strict=True))
        return parts.get(P.region(value.params["spans"]), value)
    if inner.primitive is not value.primitive:
        return value
    if value.primitive is P.RESHAPE:
        return P.reshape(inner.inputs[0], value.shape)
    if value.primitive is P.TRANSPOSE:
        return P.transpose(inner.inputs[0], [inner.params["axes"][axis] for axis in value.params["axes"]])
    if value.primitive is P.BROADCAST:
        return P.broadcast_to(inner.inputs[0], value.shape)
    return value


def _elementwise(value: Value) -> Value:
    numbers = [P.uniform_value(x) for x in value.inputs]
    if None not in numbers:
        operands = [np.array(number, x.dtype) for number, x in zip(numbers, value.inputs, strict=True)]
        with contextlib.suppress(ValueError):  # such as a negative integer power, which a check reports
            folded = quiet().run(value.primitive.evaluate, *operands, **value.params)
            return P.broadcast_to(P.constant(folded), value.shape)
    if value.primitive is P.multiply and 1 in numbers:
        return P.broadcast_to(value.inputs[1 - numbers.index(1)], value.shape)
    if value.primitive is P.divide and numbers[1] == 1:
        return P.broadcast_to(value.inputs[0], value.shape)
    if value.primitive in _BOUNDS and is_float(value.dtype) and numbers[1] is not None:
        if abs(numbers[1]) > 0:
            return _BOUNDS[value.primitive](*value.inputs)
        if value.primitive is P.maximum and repr(numbers[1]) == "0.0":
            return P.broadcast_to(P.relu(value.inputs[0]), value.shape)
    if any(x.primitive is P.BROADCAST for x in value.inputs):  # compute first, and repeat afterwards
        unrepeated = [x.inputs[0] if x.primitive is P.BROADCAST else x for x in value.inputs]
        small = value.primitive(*unrepeated, **value.params)
        return P.broadcast_to(small, value.shape)
    return value


def _placement(value: Value) -> Value:
    """Writing over everything leaves what was written. Adding slices that do not overlap to zeros is writing them."""
    base, *parts = value.inputs
    regions = value.params["regions"]
    last = regions[-1]
    if not value.params["accumulate"] and last.view is P.SLICE and _is_whole(dict(last.params)["spans"], base):
        return P.broadcast_to(parts[-1], value.shape)
    if not value.params["accumulate"] or P.uniform_value(base) != 0 or any(r.view is not P.SLICE for r in regions):
        return value
    for spans in zip(*[dict(region.params)["spans"] for region in regions], strict=True):
        ends = [(x.start, x.last) if x.step > 0 else (x.last, x.start) for x in spans if x.length]
        pairs = list(itertools.pairwise(sorted(ends, key=example)))
        if all(first[1] < second[0] for first, second in [*example(pairs), *pairs]):  # guards only if it may hold
            return P.place(base, list(zip(parts, regions, strict=True)))
    return value


def _gather(value: Value) -> Value:
    """Picking from lines that were shifted, as a cross-entropy does, is shifting what was picked."""
    (source, index), axis = value.inputs, value.params["axis"]
    if source.primitive is not P.subtract or not same(index.shape[axis], 1):
        return value
    lines, shift = source.inputs
    if not (same(lines.shape, source.shape) and shift.ndim == lines.ndim and same(shift.shape[axis], 1)):
        return value
    return P.subtract(_gather(value.with_inputs([lines, index])), shift)


def _scatter(value: Value) -> Value:
    """One place in each line of a new array, as in a cross-entropy's gradient, fuses with whatever reads it."""
    (base, index, updates), axis = value.inputs, value.params["axis"]
    if P.uniform_value(base) is None or not same(index.shape[axis], 1):
        return value
    fill = P.constant(P.uniform_value(base), base.dtype)
    written = fill + updates if value.params["accumulate"] else updates
    return P.where(P.equal(P.positions(base.shape, axis), index), written, fill)


_RULES = {
    Kind.VIEW: _view,
    Kind.ELEMENTWISE: _elementwise,
    Kind.PLACEMENT: _placement,
    Kind.GATHER: _gather,
    Kind.SCATTER: _scatter,
}
