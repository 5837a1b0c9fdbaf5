"""`nd._internal`: the legacy operators whose serialised names start with an underscore, such as `_plus_scalar`."""

from __future__ import annotations

from autodiff.engine.array import LEGACY
from autodiff.engine.operator import OPERATORS, Operator


def __dir__() -> list[str]:
    return [name for name, operator in OPERATORS.items() if name.startswith("_") and operator.dialect is LEGACY]


def __getattr__(name: str) -> Operator:
    if name not in __dir__():
        raise AttributeError(f"nd._internal has no operator {name!r}")
    return OPERATORS[name]
