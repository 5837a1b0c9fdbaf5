"""The types that operator attributes may have. An annotation checks a value, and parses it from text too."""

from __future__ import annotations

import ast
import numbers
import operator
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from autodiff.core import dtypes
from autodiff.core.errors import ArgumentError, ArgumentTypeError
from autodiff.core.formulas import Formula, as_float

Converter: TypeAlias = Callable[[Any], Any]
_LONGEST_TEXT = 100_000


class Parsed(NamedTuple):
    """Inside `Annotated`, the function that makes an attribute's hashable value, and what it expects."""

    convert: Converter
    expected: str


def literal(value: Any) -> Any:
    """`value`, or the Python literal that it spells if it is text. Nothing is executed."""
    if not isinstance(value, str):
        return value
    if len(value) > _LONGEST_TEXT:
        raise ValueError(value)
    try:
        return ast.literal_eval(value.strip())
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(value) from None


def is_number(value: object) -> bool:
    """Whether `value` is a Python or NumPy scalar."""
    return isinstance(value, numbers.Real | np.bool_)


def _integer(value: Any) -> int:
    if type(value) is Formula and isinstance(value, int) and -(2**63) <= value < 2**64:
        return value
    number = int(value) if isinstance(value, str | np.bool_) else operator.index(value)
    if not -(2**63) <= number < 2**64:
        raise ValueError(value)
    return int(number)


def _real(value: Any) -> float:
    if not isinstance(value, numbers.Real | str | np.bool_) and getattr(value, "size", None) != 1:
        raise TypeError(value)
    return as_float(value)


def _flag(value: Any) -> bool:
    if isinstance(value, str):
        return {"true": True, "1": True, "false": False, "0": False}[value.strip().lower()]
    return {0: False, 1: True}[_integer(value)]


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(value)
    return value


def _number(value: Any) -> dtypes.Scalar:
    if type(value) is Formula:
        return value  # type: ignore[return-value]
    if isinstance(value, str):
        if value in ("True", "False"):
            return value == "True"
        return int(value) if value.lstrip("+-").isdigit() else float(value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    return int(value) if isinstance(value, numbers.Integral) else _real(value)


def _items_in(text: str) -> list[str]:
    """The items of a tuple as MXNet's files spell it, such as `(3L, 3L)`, `[1,]` or `2`."""
    items = [text]
    if text[:1] + text[-1:] in ("()", "[]"):
        items = [item.strip().removesuffix("L") for item in text[1:-1].split(",")]
    if not items[-1]:
        items.pop()
    return items


def _tuple_of(convert: Converter) -> Converter:
    def parse(value: Any) -> tuple[Any, ...]:
        if type(value) is str:
            value = _items_in(value.strip())
        elif not isinstance(value, tuple | list | range) and not getattr(value, "ndim", 0):
            value = (value,)
        return tuple(map(convert, value))

    return parse


def _optional(convert: Converter) -> Converter:
    return lambda value: None if value is None or (type(value) is str and value == "None") else convert(value)


Ints: TypeAlias = Annotated[tuple[int, ...], Parsed(_tuple_of(_integer), "an integer or a tuple of integers")]
OptionalInts: TypeAlias = Annotated[
    tuple[int | None, ...], Parsed(_tuple_of(_optional(_integer)), "a tuple of integers and Nones")
]
Floats: TypeAlias = Annotated[tuple[float, ...], Parsed(_tuple_of(_real), "a number or a tuple of numbers")]
Number: TypeAlias = Annotated[dtypes.Scalar, Parsed(_number, "a number")]  # stays a bool, int or float
DataType: TypeAlias = Annotated[dtypes.DType, Parsed(dtypes.as_dtype, "a dtype such as 'float32'")]

_BUILT_IN: dict[Any, Parsed] = {
    int: Parsed(_integer, "an integer"),
    float: Parsed(_real, "a number"),
    bool: Parsed(_flag, "True or False"),
    str: Parsed(_text, "a string"),
}


def parser_for(annotation: Any) -> Parsed:
    """How to check and parse an attribute declared with `annotation`."""
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin is Annotated:
        return next(extra for extra in arguments[1:] if isinstance(extra, Parsed))
    if origin is Literal:
        choices = {spelling: choice for choice in arguments for spelling in (choice, str(choice))}
        return Parsed(choices.__getitem__, "one of " + ", ".join(map(repr, arguments)))
    if origin in (typing.Union, types.UnionType):
        (only,) = (argument for argument in arguments if argument is not types.NoneType)
        inner = parser_for(only)
        return Parsed(_optional(inner.convert), f"{inner.expected}, or None")
    return _BUILT_IN[annotation]


def refusal(name: str, value: object, parsed: Parsed, cause: Exception) -> ArgumentError | ArgumentTypeError:
    """The error for a value that `parsed` could not convert."""
    shown = " ".join(repr(value).split())
    if len(shown) >= 80:
        shown = shown[:77] + "..."
    message = f"{name} must be {parsed.expected}, got {shown}."
    return ArgumentTypeError(message) if isinstance(cause, TypeError) else ArgumentError(message)
