"""The operators by the precision that they declare. Each call gives a new list."""

from __future__ import annotations

from autodiff.engine.operator import OPERATORS
from autodiff.symbol.nodes import family

_TRAITS = {family(operator): (operator.legacy_twin or operator).traits for operator in OPERATORS.values()}
DECLARED = frozenset(_TRAITS)  # any other operator is made later, and speaks for itself


def having(precision: str | None) -> list[str]:
    """The operators that always have this precision."""
    return sorted(name for name, traits in _TRAITS.items() if traits.precision == precision)


def conditions() -> list[tuple[str, str, list[str]]]:
    """The operators that need float32 for some values of a setting, each with that setting and those values."""
    return [
        (name, setting, list(values))
        for name, traits in sorted(_TRAITS.items())
        if isinstance(traits.precision, dict)
        for setting, values in traits.precision.items()
    ]


def losses() -> list[str]:
    """The operators that always make a gradient of their own."""
    return sorted(name for name, traits in _TRAITS.items() if traits.is_loss is True)
