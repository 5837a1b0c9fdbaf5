"""Values that have no inputs: placeholders, constants and positions."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.dtypes import BOOL, INT64, Data, DType, Scalar, Shape, as_dtype, is_float, limits
from autodiff.core.errors import ArgumentError
from autodiff.core.formulas import Formula
from autodiff.core.modes import quiet
from autodiff.ir.value import Kind, Primitive, Spec, Value


def _unbound(spec: Spec) -> Data:
    raise LookupError(f"no array was given for the input {spec}")


INPUT = Primitive("input", Kind.SOURCE, _unbound, lambda spec: spec)
CONSTANT = Primitive("constant", Kind.SOURCE, lambda data: data, lambda data: Spec(data.shape, data.dtype))
NUMBER = Primitive(
    "number", Kind.SOURCE, lambda number, dtype: np.array(number, dtype), lambda number, dtype: Spec((), dtype)
)
IOTA = Primitive("iota", Kind.SOURCE, lambda size: np.arange(size, dtype=INT64), lambda size: Spec((size,), INT64))


def placeholder(shape: Shape, dtype: DType) -> Value:
    """An input of a program."""
    return INPUT(spec=Spec(shape, dtype))


def constant(data: Any, dtype: DType | None = None) -> Value:
    """A number or NumPy array that is fixed in the program, or a formula that each call works out."""
    if type(data) is Formula:
        return _free_number(data, dtype or np.dtype(type(data.value)))
    try:
        frozen = quiet().run(np.array, data, dtype, order="C")
    except (OverflowError, ValueError):
        raise ArgumentError(f"{data!r} does not fit in {dtype}. Cast the array to a wider dtype first.") from None
    as_dtype(frozen.dtype)
    frozen.flags.writeable = False
    return CONSTANT(data=frozen)


def _free_number(number: Any, dtype: DType) -> Value:
    low, high = limits(dtype)
    if is_float(dtype) or (type(number.value) is int and dtype != BOOL and low <= number <= high):
        return NUMBER(number=number, dtype=dtype)
    return constant(number.fixed(), dtype)


def iota(size: int) -> Value:
    """0, 1, ..., size - 1 as int64."""
    return IOTA(size=size)


def uniform_value(value: Value) -> Scalar | None:
    """The one number that fills `value`, if that is plain to see."""
    while value.primitive.kind is Kind.VIEW:
        value = value.inputs[0]
    if value.primitive is CONSTANT and value.size == 1:
        number: Scalar = value.params["data"].item()
        return number
    return None
