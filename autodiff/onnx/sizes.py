"""Formulas as values that a file computes from the shapes of its inputs, and the checks of its guards."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT64, INT64
from autodiff.core.formulas import Formula, Guard
from autodiff.onnx.calls import call
from autodiff.primitives import Spec, Value


def _real(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda *values: function(*[P.cast(x, FLOAT64) for x in values])


_FUNCTIONS: dict[Any, Callable[..., Value]] = {
    abs: P.absolute,
    float: lambda x: x,
    math.ceil: P.ceil,
    math.floor: P.floor,
    math.trunc: P.trunc,
    operator.add: P.add,
    operator.sub: P.subtract,
    operator.mul: P.multiply,
    operator.truediv: _real(P.divide),
    operator.floordiv: P.floor_divide,
    operator.mod: P.remainder,
    operator.pow: _real(P.power),
    operator.eq: P.equal,
    operator.ne: P.not_equal,
    operator.lt: P.less,
    operator.le: P.less_equal,
    operator.gt: lambda x, y: y < x,
    operator.ge: lambda x, y: y <= x,
}


class SizeValues:
    """`axes` has an input and one of its axes for the serial of each symbol."""

    def __init__(self, axes: Mapping[int, tuple[Value, int]]) -> None:
        self._axes = axes
        self._known: dict[int, Value] = {}

    def of(self, number: Any) -> Value:
        """A 0-d int64 or float64. A formula that ONNX has no operators for is fixed."""
        if type(number) is not Formula:
            return P.constant(number, FLOAT64 if isinstance(number, float) else INT64)
        if number.serial not in self._known:
            self._known[number.serial] = P.cast(self._computed(number), self.of(number.value).dtype)
        return self._known[number.serial]

    def _computed(self, formula: Formula) -> Value:
        if formula.serial in self._axes:
            data, axis = self._axes[formula.serial]
            return P.reshape(call("Shape", Spec((1,), INT64), data, start=axis, end=axis + 1), ())
        if formula.is_polynomial:
            return functools.reduce(P.add, [self._term(formula, *term) for term in formula.terms.items()])
        if formula.function not in _FUNCTIONS:
            return self.of(formula.fixed())
        return _FUNCTIONS[formula.function](*map(self.of, formula.operands))

    def _term(self, formula: Formula, factors: Sequence[int], scale: int) -> Value:
        values = [self.of(formula.scope.formulas[at]) for at in factors]
        return functools.reduce(P.multiply, values if values and scale == 1 else [self.of(scale), *values])

    def checked(self, data: Value, guards: Sequence[Guard]) -> Value:
        """`data`, through a step that every runtime refuses if a guard fails."""
        relations: dict[str, Any] = {"==": P.equal, "!=": P.not_equal, ">=": operator.ge}
        holds = functools.reduce(operator.and_, [relations[x.relation](self.of(x.formula), 0) for x in guards])
        zero = call("Gather", Spec((), INT64), P.constant([0], INT64), P.cast(~holds, INT64))
        return call("Reshape", data.spec, data, call("Shape", Spec((data.ndim,), INT64), data) + zero)
