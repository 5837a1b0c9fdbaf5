"""What a drawing is made of: boxes in an order in which each follows its inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum

from autodiff.core.dtypes import Shape
from autodiff.engine.array import LEGACY, NUMPY, Dialect

_DIALECT_NAMES = {NUMPY: "NumPy", LEGACY: "legacy"}


class Role(Enum):
    """What a box stands for."""

    INPUT = "input"
    WEIGHT = "weight"
    OPERATOR = "operator"
    GROUP = "group"


@dataclass(eq=False)
class Scope:
    """One call of a block, which a drawing may fold into one box."""

    title: str
    name: str


@dataclass(eq=False)
class Box:
    """A variable, an operator call, or a group of calls."""

    role: Role
    title: str
    name: str = ""
    inputs: list[Box] = field(default_factory=list)
    shapes: Sequence[Shape | None] = ()  # of its results; a size of -1 is unknown
    dialects: frozenset[Dialect] = frozenset()
    scopes: tuple[Scope, ...] = ()  # outermost first
    details: Sequence[str] = ()  # attributes and the user's line, or a group's operators
    weights: dict[Box, int] = field(default_factory=dict)  # the sizes of the hidden weights that it reads
    calls: int = 1

    @property
    def dialect_text(self) -> str:
        """The dialects of its operators, in words."""
        return " + ".join(name for dialect, name in _DIALECT_NAMES.items() if dialect in self.dialects)

    @property
    def shape_text(self) -> str:
        """The shapes that are known, or the first few of many."""
        texts = [str(shape).replace("-1", "?") for shape in self.shapes if shape is not None]
        return ", ".join(texts) if len(texts) <= 3 else f"{texts[0]} and {len(texts) - 1} more"

    @property
    def weight_count(self) -> int:
        """The number of elements in its hidden weights."""
        return sum(self.weights.values())
