"""Descriptions of kernels. Sizes, strides and most numbers are run-time arguments, so few distinct kernels arise."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

from autodiff.core.dtypes import DType
from autodiff.primitives.reductions import Fold


class Step(enum.IntEnum):
    """How an operand moves along the vectorised axis."""

    NONE = enum.auto()
    UNIT = enum.auto()
    ANY = enum.auto()
    CROSSWISE = enum.auto()  # it is read, and is contiguous along the axis just outside: blocks are transposed


class Tail(enum.IntEnum):
    """How a loop runs what is left of the vectorised axis after the whole vectors."""

    NONE = enum.auto()
    LANES = enum.auto()  # one at a time
    MASKED = enum.auto()  # as one more vector; every operand is then contiguous or still


class Op(enum.IntEnum):
    """What a line of a loop's body does."""

    LITERAL = enum.auto()  # `detail` is the number
    NUMBER = enum.auto()  # `detail` is the argument that holds its bits
    POSITION = enum.auto()  # an operand's "address" is the value
    LOAD = enum.auto()
    APPLY = enum.auto()  # `detail` is a primitive and its parameters
    GIVEN = enum.auto()  # `detail` says which of the values that the kernel round the body has in registers


class Place(NamedTuple):
    """Where a line reads or writes: an operand, and the arguments that move it."""

    operand: int
    shift: int | None = None  # the argument that holds a byte offset
    moved_by: int | None = None  # the line that computes an index
    scale: int | None = None  # the argument that holds the index's stride; the next one holds its highest value


class Line(NamedTuple):
    """One value in a loop's body, made from earlier lines."""

    op: Op
    dtype: DType
    inputs: tuple[int, ...] = ()
    detail: Any = None


class Result(NamedTuple):
    """A line that is stored; with `fold`, once it is reduced."""

    line: int
    place: Place
    dtype: DType
    fold: Fold | None


class LoopForm(NamedTuple):
    """Nested loops: `kept` axes outside and `reduced` axes inside, the last of one group being vectorised.

    The fixed arguments are each operand's byte stride on each axis, in that order, then those the lines name.
    """

    width: int
    tail: Tail
    kept: int
    reduced: int
    across_reduced: bool  # whether the vectorised axis is a reduced one
    flush: bool  # whether denormals count as zero, where the CPU has such a mode
    steps: tuple[Step, ...]
    lines: tuple[Line, ...]
    results: tuple[Result, ...]
    held: tuple[int, ...] = ()  # operands that stay in registers while the axis outside the vectors runs inside them
