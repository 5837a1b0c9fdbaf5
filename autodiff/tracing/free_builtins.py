"""What stands in for two of Python's built-ins while sizes are formulas, of which they would give wrong answers."""

from __future__ import annotations

from typing import Any

from autodiff.core.formulas import Formula
from autodiff.engine.array import Array


def free_len(item: Any) -> int:
    """`len`, which leaves the size of an array a formula."""
    return item.shape[0] if isinstance(item, Array) and item.shape else len(item)


class _FreeType(type):
    """Its one instance acts as `type`, but gives the class of a formula's value."""

    def __call__(cls, *arguments: Any) -> Any:
        if len(arguments) == 1 and type(arguments[0]) is Formula:
            return type(arguments[0].value)
        return type(*arguments)

    def __instancecheck__(cls, item: object) -> bool:
        return isinstance(item, type)

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, type)


FREE_BUILTINS: dict[str, object] = {"len": free_len, "type": _FreeType("type", (), {})}
