"""`Slopes`: a function's derivatives of one order, by the tape and by finite differences."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from autodiff import autograd
from autodiff.core.dtypes import Data
from autodiff.core.modes import modes, switched
from autodiff.engine.array import Array
from autodiff.testing.differences import Difference, holds_whole_numbers
from autodiff.testing.examples import is_float, random_weights
from autodiff.testing.snapshot import leaves_behind

# By the size of the coarsest float: the tolerance, and the steps to try, relative to a variable's typical size.
_TOLERANCES = {8: 1e-5, 4: 1e-2, 2: 1e-1}
_STEPS = {8: (1e-6, 1e-7, 1e-8, 1e-5, 1e-4, 1e-3, 1e-2), 4: (1e-3, 3e-3, 1e-2, 3e-2), 2: (3e-2, 1e-1)}
_ROUNDINGS = 8  # the error of the function's own results, in units of their epsilon
_SETTLED = 1e-2  # two slopes that are this close in proportion show how exact they are


class _Slope(NamedTuple):
    value: float
    rounding: float


@dataclass
class Slopes:
    """`forward` reads the `variables`, which have gradient buffers.

    Order 1 differentiates a random weighted sum of its results; each further order, one of the gradients before it.
    """

    forward: Callable[[], Sequence[Array]]
    variables: Mapping[str, Array]
    order: int
    tolerance: float | None

    def differences(self) -> list[Difference]:
        """For each variable, the derivative along a random direction against the slope."""
        heads = self._heads()
        gradients = self._gradients(heads, create_graph=False)
        size = min((x._data.dtype.itemsize for x in [*heads, *self.variables.values()]), default=8)
        return [
            self._difference(name, array, np.zeros(array.shape) if gradient is None else gradient._data, size)
            for (name, array), gradient in zip(self.variables.items(), gradients, strict=True)
            if array.size
        ]

    def _heads(self) -> list[Array]:
        """The results, or their derivatives of the order below this one."""
        with switched(recording=True):
            heads = list(filter(is_float, self.forward()))
            for _ in range(self.order - 1):
                heads = [x for x in self._gradients(heads, create_graph=True) if x is not None]
        return heads

    def _gradients(self, heads: Sequence[Array], create_graph: bool) -> list[Any]:
        """The gradient of each variable, or None if the tape does not lead to it."""
        reached = set(leaves_behind(heads))
        wanted = {id(x): x for x in self.variables.values() if x._leaf in reached}
        found = {}
        if wanted:
            seeded = [(x, random_weights(x, seed)) for seed, x in enumerate(heads) if x._link is not None]
            recorded, weights = zip(*seeded, strict=True)
            gradients = autograd.grad(recorded, list(wanted.values()), weights, True, create_graph, modes.training)
            found = dict(zip(wanted, gradients, strict=True))
        return [found.get(id(x)) for x in self.variables.values()]

    def _terms(self, variable: Array, shift: Data) -> tuple[Data, Data]:
        """The terms of the weighted sum with `variable` moved, and the size of their last digits."""
        data = variable._data
        variable._data = np.asarray(data + shift, data.dtype)
        try:
            heads = self._heads()
        finally:
            variable._data = data
        terms = [(x._data.astype(float) * random_weights(x, seed)).ravel() for seed, x in enumerate(heads)]
        digits = [np.abs(term) * np.finfo(x._data.dtype).eps for term, x in zip(terms, heads, strict=True)]
        return np.concatenate([[], *terms]), np.concatenate([[], *digits])

    def _slope(self, variable: Array, direction: Data, step: float, one_sided: bool) -> _Slope:
        above, digits = self._terms(variable, step * direction)
        below, _ = self._terms(variable, (0 if one_sided else -step) * direction)
        if above.shape != below.shape:
            return _Slope(math.nan, 0)
        moved = above != below  # which leaves out constant infinities, as in a mask
        width = step if one_sided else 2 * step
        rounding = _ROUNDINGS * np.linalg.norm(digits[np.isfinite(digits) & moved])
        return _Slope(float(np.sum(above[moved] - below[moved]) / width), float(rounding / width))

    def _difference(self, name: str, variable: Array, gradient: Data, size: int) -> Difference:
        data = variable._data
        sizes = np.abs(data[np.isfinite(data) & (data != 0)].astype(float))
        direction = np.random.default_rng(data.size).uniform(0.5, 1.5, data.shape) * (
            np.median(sizes) if sizes.size else 1
        )
        # Indexes kept as floats are truncated, so they have no slope only on the side away from zero.
        one_sided = not gradient.any() and holds_whole_numbers(data)
        signs = np.where(data < 0, -1, 1) if one_sided else np.random.default_rng(0).choice([-1, 1], data.shape)
        direction = direction * signs / (max(np.abs(direction).max(), 1) if one_sided else 1)
        derivative, scale = float(np.sum(gradient * direction)), float(np.linalg.norm(gradient * direction))
        tolerance = _TOLERANCES[size] if self.tolerance is None else self.tolerance

        def against(slope: float, doubt: float) -> Difference:
            unit = max(scale, abs(slope)) + doubt / _TOLERANCES[size] or 1
            error = abs(derivative - slope) / unit if math.isfinite(derivative - slope) else math.inf
            detail = f"{derivative:.8g} by the tape and {slope:.8g} by finite differences, along a random direction"
            return Difference(name, np.full(2, error), tolerance, detail)

        slopes: dict[float, _Slope] = {}
        with np.errstate(all="ignore"):
            for step in _STEPS[size]:  # a small one loses digits, and a large one may cross a kink
                slopes[step] = self._slope(variable, direction, step, one_sided)
                if not (difference := against(*slopes[step])).excessive:
                    return difference
        ordered = [slopes[step].value for step in sorted(slopes)]
        pairs = [
            (abs(a - b), a) for a, b in itertools.pairwise(ordered) if abs(a - b) < _SETTLED * max(scale, abs(a)) and a
        ]
        if not pairs:
            return against(*slopes[_STEPS[size][0]])
        gap, slope = min(pairs)
        return against(slope, 2 * gap)
