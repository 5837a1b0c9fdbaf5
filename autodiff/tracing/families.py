"""Signatures that differ only in sizes and numbers, and which of those have been seen to change."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from autodiff.core.sources import Source
from autodiff.engine.flattening import Description
from autodiff.tracing.tracer import Blame

Measures: TypeAlias = list[Any]  # the numbers among a call's arguments, then the sizes of its arrays
Measure: TypeAlias = int | str  # a position in those, or the place of a number in Python state


def may_be_free(number: object) -> bool:
    """Whether a formula can stand for it. 0.0 is equal to -0.0, and NaN to nothing, so neither can be looked up."""
    return type(number) is int or (type(number) is float and number != 0 and math.isfinite(number))


def split(signature: Sequence[Any]) -> tuple[Hashable, Measures]:
    """The rest of a signature, and its measures."""
    measures: Measures = []

    def blank(description: Any) -> Any:
        if description is None:
            return None
        kind, extra, *items = description
        if kind is not None:
            return kind, extra, *map(blank, items)
        if not may_be_free(extra):
            return description
        measures.append(extra)
        return type(extra)

    rest = list(signature)
    for position, item in enumerate(signature):
        if type(item) is tuple and item and item[0] is tuple:
            rest[position] = blank(item)
        elif type(item) is tuple:
            measures += item
            rest[position] = len(item)
    return tuple(rest), measures


def with_numbers(description: Description, numbers: Iterator[Any]) -> Description:
    """The description of some arguments, with others in place of the numbers that are measures."""
    if description is None:
        return None
    kind, extra, *items = description
    if kind is not None:
        return kind, extra, *[with_numbers(item, numbers) for item in items]
    return (None, next(numbers), *items) if may_be_free(extra) else description


@dataclass(eq=False)
class Family:
    """What is known of the calls whose signatures differ only in their measures."""

    previous: Measures | None = None  # those of the latest call that was traced
    changing: set[Measure] = field(default_factory=set)
    fixed: dict[Measure, Source | None] = field(default_factory=dict)  # those that a line needs as plain numbers
    obstacle: Blame | None = None  # why none can be free

    def note(self, measures: Measures, place: str | None) -> Measures:
        """A call is traced, perhaps because the number at `place` has changed. Gives the measures before."""
        before = self.previous or measures
        self.previous = measures
        self.changing |= {at for at, pair in enumerate(zip(before, measures, strict=True)) if pair[0] != pair[1]}
        if place:
            self.changing.add(place)
        return before

    @property
    def free(self) -> set[Measure]:
        """The measures to make formulas of."""
        return set() if self.obstacle else self.changing - self.fixed.keys()
