"""What the tables of every back end share: frames of arrays, returns to Python, and notes for a profile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

Frame: TypeAlias = tuple[Any, ...]  # the arrays that operands refer to by slot
NO_SLOT = -1  # the offset is the whole address


class Work(NamedTuple):
    """What a profile says of a kernel."""

    summary: str
    flops: int
    bytes: int
    origins: list[Any]


class Operand(NamedTuple):
    """Where a kernel's argument lies, and how far it moves from tile to tile on each axis, in bytes."""

    slot: int
    offset: int
    steps: Sequence[int] = ()


class HostCall(NamedTuple):
    """A return to Python; with `unless`, only if that byte is zero."""

    run: Callable[[Frame], None]
    unless: Operand | None = None
    note: Any = None  # its `Work`, if a profile shows it
