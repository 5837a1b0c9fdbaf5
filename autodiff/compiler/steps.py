"""What the tables of every back end share: frames of arrays, returns to Python, and notes for a profile."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

Frame: TypeAlias = tuple[Any, ...]  # the arrays that operands refer to by slot
NO_SLOT = -1  # the offset is the whole address


class Runnable(Protocol):
    """Assembled steps."""

    @property
    def steps(self) -> Sequence[Any]:
        """The kernels and the returns to Python."""

    def run(self, frame: Frame) -> None:
        """Run every step on the arrays in `frame`."""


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
    cursor: int = 0  # in a loop that is not written out: which of the run's cursors moves it


class HostCall(NamedTuple):
    """A return to Python; with `unless`, only if that byte is zero."""

    run: Callable[[Frame], None]
    unless: Operand | None = None
    note: Any = None  # its `Work`, if a profile shows it


class Cursor(NamedTuple):
    """A distance in bytes that each iteration of a loop sets: that of an `outer` cursor, plus its own walk's."""

    number: int
    outer: int
    walk: Sequence[int]  # the fields of a `Walk`


class LoopStart(NamedTuple):
    """The steps up to the matching `LoopEnd` run `length` times, at least once, as the cursor `counter` counts."""

    length: int
    counter: int
    cursors: Sequence[Cursor]
    note: None = None


class LoopEnd(NamedTuple):
    """The end of the innermost loop."""

    note: None = None


def with_runs(steps: Iterable[Any]) -> Iterator[tuple[Any, int]]:
    """Each step, and how many times the loops round it run it."""
    runs = [1]
    for step in steps:
        yield step, runs[-1]
        if isinstance(step, LoopStart):
            runs.append(runs[-1] * step.length)
        elif isinstance(step, LoopEnd):
            runs.pop()
