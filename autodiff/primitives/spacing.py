"""Evenly spaced numbers, which serve `linspace`, windows and the edges of bins."""

from __future__ import annotations

from autodiff.core.dtypes import FLOAT64
from autodiff.core.errors import ArgumentError
from autodiff.ir.sources import iota
from autodiff.ir.value import Term, Value
from autodiff.primitives.arithmetic import equal
from autodiff.primitives.promotion import cast, where


def evenly_spaced(start: Term, stop: Term, num: int, endpoint: bool = True) -> Value:
    """`num` float64 values from `start` towards `stop`."""
    if num < 0:
        raise ArgumentError(f"cannot make {num} values. Ask for 0 or more.")
    first, last, count = cast(start, FLOAT64), cast(stop, FLOAT64), iota(num)
    points = cast(count, FLOAT64) * ((last - first) / max(num - endpoint, 1)) + first
    return where(equal(count, num - 1), last, points) if endpoint and num > 1 else points
