"""Finite differences: `Slopes` compares them with the tape in one direction, and `numeric_gradient` takes them all."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from autodiff import autograd
from autodiff.core.dtypes import Data, float_info, is_float
from autodiff.core.errors import MXNetError
from autodiff.core.modes import modes, switched
from autodiff.engine.array import Array
from autodiff.engine.tape_walks import leaves_behind
from autodiff.testing.differences import Difference, holds_whole_numbers
from autodiff.testing.examples import holds_floats, like, random_weights, weighted_heads

# By the size of the coarsest float: the tolerance, and the steps to try, relative to a variable's typical size.
_TOLERANCES = {8: 1e-5, 4: 1e-2, 2: 1e-1}
_STEPS = {8: (1e-6, 1e-7, 1e-8, 1e-5, 1e-4, 1e-3, 1e-2), 4: (1e-3, 3e-3, 1e-2, 3e-2), 2: (3e-2, 1e-1)}
_ROUNDINGS = 8  # the error of the function's own results, in units of their epsilon
_SETTLED = 1e-2  # two slopes that are this close in proportion show how exact they are


class _Slope(NamedTuple):
    value: float
    doubt: float  # how far off it may be


@dataclass
class Slopes:
    """`forward` reads the `variables`, which have gradient buffers.

    Order 1 differentiates a random weighted sum of its results; each further order, one of the gradients before it.
    """

    forward: Callable[[], Sequence[Array]]
    variables: Mapping[str, Array]
    order: int
    tolerance: float | None

    @np.errstate(all="ignore")
    def differences(self) -> list[Difference]:
        """For each variable, the derivative along a random direction against the slope."""
        heads = self._heads()
        gradients = self._gradients(heads, create_graph=False)
        size = min((x._data.dtype.itemsize for x in [*heads, *self.variables.values()]), default=8)
        return [
            self._difference(name, array, np.zeros(array.shape) if gradient is None else gradient._read(), size)
            for (name, array), gradient in zip(self.variables.items(), gradients, strict=True)
            if array.size
        ]

    def _heads(self) -> list[Array]:
        """The results, or their derivatives of the order below this one."""
        with switched(recording=True):
            heads = list(filter(holds_floats, self.forward()))
            for _ in range(self.order - 1):
                heads = [x for x in self._gradients(heads, create_graph=True) if x is not None]
        return heads

    def _gradients(self, heads: Sequence[Array], create_graph: bool) -> list[Any]:
        """The gradient of each variable, or None if the tape does not lead to it."""
        reached = set(leaves_behind(heads))
        wanted = {id(x): x for x in self.variables.values() if x._leaf in reached}
        found = {}
        if wanted:
            recorded, weights = weighted_heads(heads)
            gradients = autograd.grad(recorded, list(wanted.values()), weights, True, create_graph, modes.training)
            found = dict(zip(wanted, gradients, strict=True))
        return [found.get(id(x)) for x in self.variables.values()]

    def _terms(self, variable: Array, shift: Data) -> tuple[Data, Data]:
        """The terms of the weighted sum with `variable` moved, and the size of their last digits."""
        data = variable._data
        variable._data = like(variable, np.asarray(variable._read() + shift, data.dtype))._data
        try:
            heads = self._heads()
        finally:
            variable._data = data
        terms = [(x._read().astype(float) * random_weights(x, seed)).ravel() for seed, x in enumerate(heads)]
        digits = [np.abs(term) * float_info(x._data.dtype).eps for term, x in zip(terms, heads, strict=True)]
        return np.concatenate([[], *terms]), np.concatenate([[], *digits])

    def _slope(self, variable: Array, direction: Data, step: float) -> _Slope:
        try:
            above, digits = self._terms(variable, step * direction)
            below, _ = self._terms(variable, -step * direction)
        except MXNetError:  # an operator refused the moved numbers
            return _Slope(math.nan, 0)
        if above.shape != below.shape:
            return _Slope(math.nan, 0)
        rounding = _ROUNDINGS * np.linalg.norm(digits[np.isfinite(digits) & (above != below)])
        return _Slope(_central_difference(above, below, 2 * step), float(rounding / (2 * step)))

    def _difference(self, name: str, variable: Array, gradient: Data, size: int) -> Difference:
        direction = _direction(variable._read())
        derivative, scale = float(np.sum(gradient * direction)), float(np.linalg.norm(gradient * direction))
        tolerance = _TOLERANCES[size] if self.tolerance is None else self.tolerance

        def against(slope: _Slope) -> Difference:
            unit = max(scale, abs(slope.value)) + slope.doubt / _TOLERANCES[size] or 1
            error = abs(derivative - slope.value) / unit
            detail = f"{derivative:.8g} by the tape and {slope.value:.8g} by finite differences, in a random direction"
            return Difference(name, np.full(2, math.inf if math.isnan(error) else error), tolerance, detail)

        slopes: dict[float, _Slope] = {}
        for step in _STEPS[size]:  # a small one loses digits, and a large one may cross a kink
            slopes[step] = self._slope(variable, direction, step)
            if not (difference := against(slopes[step])).excessive:
                return difference
        settled = _settled([slopes[step].value for step in sorted(slopes)], scale)
        if settled is None and not gradient.any() and holds_whole_numbers(variable._read()):
            settled = _Slope(0, 0)  # indexes or labels kept as floats: the results jump, and have no slope
        return against(settled or slopes[_STEPS[size][0]])


def numeric_gradient(terms: Callable[[Data], Data], centre: Data, width: float) -> Data:
    """The gradient of the sum of `terms(x)` at `centre`, from two points `width` apart for each element."""
    gradient = np.zeros_like(centre)
    if not is_float(centre.dtype):
        return gradient
    for place in np.ndindex(centre.shape):
        above, below = centre.copy(), centre.copy()
        above[place] += width / 2
        below[place] -= width / 2
        rounded_width = float(above[place] - below[place])
        gradient[place] = _central_difference(terms(above), terms(below), rounded_width)
    return gradient


def _central_difference(above: Data, below: Data, width: float) -> float:
    """The slope of a sum, from its terms at two points `width` apart."""
    moved = above != below  # which leaves out constant infinities, as in a mask
    return float(np.sum(above[moved] - below[moved])) / width


def _direction(data: Data) -> Data:
    """Random signs and sizes, none of them small beside the typical element of `data`."""
    generator = np.random.default_rng(data.size)
    sizes = np.abs(data[np.isfinite(data) & (data != 0)].astype(float))
    typical = np.median(sizes) if sizes.size else 1
    return np.asarray(generator.uniform(0.5, 1.5, data.shape) * generator.choice([-typical, typical], data.shape))


def _settled(slopes: Sequence[float], scale: float) -> _Slope | None:
    """The slope at which two neighbouring steps agree best, if any do."""
    gaps = [(abs(slope - following), slope) for slope, following in itertools.pairwise(slopes) if slope]
    agreeing = [(gap, slope) for gap, slope in gaps if gap < _SETTLED * max(scale, abs(slope))]
    if not agreeing:
        return None
    gap, slope = min(agreeing)
    return _Slope(slope, 2 * gap)
