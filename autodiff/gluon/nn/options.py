"""Checks of the arguments that layers are made with, so that a mistake is reported at the line that makes it."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from autodiff.core.errors import ArgumentError, ArgumentTypeError


def count(layer: object, name: str, value: Any, least: int = 1) -> int:
    """`value` as an integer of at least `least`."""
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{type(layer).__name__}: {name} must be an integer, got {value!r}.") from None
    if number < least:
        raise ArgumentError(f"{type(layer).__name__}: {name} must be at least {least}, got {number}.")
    return number


def per_axis(layer: object, name: str, value: Any, axes: int, least: int = 1) -> tuple[int, ...]:
    """One integer for each of `axes` axes, from that many or from one for all."""
    sizes = tuple(value) if isinstance(value, Iterable) else (value,) * axes
    if len(sizes) != axes:
        raise ArgumentError(f"{type(layer).__name__}: {name} must be one integer or {axes}, got {value!r}.")
    return tuple(count(layer, name, size, least) for size in sizes)


def share(layer: object, name: str, value: float) -> float:
    """`value`, which must lie between 0 and 1."""
    if not 0 <= value <= 1:
        raise ArgumentError(f"{type(layer).__name__}: {name} must be between 0 and 1, got {value}.")
    return value


def choice(layer: object, name: str, value: str, choices: Sequence[str]) -> str:
    """`value`, which must be one of `choices`."""
    if value not in choices:
        raise ArgumentError(f"{type(layer).__name__}: {name} must be {' or '.join(map(repr, choices))}, got {value!r}.")
    return value


def image_layout(layer: object, layout: str | None, axes: int) -> str:
    """A layout with `axes` spatial axes; channels come before them by default."""
    spatial = "DHW"[-axes:]
    return choice(layer, "layout", layout or f"NC{spatial}", [f"NC{spatial}", f"N{spatial}C"])
