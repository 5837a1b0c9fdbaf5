"""The sets that parameters and samples lie in."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from autodiff import numpy as np
from autodiff import numpy_extension as npx
from autodiff.core.dtypes import float_info, is_half
from autodiff.core.errors import ArgumentError, ShapeError, UnsupportedError
from autodiff.engine.array import Operand
from autodiff.gluon.probability.formulas import as_floats

__all__ = [
    "Boolean", "Cat", "Constraint", "GreaterThan", "GreaterThanEq", "HalfOpenInterval", "IntegerGreaterThan",
    "IntegerGreaterThanEq", "IntegerHalfOpenInterval", "IntegerInterval", "IntegerLessThan", "IntegerLessThanEq",
    "IntegerOpenInterval", "Interval", "LessThan", "LessThanEq", "LowerCholesky", "LowerTriangular", "NonNegative",
    "NonNegativeInteger", "OneHot", "OpenInterval", "Positive", "PositiveDefinite", "PositiveInteger", "Real",
    "Simplex", "Stack", "UnitInterval", "dependent", "dependent_property", "is_dependent",
]  # fmt: skip


class Constraint:
    """A set of values. A subclass defines `check`."""

    _lower_bound: Any = None
    _upper_bound: Any = None
    _meaning = "in the set"

    def check(self, value: Any) -> Any:
        """`value`, or a `ValueError` if any of it lies outside. Use the result, so that a compiled block checks too."""
        return self._check_as("every value", value)

    def _check_as(self, subject: str, value: Any) -> Any:
        verdict = npx.constraint_check(self._holds(as_floats(value)), f"{subject} must be {self._meaning}.")
        return value * verdict if isinstance(value, Operand) else value

    def _holds(self, value: Any) -> Any:
        raise UnsupportedError(f"{type(self).__name__} must define check.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, vars(self).values()))})"


class _Dependent(Constraint):
    def check(self, value: Any) -> Any:
        """Refused: only a distribution with its parameters knows the set."""
        raise ArgumentError("this constraint depends on a distribution's parameters. Ask an instance for it.")


class dependent_property(property, _Dependent):
    """A property whose constraint depends on the parameters. On the class, it is `is_dependent`."""


dependent = _Dependent()


def is_dependent(constraint: Any) -> bool:
    """Whether a constraint cannot be known without a distribution's parameters."""
    return isinstance(constraint, _Dependent)


class Real(Constraint):
    """Anything but NaN."""

    _meaning = "a number, not NaN"

    def _holds(self, value: Any) -> Any:
        return ~np.isnan(value)


_WORDS = {operator.gt: "more than", operator.ge: "at least", operator.lt: "less than", operator.le: "at most"}


class _Range(Constraint):
    """Values that compare with each bound as `_above` and `_below` say."""

    _above: ClassVar[Callable[[Any, Any], Any]] = operator.ge
    _below: ClassVar[Callable[[Any, Any], Any]] = operator.le
    _is_whole = False

    def _comparisons(self) -> list[tuple[Any, Any]]:
        pairs = (type(self)._above, self._lower_bound), (type(self)._below, self._upper_bound)
        return [(compare, bound) for compare, bound in pairs if bound is not None]

    @property
    def _meaning(self) -> str:
        parts = ["whole"] if self._is_whole else []
        for compare, bound in self._comparisons():
            parts.append(f"{_WORDS[compare]} {'its bound' if isinstance(bound, Operand) else bound}")
        return " and ".join(parts)

    def _holds(self, value: Any) -> Any:
        conditions = [compare(value, bound) for compare, bound in self._comparisons()]
        if self._is_whole:
            conditions.append(value % 1 == 0)
        return functools.reduce(operator.and_, conditions)


class _Between(_Range):
    def __init__(self, lower_bound: Any, upper_bound: Any) -> None:
        self._lower_bound = lower_bound
        self._upper_bound = upper_bound


class _From(_Range):
    def __init__(self, lower_bound: Any) -> None:
        self._lower_bound = lower_bound


class _UpTo(_Range):
    def __init__(self, upper_bound: Any) -> None:
        self._upper_bound = upper_bound


class Interval(_Between):
    """`[lower_bound, upper_bound]`."""


class OpenInterval(_Between):
    """`(lower_bound, upper_bound)`."""

    _above = operator.gt
    _below = operator.lt


class HalfOpenInterval(_Between):
    """`[lower_bound, upper_bound)`."""

    _below = operator.lt


class GreaterThan(_From):
    """Values above `lower_bound`."""

    _above = operator.gt


class GreaterThanEq(_From):
    """Values from `lower_bound` up."""


class LessThan(_UpTo):
    """Values below `upper_bound`."""

    _below = operator.lt


class LessThanEq(_UpTo):
    """Values up to `upper_bound`."""


class IntegerInterval(_Between):
    """The whole numbers in `[lower_bound, upper_bound]`."""

    _is_whole = True


class IntegerOpenInterval(_Between):
    """The whole numbers in `(lower_bound, upper_bound)`."""

    _above = operator.gt
    _below = operator.lt
    _is_whole = True


class IntegerHalfOpenInterval(_Between):
    """The whole numbers in `[lower_bound, upper_bound)`."""

    _below = operator.lt
    _is_whole = True


class IntegerGreaterThan(_From):
    """The whole numbers above `lower_bound`."""

    _above = operator.gt
    _is_whole = True


class IntegerGreaterThanEq(_From):
    """The whole numbers from `lower_bound` up."""

    _is_whole = True


class IntegerLessThan(_UpTo):
    """The whole numbers below `upper_bound`."""

    _below = operator.lt
    _is_whole = True


class IntegerLessThanEq(_UpTo):
    """The whole numbers up to `upper_bound`."""

    _is_whole = True


class Boolean(IntegerInterval):
    """0 and 1."""

    def __init__(self) -> None:
        super().__init__(0, 1)


class UnitInterval(Interval):
    """`[0, 1]`."""

    def __init__(self) -> None:
        super().__init__(0, 1)


class Positive(GreaterThan):
    """Values above 0."""

    def __init__(self) -> None:
        super().__init__(0)


class NonNegative(GreaterThanEq):
    """Values from 0 up."""

    def __init__(self) -> None:
        super().__init__(0)


class PositiveInteger(IntegerGreaterThan):
    """1, 2, 3 and so on."""

    def __init__(self) -> None:
        super().__init__(0)


class NonNegativeInteger(IntegerGreaterThanEq):
    """0, 1, 2 and so on."""

    def __init__(self) -> None:
        super().__init__(0)


def _rounding(value: Any) -> float:
    """The relative error that sums and products of such values may carry."""
    return 10 * float(float_info(value.dtype if is_half(value._data.dtype) else "float32").eps)


class Simplex(Constraint):
    """Lines, along the last axis, that are not negative and sum to 1."""

    _meaning = "at least 0, in lines that sum to 1"

    def _holds(self, value: Any) -> Any:
        return (value >= 0) & (abs(value.sum(axis=-1, keepdims=True) - 1) <= _rounding(value))


class OneHot(Constraint):
    """Lines, along the last axis, of a single 1 among zeros."""

    _meaning = "0 or 1, with a single 1 in each line"

    def _holds(self, value: Any) -> Any:
        return ((value == 0) | (value == 1)) & (value.sum(axis=-1, keepdims=True) == 1)


class LowerTriangular(Constraint):
    """Matrices with zeros above the diagonal."""

    _meaning = "a lower triangular matrix"

    def _holds(self, value: Any) -> Any:
        return np.tril(value) == value


class LowerCholesky(Constraint):
    """Lower triangular matrices with a positive diagonal."""

    _meaning = "a lower triangular matrix with a positive diagonal"

    def _holds(self, value: Any) -> Any:
        return (np.tril(value) == value) & (np.linalg.diagonal(value) > 0)[..., None]


class PositiveDefinite(Constraint):
    """Symmetric matrices whose eigenvalues are positive."""

    _meaning = "a symmetric, positive definite matrix"

    def _holds(self, value: Any) -> Any:
        tolerance = 10 * _rounding(value) * abs(value).max(axis=(-2, -1), keepdims=True)
        is_symmetric = abs(value - np.swapaxes(value, -1, -2)) <= tolerance
        return is_symmetric & (np.linalg.eigvalsh(value) > 0)[..., None]


class Cat(Constraint):
    """One constraint for each run of `lengths` entries along `axis`; by default, runs of one."""

    def __init__(
        self, constraint_seq: Sequence[Constraint], axis: int = 0, lengths: Sequence[int] | None = None
    ) -> None:
        self._constraint_seq = list(constraint_seq)
        self._axis = axis
        self._lengths = [1] * len(self._constraint_seq) if lengths is None else list(lengths)
        if len(self._lengths) != len(self._constraint_seq):
            raise ArgumentError(f"Cat: got {len(self._constraint_seq)} constraints and lengths {lengths}. Pair them.")

    def check(self, value: Any) -> Any:
        """`value`, once each run has passed its constraint."""
        _require_length(self, value, sum(self._lengths))
        runs = np.split(value, list(itertools.accumulate(self._lengths))[:-1], self._axis)
        return np.concatenate([x.check(run) for x, run in zip(self._constraint_seq, runs, strict=True)], self._axis)


class Stack(Constraint):
    """One constraint for each index of `axis`."""

    def __init__(self, constraint_seq: Sequence[Constraint], axis: int = 0) -> None:
        self._constraint_seq = list(constraint_seq)
        self._axis = axis

    def check(self, value: Any) -> Any:
        """`value`, once each slice has passed its constraint."""
        _require_length(self, value, len(self._constraint_seq))
        slices = np.moveaxis(value, self._axis, 0)
        return np.stack([x.check(slices[index]) for index, x in enumerate(self._constraint_seq)], self._axis)


def _require_length(constraint: Cat | Stack, value: Any, length: int) -> None:
    axis = constraint._axis
    if not -value.ndim <= axis < value.ndim or value.shape[axis] != length:
        raise ShapeError(
            f"{type(constraint).__name__}: the value has shape {value.shape}. Give it {length} entries on axis {axis}."
        )
