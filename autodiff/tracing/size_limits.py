"""The sizes at which a free trace stops holding, for a file that cannot be traced again."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import NamedTuple

from autodiff.core.bindings import evaluator
from autodiff.core.formulas import Guard, Scope

_RELATIONS = {"==": operator.eq, "!=": operator.ne, ">=": operator.ge}
_NEAR = 70  # sizes on either side of the example's that are all tried
_FAR = [2**power for power in range(32)]
_BEYOND_MEMORY = 2**48


class Limit(NamedTuple):
    """A guard, the position of a symbol that it limits, and all the symbols' values where it fails, if known."""

    guard: Guard
    symbol: int
    witness: list[int] | None


def limits(scope: Scope) -> Iterator[Limit]:
    """The guards that matter. An operator is right for equal sizes too if it found them to differ, so those do not."""
    for guard in list(scope.guards.values()):
        is_short_cut = guard.relation == "!=" and not guard.is_users
        if not is_short_cut and abs(guard.formula.value) < _BEYOND_MEMORY:
            yield _limit(scope, guard)


def _limit(scope: Scope, guard: Guard) -> Limit:
    evaluate = evaluator(scope, guard.formula, guarded=False)
    example = [symbol.value for symbol in scope.symbols]
    moves = 0
    for position, size in enumerate(example):
        near = sorted(range(max(size - _NEAR, 1), size + _NEAR), key=lambda other: abs(other - size))
        for other in [*near, *_FAR]:
            sizes = [*example[:position], other, *example[position + 1 :]]
            found = evaluate(*sizes)
            if found is None or not _RELATIONS[guard.relation](found, 0):
                return Limit(guard, position, sizes)
            if found != guard.formula.value:
                moves = position
    return Limit(guard, moves, None)
