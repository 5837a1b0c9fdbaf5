"""Checks of the arguments that layers are made with, so that a mistake is reported at the line that makes it."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from autodiff.core.settings import checked


def count(layer: object, name: str, value: Any, least: int = 1) -> int:
    """`value` as an integer of at least `least`."""
    number = checked(layer, name, value, "an integer", convert=operator.index)
    return checked(layer, name, number, f"at least {least}", lambda x: x >= least)


def per_axis(layer: object, name: str, value: Any, axes: int, least: int = 1) -> tuple[int, ...]:
    """One integer for each of `axes` axes, from that many or from one for all."""
    sizes = tuple(value) if isinstance(value, Iterable) else (value,) * axes
    checked(layer, name, value, f"one integer or {axes}", lambda _: len(sizes) == axes)
    return tuple(count(layer, name, size, least) for size in sizes)


def share(layer: object, name: str, value: float) -> float:
    """`value`, which must lie between 0 and 1."""
    return checked(layer, name, value, "between 0 and 1", lambda x: 0 <= x <= 1)


def choice(layer: object, name: str, value: str, choices: Sequence[str]) -> str:
    """`value`, which must be one of `choices`."""
    return checked(layer, name, value, " or ".join(map(repr, choices)), lambda x: x in choices)


def image_layout(layer: object, layout: str | None, axes: int) -> str:
    """A layout with `axes` spatial axes; channels come before them by default."""
    spatial = "DHW"[-axes:]
    return choice(layer, "layout", layout or f"NC{spatial}", [f"NC{spatial}", f"N{spatial}C"])
