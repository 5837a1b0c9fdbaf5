"""How to declare a primitive that always runs in NumPy or SciPy, such as a sort or a factorisation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autodiff.core.errors import UnsupportedError
from autodiff.primitives.value import Kind, Primitive, Spec, Value


def host(
    name: str,
    evaluate: Callable[..., Any],
    infer: Callable[..., Spec | list[Spec]],
    vjp: Callable[..., Sequence[Value | None]] | None = None,
) -> Primitive:
    """Declare a host step. `evaluate` must be pure, and return exactly what `infer` says."""
    return Primitive(name, Kind.HOST, evaluate, infer, vjp)


def no_gradient(name: str) -> Callable[..., Sequence[Value | None]]:
    """The `vjp` of a primitive whose gradient is not zero, but is not offered."""

    def refuse(*arguments: Any, **params: Any) -> Sequence[Value | None]:
        raise UnsupportedError(f"{name} has no gradient. Call detach() on its input, or use another operator.")

    return refuse
