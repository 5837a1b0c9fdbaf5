"""Formulas at other values of their symbols: quickly for a known few, or for whatever some object holds."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from autodiff.core.formulas import Formula, Scope, formulas_in, is_free

T = TypeVar("T")
Evaluator = Callable[..., Any]


def evaluator(scope: Scope, wanted: object, guarded: bool = True) -> Evaluator:
    """A function from the symbols' values to those of `wanted`, in nested tuples and lists; None if a guard fails.

    If `guarded`, it knows the guards that the scope has by now. Its text holds only numbers and numbered names.
    """
    constants: dict[str, object] = {}
    written = {symbol.serial for symbol in scope.symbols}
    lines: list[str] = []

    def spelled(item: Any) -> str:
        if type(item) is Formula:
            return f"x{item.serial}"
        if type(item) is int:
            return f"({item})"
        if is_free(item):
            parts = "".join(f"{spelled(part)}, " for part in item)
            if hasattr(item, "_make"):
                return f"{spelled(type(item))}({parts})"
            return f"({parts})" if isinstance(item, tuple) else f"[{parts}]"
        constants[name := f"c{len(constants)}"] = item
        return name

    def write(roots: Iterable[Formula]) -> None:
        for formula in _needed(roots, written):
            if formula.function:
                text = f"{spelled(formula.function)}({', '.join(map(spelled, formula.operands))})"
            else:
                text = " + ".join("*".join([str(x), *[f"x{at}" for at in part]]) for part, x in formula.terms.items())
            lines.append(f"x{formula.serial} = {text}")

    for guard in list(scope.guards.values()) if guarded else ():
        write([guard.formula])
        lines.append(f"if not x{guard.formula.serial} {guard.relation} 0: return None")
    write(formulas_in(wanted))
    lines.append(f"return {spelled(wanted)}")
    body = "".join(f"  {line}\n" for line in lines)
    symbols = ", ".join(map(spelled, scope.symbols))
    exec(f"def evaluate({symbols}):\n try:\n{body} except (ArithmeticError, ValueError): return None", constants)
    return constants.pop("evaluate")  # type: ignore[return-value]


def _needed(roots: Iterable[Formula], known: set[int]) -> list[Formula]:
    """The formulas behind `roots` whose serials are not `known`, in order. They are known afterwards."""
    found = []
    pending = list(roots)
    while pending:
        formula = pending.pop()
        if formula.serial not in known:
            known.add(formula.serial)
            found.append(formula)
            pending += formula.parts()
    return sorted(found, key=lambda formula: formula.serial)


class Binding:
    """Values for the symbols of a scope, which pass its guards."""

    def __init__(self, scope: Scope, values: Sequence[float]) -> None:
        self.scope = scope
        self.values = values
        self._numbers: dict[int, Any] = {}
        self._copies: dict[int, tuple[object, Any]] = {}

    def __call__(self, item: T) -> T:
        """`item` without formulas. It looks into containers and partials, and asks whatever has a `_bound` method."""
        kind = type(item)
        if kind is Formula:
            return self._number(item)  # type: ignore[arg-type]
        if not (isinstance(item, tuple | list | dict | functools.partial) or hasattr(kind, "_bound")):
            return item
        if id(item) not in self._copies:
            self._copies[id(item)] = (item, self._copy(item))
        return self._copies[id(item)][1]

    def _copy(self, item: Any) -> Any:
        if isinstance(item, tuple | list):
            return getattr(item, "_make", type(item))(map(self, item))
        if isinstance(item, dict):
            return {key: self(value) for key, value in item.items()}
        if isinstance(item, functools.partial):
            return functools.partial(self(item.func), *self(item.args), **self(item.keywords))
        return item._bound(self)

    def _number(self, wanted: Formula) -> Any:
        numbers = self._numbers
        if not numbers:
            numbers.update(zip([symbol.serial for symbol in self.scope.symbols], self.values, strict=True))
        if wanted.serial in numbers:
            return numbers[wanted.serial]
        for formula in _needed([wanted], set(numbers)):
            if formula.function:
                numbers[formula.serial] = formula.function(*self(formula.operands))
            else:
                terms = formula.terms.items()
                numbers[formula.serial] = sum(x * math.prod(numbers[at] for at in part) for part, x in terms)
        return numbers[wanted.serial]
