"""The choice of a loop's vectorised axis, and of how its vectors are loaded."""

from __future__ import annotations

import math
from typing import NamedTuple

from autodiff.backends.cpu.runtime.target import current_target
from autodiff.compiler import loop_ir as S
from autodiff.compiler.codegen.descriptions import Op, Tail
from autodiff.compiler.loop_ir import Buffer, Loop
from autodiff.core.dtypes import FLOAT64, Shape
from autodiff.core.formulas import always_divides, typical

DEAR = 14  # instructions; a longer body waits for its own results, unless it works on two vectors at once
_ACCESS_CYCLES = 3  # to load or store a vector that is seldom in the nearest cache
_LEAST_TRANSPOSED = 2048  # elements; for fewer, the longer kernel is not worth compiling
_LEAST_MASKED = 4  # elements along an axis; fewer are as quick one at a time


class Vectors(NamedTuple):
    """How a loop is vectorised."""

    axis: int
    width: int
    tail: Tail
    cycles: float  # an estimate, for each element
    across: int | None  # the other axis of the squares that are transposed in registers


def cost_of(loop: Loop) -> int:
    """Roughly how many instructions one step takes."""
    return sum(node.detail[0].cost for node in loop.nodes if node.op is Op.APPLY)


def choose_vectors(loop: Loop, serial: list[int]) -> Vectors:
    """The cheapest way to vectorise `loop`, whose `serial` axes must run one element after another."""
    shape = typical(loop.shape)
    accesses = list(dict.fromkeys(loop.accesses()))
    nodes = loop.nodes
    folds = sum(bool(store.fold) for store in loop.stores)
    scatters = any(store.position for store in loop.stores)
    indexed = scatters or not all(x.is_load for x in loop.loads())
    lanes = current_target().vector_bytes // (8 if any(node.dtype == FLOAT64 for node in nodes) else 4)
    operations = cost_of(loop)

    def takes_a_mask(axis: int) -> bool:
        contiguous = not indexed and all(x.strides[axis] in (0, 1) for x in accesses)
        return current_target().has_masks and contiguous and shape[axis] >= _LEAST_MASKED

    def cycles_per_element(axis: int) -> float:
        if shape[axis] < lanes and takes_a_mask(axis):
            return (operations / 2 + _ACCESS_CYCLES * len(accesses) + 8) / shape[axis]
        if shape[axis] < lanes or axis in serial:
            return (operations + len(accesses)) / 2 + 8 / shape[axis]
        strided = [x for x in accesses if x.strides[axis] not in (0, 1) and x.buffer is not S.NOWHERE]
        stores = sum(store.access in strided for store in loop.stores if not store.fold)
        return (operations / 2 + _ACCESS_CYCLES * len(accesses)) / lanes + len(strided) + stores / 2 + 8 / shape[axis]

    axis = min(reversed(range(len(shape))), key=cycles_per_element)
    waits = 0 < folds < 3 or (operations > DEAR and not indexed)
    width = 2 * lanes if waits and always_divides(2 * lanes, loop.shape[axis]) else lanes
    if axis in serial:
        width = 1
    across = None if folds or indexed else _crosswise_axis(loop, axis, width)
    ragged = across is None and not always_divides(width, loop.shape[axis])
    tail = Tail.NONE if not ragged else Tail.MASKED if takes_a_mask(axis) else Tail.LANES
    return Vectors(axis, width, tail, cycles_per_element(axis), across)


def is_crosswise(buffer: Buffer, strides: Shape, across: int, vector: int) -> bool:
    """Whether an access is strided along the vectorised axis, and contiguous along `across`."""
    return buffer is not S.NOWHERE and strides[across] == 1 and strides[vector] not in (0, 1)


def _crosswise_axis(loop: Loop, vector: int, width: int) -> int | None:
    """An axis along which strided loads are contiguous, if squares of them can be transposed in registers.

    Squares may overlap, so the loop must not read what it writes.
    """
    loads = loop.loads()
    shape = typical(loop.shape)
    if shape[vector] < width or math.prod(shape) < _LEAST_TRANSPOSED:
        return None
    if not {x.root for x in loop.reads()}.isdisjoint(x.root for x in loop.writes()):
        return None
    for axis in range(len(shape)):
        found = {x.access for x in loads if is_crosswise(x.access.buffer, x.access.strides, axis, vector)}
        if shape[axis] >= width and 0 < len(found) == len({x.buffer for x in found}) <= 2:
            return axis if loop.shape[vector] >= width and loop.shape[axis] >= width else None
    return None
