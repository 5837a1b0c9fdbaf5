"""How far apart two sets of results are, and how much of that rounding explains."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from autodiff.core.dtypes import Data, float_info, is_float
from autodiff.core.errors import ArgumentError, MXNetError

Results: TypeAlias = Mapping[Any, Any]  # NumPy arrays, or text that must be equal
Nudge: TypeAlias = Callable[[Data], Data]

TOLERANCES = {"bfloat16": 5e-2, "float16": 1e-2, "float32": 1e-4, "float64": 1e-10}

_NUDGES = {"bfloat16": 1, "float16": 1, "float32": 16, "float64": 16}  # in units of the dtype's epsilon
_NUDGED_PAIRS = 4
_MARGIN = 4  # times the movement that a nudge causes
_SAMPLE = 4096  # elements from which an array's typical size is taken


def tolerance_of(arrays: Iterable[Any]) -> float:
    """That of the coarsest float among `arrays`; 0 if there is none."""
    return max((TOLERANCES.get(x.dtype.name, 0) for x in arrays if isinstance(x, np.ndarray)), default=0)


def checked_tolerance(tolerance: Any) -> float | None:
    """The user's own tolerance, if there is one."""
    if tolerance is None:
        return None
    if not (isinstance(tolerance, numbers.Real) and 0 <= float(tolerance) < math.inf):
        raise ArgumentError(f"tolerance must be a number, 0 or more, got {tolerance!r}. Leave it out for the default.")
    return float(tolerance)


def untouched(data: Data) -> Data:
    """The nudge that changes nothing."""
    return data


def holds_whole_numbers(data: Data) -> bool:
    """Whether it may hold indexes, lengths or labels, which the legacy dialect keeps as floats."""
    return bool(np.all(data == np.floor(data)))


@dataclass
class Difference:
    """The error of one result: the largest and the mean among its elements, and what is allowed for each."""

    name: Any
    errors: Data
    tolerance: float
    detail: str = ""  # the worst element, or what else differs
    noise: Data = field(default_factory=lambda: np.zeros(2))

    @property
    def excessive(self) -> bool:
        """Whether it is more than rounding."""
        return bool(np.any(self.errors > self._allowances))

    @property
    def _allowances(self) -> Data:
        return self.tolerance + _MARGIN * self.noise

    @property
    def figures(self) -> tuple[float, float]:
        """The error and its allowance: those of the mean, if only that is excessive."""
        at = int(self.excessive and self.errors[0] <= self._allowances[0])
        return float(self.errors[at]), float(self._allowances[at])

    def __str__(self) -> str:
        error, allowed = self.figures
        return self.detail if math.isinf(error) else f"error {error:.3g}, allowed {allowed:.3g}; {self.detail}"


def compare(found: Results, expected: Results, tolerance: float) -> list[Difference]:
    """A difference for each result that either side has."""
    return [_difference(name, found.get(name), expected.get(name), tolerance) for name in {**expected, **found}]


def excessive(differences: Iterable[Difference]) -> list[Difference]:
    """Those that are more than rounding."""
    return [difference for difference in differences if difference.excessive]


def allow_for_rounding(differences: list[Difference], expected: Results, rerun: Callable[[Nudge], Results]) -> None:
    """Widen the allowances by how far the expected results themselves move when their inputs are nudged.

    No fixed tolerance can tell a fault from a gradient that cancels to zero, or from a ReLU on the edge of its kink.
    Nudges come in opposite pairs, so that one of the two crosses such a kink.
    """
    for trial in range(2 * _NUDGED_PAIRS):
        suspects = [x for x in excessive(differences) if np.isfinite(x.errors[0])]
        if not suspects:
            return
        try:
            moved = rerun(_nudge(trial // 2, (-1) ** trial))
        except MXNetError:  # an operator refused the nudged numbers
            continue
        for suspect in suspects:
            reference, neighbour = expected[suspect.name], moved.get(suspect.name)
            if _layout(neighbour) == _layout(reference):
                errors = np.nan_to_num(_errors(neighbour, reference), posinf=0)
                suspect.noise = np.maximum(suspect.noise, [errors.max(), errors.mean()])


def _nudge(seed: int, sign: int) -> Nudge:
    generator = np.random.default_rng(seed)

    def nudge(data: Data) -> Data:
        if not is_float(data.dtype) or holds_whole_numbers(data):
            return data
        step = sign * _NUDGES[data.dtype.name] * float_info(data.dtype).eps
        signs = (2 * generator.integers(0, 2, data.shape, np.int8) - 1).astype(data.dtype)
        with np.errstate(all="ignore"):
            return np.asarray(data * (1 + step * signs), data.dtype)

    return nudge


def _layout(value: Any) -> str:
    return f"{value.dtype} {value.shape}" if isinstance(value, np.ndarray) else "nothing" if value is None else value


def _difference(name: Any, found: Any, expected: Any, tolerance: float) -> Difference:
    if _layout(found) != _layout(expected):
        return Difference(name, np.full(2, np.inf), 0, f"{_layout(found)} instead of {_layout(expected)}")
    if not isinstance(expected, np.ndarray):
        return Difference(name, np.zeros(2), 0)
    tolerance = tolerance if is_float(expected.dtype) else 0
    if np.array_equal(found, expected):
        return Difference(name, np.zeros(2), tolerance)
    errors = _errors(found, expected)
    index = tuple(map(int, np.unravel_index(errors.argmax(), expected.shape)))
    detail = f"{found[index]!s} instead of {expected[index]!s}" + (f" at {list(index)}" if index else "")
    return Difference(name, np.array([errors.max(), errors.mean()], float), tolerance, detail)


def _errors(found: Any, expected: Data) -> Data:
    """Each element's distance, over its size plus the array's typical size; infinite where one side is not finite."""
    found, expected = found.ravel(), expected.ravel()
    floats = is_float(expected.dtype)
    working = np.promote_types(expected.dtype, np.float32) if floats else np.float64
    sizes = np.abs(expected.astype(working, copy=False))
    sample = sizes[np.isfinite(sizes) & (sizes > 0)]
    typical = np.median(sample[:: sample.size // _SAMPLE + 1]) if sample.size else 1
    with np.errstate(all="ignore"):
        distances = np.abs(np.subtract(found, expected, dtype=working))
        if floats:
            errors = distances / (sizes + max(typical, float_info(expected.dtype).smallest_normal))
        else:  # large integers may differ by less than a float can show
            errors = np.maximum(distances, 1) / (sizes + typical)
    errors[np.isnan(errors)] = np.inf
    errors[(found == expected) | ((found != found) & (expected != expected))] = 0
    return errors
