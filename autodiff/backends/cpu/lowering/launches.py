"""`Launch`: a kernel with its grid of tiles and its operands, before memory has addresses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from autodiff.backends.cpu.kernels.descriptions import AttentionForm, ProductForm
from autodiff.compiler.codegen.descriptions import LoopForm
from autodiff.compiler.loop_ir import Buffer
from autodiff.compiler.loop_stages import Axis
from autodiff.compiler.steps import Work

Form = LoopForm | ProductForm | AttentionForm

CYCLE = 1 / 3e9  # seconds; estimates only decide tile sizes, sharing and pauses


class Stream(NamedTuple):
    """An operand: where its first tile starts, and how far it moves for the next tile on each axis, in elements."""

    buffer: Buffer
    offset: int
    steps: Sequence[int]


@dataclass(eq=False)
class Launch:
    """One instruction. Its grid lists the innermost axis first."""

    form: Form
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
