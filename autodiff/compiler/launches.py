"""`Launch`: a kernel with its grid of tiles and its operands, before memory has addresses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from autodiff.compiler.statements import Buffer
from autodiff.kernels.forms import LoopForm, ProductForm

CYCLE = 1 / 3e9  # seconds; estimates only decide tile sizes, sharing and pauses


class Axis(NamedTuple):
    """One axis of a grid."""

    size: int
    tile: int

    @property
    def count(self) -> int:
        """The number of tiles."""
        return -(-self.size // self.tile)


class Stream(NamedTuple):
    """An operand: where its first tile starts, and how far it moves for the next tile on each axis, in elements."""

    buffer: Buffer
    offset: int
    steps: Sequence[int]


class Work(NamedTuple):
    """What a profile says of a kernel."""

    summary: str
    flops: int
    bytes: int
    origins: list[Any]


@dataclass(eq=False)
class Launch:
    """One instruction. Its grid lists the innermost axis first."""

    form: LoopForm | ProductForm
    grid: list[Axis]
    streams: list[Stream]
    arguments: list[int]
    written: list[Buffer]
    seconds: float
    work: Work

    def reads(self) -> list[Buffer]:
        """The buffers it uses, those it writes included."""
        return [stream.buffer for stream in self.streams]

    def writes(self) -> list[Buffer]:
        """The buffers it writes."""
        return self.written


def even_tile(size: int, most: int, unit: int = 1) -> int:
    """The multiple of `unit` that cuts `size` into nearly equal tiles of about `most` or fewer."""
    count = -(-size // max(most, unit))
    return min(-(-size // (count * unit)) * unit, size)
