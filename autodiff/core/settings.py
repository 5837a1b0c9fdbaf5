"""Checked arguments, and attributes that are checked whenever they are set: at first, later, or from a saved file."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from numbers import Real
from typing import Any

from autodiff.core.errors import ArgumentError, ArgumentTypeError


def checked(
    owner: object,
    name: str,
    given: Any,
    expected: str,
    accepts: Callable[[Any], bool] = lambda value: True,
    convert: Callable[[Any], Any] = lambda given: given,
) -> Any:
    """`convert(given)` if that is accepted; else an error which says that `owner`'s `name` must be `expected`."""
    error: type[Exception] = ArgumentError
    try:
        value = convert(given)
        if accepts(value):
            return value
    except (TypeError, OverflowError):
        error = ArgumentTypeError
    raise error(f"{type(owner).__name__}: {name} must be {expected}, got {given!r}.")


class Setting:
    """A class attribute that guards the instances' attribute of its name. With no `__get__`, reading costs nothing."""

    def __init__(self, expected: str, accepts: Callable[[Any], bool], convert: Callable[[Any], Any]) -> None:
        self._expected, self._accepts, self._convert = expected, accepts, convert

    def __set_name__(self, kind: type, name: str) -> None:
        self._name = name

    def __set__(self, owner: Any, value: Any) -> None:
        owner.__dict__[self._name] = self.checked(owner, value)

    def checked(self, owner: Any, given: Any) -> Any:
        """What `owner` should hold for `given`."""
        return checked(owner, self._name, given, self._expected, self._accepts, self._convert)


def plain_number(value: Any) -> Any:
    """The number in an array of one element; anything else as it is."""
    return value.item() if getattr(value, "size", None) == 1 and not isinstance(value, Real) else value


def number(least: float = -math.inf, most: float = math.inf, *, below: float = math.inf) -> Any:
    """A finite number within the bounds."""
    bounds = [f"at least {least}"] * (least > -math.inf) + [f"at most {most}"] * (most < math.inf)
    expected = " and ".join(bounds + [f"below {below}"] * (below < math.inf)) or "a finite number"
    return Setting(expected, lambda x: math.isfinite(x) and least <= x <= most and x < below, plain_number)


def limit() -> Any:
    """A number, which may be infinite, or None."""
    return Setting("a number or None", lambda x: x is None or not math.isnan(x), plain_number)


def duration() -> Any:
    """A number of steps, at least 1, or infinity for one that never ends."""
    return Setting("at least 1", lambda x: not math.isnan(x) and x >= 1, plain_number)


def count() -> Any:
    """A whole number that is not negative, held as an `int`."""
    return Setting("a whole number, at least 0", lambda x: 0 <= x < 2**63 and isinstance(x, int), _whole)


def _whole(value: Any) -> Any:
    with contextlib.suppress(ValueError, OverflowError):
        if int(value) == value:
            return int(value)
    return value


def one_of(*choices: str) -> Any:
    """One of some words."""
    return Setting(f"one of {', '.join(map(repr, choices))}", choices.__contains__, str)
