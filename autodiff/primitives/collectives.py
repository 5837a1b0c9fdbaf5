"""Sums over the ranks of an MPI job.

Such a step depends on more than its input, so every rank must run it equally often, and in the same order. Passes keep
the order of host steps, and whatever might run a program again on one rank alone asks `is_collective` first.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from autodiff.core.dtypes import FLOAT64, Data
from autodiff.distributed.job import world
from autodiff.ir.program import Program, bodies_of
from autodiff.ir.value import Value
from autodiff.primitives.host_steps import host
from autodiff.primitives.promotion import cast
from autodiff.primitives.reductions import reduce_sum
from autodiff.primitives.views import concatenate, full, reshape, slice_axis


def _sum(x: Data) -> Data:
    total = x.copy()
    world().sum("sums the statistics of a SyncBatchNorm", [total])
    return total


def _vjp(grad: Value, out: Value, x: Value) -> list[Value | None]:
    return [_SUM_OVER_RANKS(grad)]


_SUM_OVER_RANKS = host("sum_over_ranks", _sum, lambda x: x.spec, _vjp)


def means_over_ranks(terms: Sequence[Value], axes: Sequence[int]) -> list[Value]:
    """The mean of each of `terms`, of one shape, over `axes` and every rank. Those axes may differ between ranks."""
    sums = [reduce_sum(term, axes, keepdims=True) for term in terms]
    count = full((1,), math.prod(terms[0].shape[axis] for axis in axes), FLOAT64)
    totals = _SUM_OVER_RANKS(concatenate([*[cast(reshape(x, [-1]), FLOAT64) for x in sums], count], 0))
    means = slice_axis(totals, 0, 0, -1) / slice_axis(totals, 0, -1, None)
    return [
        cast(reshape(slice_axis(means, 0, at * x.size, (at + 1) * x.size), x.shape), x.dtype)
        for at, x in enumerate(sums)
    ]


def is_collective(program: Program) -> bool:
    """Whether running `program` involves the other ranks."""
    return any(x.primitive is _SUM_OVER_RANKS or any(map(is_collective, bodies_of(x))) for x in program.steps)
