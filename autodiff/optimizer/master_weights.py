"""Keeping the float32 copy of a 16-bit weight true to what a program writes to that weight."""

from __future__ import annotations

from autodiff import primitives as P
from autodiff.core.modes import switched
from autodiff.core.storage import is_exposed, storage_of
from autodiff.engine.array import NUMPY, Array
from autodiff.engine.operator import operator
from autodiff.primitives import Value


@operator("_follow_weight", NUMPY, "multi_precision", registered=False)
def _followed(master: Value, weight: Value) -> Value:
    return P.where(P.equal(P.cast(master, weight.dtype), weight), master, P.cast(weight, master.dtype))


def follow_weight(master: Array, weight: Array) -> None:
    """Give `master` those elements of `weight` that it does not round to. The others keep their extra digits."""
    stamp = storage_of(weight._buffer()).written_at
    if stamp and stamp == storage_of(master._buffer()).written_at and not is_exposed(weight._buffer()):
        return  # one update was the last to write both
    with switched(recording=False):
        master._assign(_followed(master, weight))
