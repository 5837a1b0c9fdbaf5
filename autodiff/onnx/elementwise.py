"""The elementwise primitives in ONNX: each is one of its operators, or a formula of other primitives."""

from __future__ import annotations

import math

from autodiff import primitives as P
from autodiff.core.dtypes import BOOL, FLOAT64, INT64, UINT64, is_float
from autodiff.onnx.calls import Rule, arithmetic, call
from autodiff.primitives import Spec, Value

_SAME_NAME = "sqrt exp log tanh erf sin cos tan sinh cosh asin acos atan asinh acosh atanh sigmoid softplus floor ceil"
_OPERATORS = {name: name.capitalize() for name in _SAME_NAME.split()} | {
    "absolute": "Abs",
    "add": "Add",
    "divide": "Div",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "negative": "Neg",
    "power": "Pow",
    "rint": "Round",
    "sign": "Sign",
    "subtract": "Sub",
}


def _direct(op: str) -> Rule:
    return lambda step, *inputs: arithmetic(op, step.spec, *inputs)


def _comparison(op: str) -> Rule:
    return lambda step, *inputs: call(op, step.spec, *[x + 0 if x.dtype == BOOL else x for x in inputs])


def _bitwise(op: str) -> Rule:
    return lambda step, *inputs: call(op if step.dtype == BOOL else f"Bitwise{op}", step.spec, *inputs)


def _where(step: Value, chosen: Value, x: Value, y: Value) -> Value:
    if step.dtype == BOOL:
        return (chosen & x) | (~chosen & y)
    if is_float(step.dtype) or step.dtype == INT64:
        return call("Where", step.spec, chosen, x, y)
    return P.cast(P.where(chosen, *[P.cast(side, INT64) for side in (x, y)]), step.dtype)


def _fmod(step: Value, x: Value, y: Value) -> Value:
    if is_float(step.dtype):
        return call("Mod", step.spec, x, y, fmod=1)
    return x - _truncated_quotient(step, x, y) * P.where(P.equal(y, 0), 1, y)


def _truncated_quotient(step: Value, x: Value, y: Value) -> Value:
    """Of integers. A divisor of zero, which may end a runtime's process, counts as 1."""
    return arithmetic("Div", step.spec, x, P.where(P.equal(y, 0), 1, y))


def _wraps(rest: Value, divisor: Value) -> Value:
    return P.truth(rest) & ((rest < 0) ^ (divisor < 0))


def _remainder(step: Value, x: Value, y: Value) -> Value:
    rest = P.fmod(x, y)
    return P.where(_wraps(rest, y), rest + y, rest)


def _floor_divide(step: Value, x: Value, y: Value) -> Value:
    rest = P.fmod(x, y)
    if is_float(step.dtype):
        return P.where(P.equal(y, 0), x / y, P.rint((x - rest) / y) - P.cast(_wraps(rest, y), step.dtype))
    return P.where(P.equal(y, 0), 0, _truncated_quotient(step, x, y) - P.cast(_wraps(rest, y), step.dtype))


def _shifted(step: Value, x: Value, by: Value, direction: str) -> Value:
    bits = call("BitShift", Spec(step.shape, UINT64), P.cast(x, UINT64), P.cast(by, UINT64), direction=direction)
    return P.where((by >= 0) & (by < 64), P.cast(bits, step.dtype), 0)


def _right_shift(step: Value, x: Value, by: Value) -> Value:
    return P.where(x < 0, ~_shifted(step, ~x, by, "RIGHT"), _shifted(step, x, by, "RIGHT"))


def _is_negative(x: Value) -> Value:
    """Also for -0."""
    return (x < 0) | (1 / x < 0)


def _log1p(step: Value, x: Value) -> Value:
    rounded = 1 + x  # the quotient below makes up for what this loses
    near_zero = P.where(P.equal(rounded, 1), x, P.log(rounded) * (x / (rounded - 1)))
    return P.where(x < 1, near_zero, P.log(rounded))


def _expm1(step: Value, x: Value) -> Value:
    half = P.tanh(x * 0.5)
    return P.where(P.absolute(x) < 0.5, 2 * half / (1 - half), P.exp(x) - 1)


def _hypot(step: Value, x: Value, y: Value) -> Value:
    x, y = P.cast(x, FLOAT64), P.cast(y, FLOAT64)
    return P.cast(P.sqrt(x * x + y * y), step.dtype)


def _atan2(step: Value, y: Value, x: Value) -> Value:
    angle = P.arctan(P.absolute(P.where(P.equal(y, 0), 0, y / x)))
    return P.copysign(P.where(_is_negative(x), math.pi - angle, angle), y)


RULES: dict[str, Rule] = {name: _direct(op) for name, op in _OPERATORS.items()} | {
    "atan2": _atan2,
    "bitwise_and": _bitwise("And"),
    "bitwise_or": _bitwise("Or"),
    "bitwise_xor": _bitwise("Xor"),
    "cast": lambda step, x, dtype: call("Cast", step.spec, x, to=dtype),
    "cbrt": lambda step, x: P.sign(x) * P.power(P.absolute(x), 1 / 3),
    "copysign": lambda step, x, y: P.absolute(x) * (1 - 2 * P.cast(_is_negative(y), step.dtype)),
    "equal": _comparison("Equal"),
    "expm1": _expm1,
    "floor_divide": _floor_divide,
    "fmod": _fmod,
    "hypot": _hypot,
    "invert": _bitwise("Not"),
    "left_shift": lambda step, x, by: _shifted(step, x, by, "LEFT"),
    "less": _comparison("Less"),
    "less_equal": _comparison("LessOrEqual"),
    "log10": lambda step, x: P.log(x) / math.log(10),
    "log1p": _log1p,
    "log2": lambda step, x: P.log(x) / math.log(2),
    "relu": lambda step, x: call("Relu", step.spec, x) if is_float(x.dtype) else P.maximum(x, 0),
    "remainder": _remainder,
    "right_shift": _right_shift,
    "trunc": lambda step, x: P.where(x < 0, P.ceil(x), P.floor(x)),
    "where": _where,
}
