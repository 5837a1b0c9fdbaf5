"""Free axes as users declare them, for `hybridize` and for exports: `{"data": {1: "time"}}`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from autodiff.core.dtypes import Shape
from autodiff.core.errors import ArgumentError, ArgumentTypeError

Declared: TypeAlias = Mapping[str, Mapping[int, str]]  # by the name of an input
FreeAxes: TypeAlias = Sequence[Mapping[int, str]]  # for each input, the names of its free axes


def numbered(stem: str, count: int) -> list[str]:
    """`data` for one, and `data0`, `data1` and so on for several."""
    return [stem] if count == 1 else [f"{stem}{number}" for number in range(count)]


def is_name(name: object) -> bool:
    """Whether it will do as the name of an input or an axis."""
    return isinstance(name, str) and bool(name)


def checked(given: Any, caller: str) -> Declared:
    """A copy of a declaration, if it has the right form."""
    given = given or {}
    parts = given.values() if isinstance(given, Mapping) else [None]
    if not all(isinstance(named, Mapping) and all(map(is_name, named.values())) for named in parts):
        raise ArgumentTypeError(f"{caller}: free_axes is {given!r}. Write it as {{'data': {{1: 'time'}}}}.")
    return {name: dict(named) for name, named in given.items()}


def by_input(declared: Declared, names: Sequence[str], shapes: Sequence[Shape], caller: str) -> list[dict[int, str]]:
    """The free axes of inputs that have these names and shapes."""
    known = dict(zip(names, shapes, strict=True))
    for name, named in declared.items():
        if name not in known or not all(axis in range(len(known[name])) for axis in named):
            raise ArgumentError(f"{caller}: free_axes has {name!r}: {named}, which fits none of the inputs {known}.")
    return [dict(declared.get(name, {})) for name in names]


def sizes_by_name(axes: FreeAxes, shapes: Sequence[Shape], caller: str) -> dict[str, int]:
    """The size of each named axis."""
    sizes: dict[str, int] = {}
    for shape, named in zip(shapes, axes, strict=True):
        for axis, name in named.items():
            if sizes.setdefault(name, shape[axis]) != shape[axis]:
                raise ArgumentError(
                    f"{caller}: the axes named {name!r} have sizes {sizes[name]} and {shape[axis]}. "
                    "Give them names of their own."
                )
    return sizes
