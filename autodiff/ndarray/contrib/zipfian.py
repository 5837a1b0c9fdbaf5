"""Candidates for a sampled softmax, from classes that are numbered by falling frequency.

Class `c` has probability `log((c + 2) / (c + 1)) / log(range_max + 1)`.
"""

from __future__ import annotations

import math

import numpy as np

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT64, INT64, Data, Shape
from autodiff.core.errors import ArgumentError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import operator
from autodiff.engine.signature import Key
from autodiff.primitives import Spec, Value
from autodiff.primitives.distributions import POSITIVE
from autodiff.primitives.host_steps import host

__all__ = ["rand_zipfian"]


@operator("_contrib_rand_zipfian", LEGACY, outputs=3)
def rand_zipfian(true_classes: Value, num_sampled: int, range_max: int, *, key: Key) -> list[Value]:
    """Classes below `range_max`, drawn with replacement, and how often to expect the true ones and the drawn ones."""
    spread = math.log1p(POSITIVE.checked("range_max", range_max))
    drawn = P.minimum(P.floor(P.expm1(P.random_uniform(key, (num_sampled,), FLOAT64) * spread)), range_max - 1)
    true = P.cast(P.as_index(true_classes, range_max, negative=False), FLOAT64)
    return [P.cast(drawn, INT64), *[P.log1p(1 / (c + 1)) * (num_sampled / spread) for c in (true, drawn)]]


def _distinct(key: Data, range_max: int, shape: Shape) -> list[Data]:
    generator, count = np.random.default_rng(int(key)), shape[1]
    classes, draws = np.empty(shape, INT64), np.zeros(shape[0], INT64)
    for row in range(shape[0] if count else 0):
        drawn = firsts = np.empty(0, INT64)
        while len(firsts) < count:
            more = np.expm1(generator.random(len(drawn) + 2 * count) * math.log1p(range_max)).astype(INT64)
            drawn = np.append(drawn, np.minimum(more, range_max - 1))
            firsts = np.sort(np.unique(drawn, return_index=True)[1])[:count]
        classes[row], draws[row] = drawn[firsts], firsts[-1] + 1
    return [classes, draws]


_DISTINCT = host(
    "distinct_zipfian", _distinct, lambda key, range_max, shape: [Spec(shape, INT64), Spec(shape[:1], INT64)]
)


@operator("_sample_unique_zipfian", LEGACY, title="nd._internal._sample_unique_zipfian", outputs=2)
def _sample_unique_zipfian(range_max: int, shape: Ints, *, key: Key) -> list[Value]:
    """Rows of distinct classes below `range_max`, and how many draws each row took."""
    if len(shape) != 2 or shape[1] > range_max:
        raise ArgumentError(f"cannot fill shape {shape}. Give (rows, count), with a count of at most {range_max}.")
    return _DISTINCT(key, range_max=range_max, shape=P.full(shape, 0, INT64).shape).parts()
