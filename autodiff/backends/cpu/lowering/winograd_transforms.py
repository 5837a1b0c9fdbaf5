"""The loop that applies small constant matrices along the first axes of an array."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from autodiff import primitives as P
from autodiff.compiler import loop_ir as S
from autodiff.compiler.loop_ir import Access, Expr, Placed, Store
from autodiff.compiler.scheduling import Scheduler
from autodiff.core.dtypes import Data, Shape
from autodiff.primitives import Kind, Primitive, Spec, Value

Matrix = Sequence[Sequence[float]]


def _loop(source: Placed, matrices: Sequence[Matrix], target: Access) -> tuple[Shape, list[Store]]:
    """One loop that reads each slice of `source` once and writes each slice of `target`."""
    rank = len(matrices)

    def at(access: Access, index: Shape) -> Access:
        offset = sum(i * stride for i, stride in zip(index, access.strides, strict=False))
        return Access(access.buffer, access.offset + offset, access.strides[rank:])

    sizes = list(source.shape[:rank])
    terms = {index: S.load(at(source.access, index)) for index in itertools.product(*map(range, sizes))}
    for axis, matrix in enumerate(matrices):
        count = sizes[axis]
        sizes[axis] = len(matrix)
        terms = {
            index: _weighted(matrix[index[axis]], [terms[*index[:axis], i, *index[axis + 1 :]] for i in range(count)])
            for index in itertools.product(*map(range, sizes))
        }
    return source.shape[rank:], [Store(at(target, index), term) for index, term in terms.items()]


def _weighted(weights: Sequence[float], terms: Sequence[Expr]) -> Expr:
    """Terms whose weights are equal in size are summed first, so rows of a matrix come to share those sums."""
    dtype = terms[0].dtype

    def signed_sum(parts: list[tuple[float, Expr]]) -> tuple[float, Expr]:
        parts = sorted(parts, key=lambda part: part[0] < 0)
        sign = -1 if parts[0][0] < 0 else 1
        return sign, functools.reduce(
            lambda total, part: S.apply(P.add if part[0] * sign > 0 else P.subtract, dtype, total, part[1]),
            parts[1:],
            parts[0][1],
        )

    groups = []
    for size in sorted({abs(weight) for weight in weights} - {0}):
        sign, total = signed_sum([pair for pair in zip(weights, terms, strict=True) if abs(pair[0]) == size])
        groups.append(
            (sign, total) if size == 1 else (1, S.apply(P.multiply, dtype, total, S.number(sign * size, dtype)))
        )
    sign, total = signed_sum(groups)
    return total if sign > 0 else S.apply(P.negative, dtype, total)


def _mix(x: Data, matrices: tuple[tuple[tuple[float, ...], ...], ...]) -> Data:
    for axis, matrix in enumerate(matrices):
        x = np.moveaxis(np.tensordot(np.array(matrix, x.dtype), x, (1, axis)), 0, axis)
    return x


def _schedule(scheduler: Scheduler, value: Value) -> Access:
    target = scheduler.destination(value) or S.roomy(value.shape, value.dtype)
    scheduler.add_loop(*_loop(scheduler.placed(value.inputs[0]), value.params["matrices"], target))
    return target


# Multiplies each of the first axes by a small constant matrix, in one loop with no reduction.
MIX = Primitive(
    "mix",
    Kind.BACKEND,
    _mix,
    lambda x, matrices: Spec((*map(len, matrices), *x.shape[len(matrices) :]), x.dtype),
    kernel=_schedule,
)
