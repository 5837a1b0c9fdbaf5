"""Checked reading of a checkpoint's settings."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from autodiff.core.errors import FormatError, UnsupportedError

_LARGEST = 2**24  # past any real size, so that a damaged one is refused before anything is made of it


class Config:
    """The settings in `values`. One that is absent or null takes its default, and is an error if it has none."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = {name: value for name, value in values.items() if value is not None}

    def _checked(self, name: str, default: Any, expected: str, accepts: Callable[[Any], bool]) -> Any:
        value = self.values.get(name, default)
        if not accepts(value):
            found = "it is missing" if value is None else f"got {value!r}"
            raise FormatError(f"the setting {name} must be {expected}; {found}.")
        return value

    def count(self, name: str, default: int | None = None, least: int = 1, most: int = _LARGEST) -> int:
        """A whole number."""
        expected = f"a whole number from {least} to {most}"
        return self._checked(name, default, expected, lambda x: type(x) is int and least <= x <= most)

    def layers(self, name: str) -> int:
        """A number of layers."""
        return self.count(name, most=1000)

    def number(self, name: str, default: float | None = None, positive: bool = False) -> float:
        """A finite number that is not negative."""

        def accepts(x: Any) -> bool:
            return type(x) in (int, float) and 0 <= x < math.inf and (x > 0 or not positive)

        return self._checked(name, default, "a number above 0" if positive else "a number, at least 0", accepts)

    def flag(self, name: str, default: bool) -> bool:
        """True or false."""
        return self._checked(name, default, "true or false", lambda x: type(x) is bool)

    def items(self, name: str, kind: type) -> list[Any]:
        """A list of this `kind` of item, which may also be given alone or not at all."""
        value = self.values.get(name, [])
        items = value if isinstance(value, list) else [value]
        self._checked(name, [], f"{kind.__name__} values", lambda _: all(type(x) is kind for x in items))
        return items

    def section(self, name: str) -> Config:
        """The settings that are nested under `name`."""
        return Config(self._checked(name, {}, "an object", lambda x: isinstance(x, dict)))

    def choice(self, name: str, choices: Sequence[Any], default: Any = None) -> Any:
        """One of the values that we can compute with."""
        value = self.values.get(name, default)
        if value not in choices:
            known = ", ".join(map(repr, choices))
            raise UnsupportedError(
                f"the setting {name}={value!r} is not supported. Use a model that has one of {known}."
            )
        return value

    def refuse(self, *names: str) -> None:
        """Raise if any of these features is switched on."""
        for name in names:
            if self.values.get(name):
                raise UnsupportedError(f"the setting {name} is not supported. Use a model without it.")
