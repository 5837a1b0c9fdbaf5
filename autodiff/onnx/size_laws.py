"""How a number in a graph follows the sizes of the free axes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from autodiff.core.dtypes import Data, is_float

Sizes: TypeAlias = Mapping[str, int]  # of the free axes, by name

_WHOLE_POWERS, _REAL_POWERS = (0, 1, 2), (0, 1, 2, -1, 0.5, -0.5)


class Law(NamedTuple):
    """`scale * (the product of each size to its power) + offset`."""

    powers: dict[str, float]
    scale: float
    offset: float


def fit(numbers: Data, probes: Sequence[Sizes]) -> Law | None:
    """The law that gives each number for the sizes of its probe: exactly for integers, within rounding for floats."""
    whole, wanted = not is_float(numbers.dtype), numbers.astype(float)
    if np.array_equal(numbers, np.full_like(numbers, numbers[0]), equal_nan=True):
        return Law({}, 0, numbers[0].item())
    if numbers.dtype.kind == "b" or not np.all(np.abs(wanted) < 2**53):
        return None
    for exponents in itertools.product(_WHOLE_POWERS if whole else _REAL_POWERS, repeat=len(probes[0])):
        powers = {name: power for name, power in zip(probes[0], exponents, strict=True) if power}
        terms = np.array([math.prod(sizes[name] ** power for name, power in powers.items()) for sizes in probes], float)
        low, high = terms.argmin(), terms.argmax()
        if low == high:
            continue
        slope = (wanted[high] - wanted[low]) / (terms[high] - terms[low])
        for scale, offset in [(wanted[high] / terms[high], 0), (slope, wanted[low] - slope * terms[low])]:
            scale, offset = (round(scale), round(offset)) if whole else (scale, offset)
            if np.allclose(scale * terms + offset, wanted, 0 if whole else 4 * np.finfo(numbers.dtype).eps, 0):
                return Law(powers, scale, offset)
    return None
