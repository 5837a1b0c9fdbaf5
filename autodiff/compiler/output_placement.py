"""Where values should be written so that no copy follows: straight into a result, a padded image or a packed panel."""

from __future__ import annotations

import collections
import itertools
import math

from autodiff import primitives as P
from autodiff.compiler.loop_ir import Access, fresh
from autodiff.core.dtypes import Shape
from autodiff.core.formulas import is_long
from autodiff.ir.program import Program
from autodiff.primitives import Kind, Value


def find_destinations(program: Program, results: dict[Value, Access]) -> dict[Value, Access]:
    """A place for each value that ends up, unchanged, in one of `results` or in an array of prescribed layout."""
    destinations = dict(results)
    overwritten = _overwritten_placements(program)
    for step in reversed(program.steps):
        kind = step.primitive.kind
        destination = destinations.get(step)
        if kind is Kind.LAYOUT and step.params["reach"] is None:
            if destination is None or not is_in_order(destination, step.shape):
                destination = destinations[step] = fresh(step.shape, step.dtype)
            destinations.setdefault(step.inputs[0], destination)
        elif kind is Kind.PLACEMENT and step.inputs[0] in overwritten:
            destinations[step.inputs[0]] = destinations.setdefault(step, fresh(step.shape, step.dtype))
        elif destination is None or step in overwritten:
            continue
        elif step.primitive is P.RESHAPE:
            if moved := destination.viewed(step.shape, P.RESHAPE, shape=step.inputs[0].shape):
                destinations.setdefault(step.inputs[0], moved)
        elif step.primitive is P.TRANSPOSE:
            strides = tuple(destination.strides[step.params["axes"].index(axis)] for axis in range(step.ndim))
            destinations.setdefault(step.inputs[0], destination._replace(strides=strides))
        elif kind is Kind.PLACEMENT and uncovered(step) is not None:
            for part, region in zip(step.inputs[1:], step.params["regions"], strict=True):
                destinations.setdefault(part, within(destination, step.shape, region))
    return destinations


def _overwritten_placements(program: Program) -> set[Value]:
    """The placements that only the next one reads, as when a buffer is filled row by row. They can share its memory."""

    def is_write(value: Value) -> bool:
        return value.primitive.kind is Kind.PLACEMENT and not value.params["accumulate"] and value not in program.inputs

    readers = collections.Counter([*program.outputs, *[x for step in program.steps for x in step.inputs]])
    bases = [step.inputs[0] for step in program.steps if is_write(step)]
    return {base for base in bases if is_write(base) and readers[base] == 1}


def is_in_order(access: Access, shape: Shape) -> bool:
    """Whether the axes lie in C order with the last one contiguous, though perhaps with gaps between rows."""
    strides = [stride for size, stride in zip(shape, access.strides, strict=True) if is_long(size)]
    return strides[-1:] in ([], [1]) and all(a >= b for a, b in itertools.pairwise(strides))


def within(access: Access, shape: Shape, region: P.Region) -> Access:
    """The place of a region of an array."""
    part = access.viewed(shape, region.view, **dict(region.params))
    assert part
    return part


def uncovered(placement: Value) -> list[P.Region] | None:
    """The regions in which a placement's base shows, or None if the whole base must be written first."""
    shape = placement.shape
    regions = placement.params["regions"]
    if placement.params["accumulate"]:
        return None
    if sum(part.size for part in placement.inputs[1:]) == math.prod(shape):
        return []
    spans = dict(regions[0].params).get("spans")
    if len(regions) > 1 or not spans or any(span.step != 1 or not span.length for span in spans):
        return None
    borders = []
    for axis, (span, size) in enumerate(zip(spans, shape, strict=True)):
        sides = [side for side in (P.whole(span.start), P.Span(span.stop, size - span.stop)) if side.length]
        borders += [P.region([*spans[:axis], side, *map(P.whole, shape[axis + 1 :])]) for side in sides]
    return borders
