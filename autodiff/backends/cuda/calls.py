"""`DeviceCall`, a launch that has its code and its addresses; and loops of such calls."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from autodiff.compiler.loop_ir import Walk
from autodiff.compiler.steps import LoopEnd, LoopStart, Work
from autodiff.core.dtypes import Data

if TYPE_CHECKING:
    from autodiff.backends.cuda.streams import Stream

Cursors = dict[int, int]  # a distance in bytes for each number


class DeviceCall(NamedTuple):
    """A launch. Each of its `words` is moved by the frame's array and by the cursor that have its place.

    `bind(sizes, words)` gives a function that sends it to a stream, with whatever that NumPy array holds by then.
    """

    bind: Callable[[Any, Data], Callable[[Stream], None]]
    sizes: Any  # a kernel's grid, or a product's form
    words: list[int]
    slots: list[int]
    cursors: list[int]
    note: Work


class DeviceLoop(NamedTuple):
    """Steps that run once for each iteration."""

    start: LoopStart
    body: list[Any]

    def iterations(self, outer: Cursors) -> Iterator[Cursors]:
        """The cursors of each, within those of the loops round it."""
        for iteration in range(self.start.length):
            cursors = {0: 0, **outer}
            for number, base, walk in self.start.cursors:
                cursors[number] = cursors[base] + Walk(*walk).distance(iteration)
            yield cursors


def nested(steps: Iterable[Any]) -> list[Any]:
    """The steps, with a `DeviceLoop` for each start and end."""
    bodies: list[list[Any]] = [[]]
    for step in steps:
        if isinstance(step, LoopStart):
            bodies[-1].append(loop := DeviceLoop(step, []))
            bodies.append(loop.body)
        elif isinstance(step, LoopEnd):
            bodies.pop()
        else:
            bodies[-1].append(step)
    return bodies[0]


def calls_in(steps: Iterable[Any]) -> Iterator[Any]:
    """Each call of nested steps, once."""
    for step in steps:
        yield from calls_in(step.body) if isinstance(step, DeviceLoop) else [step]


def launch_count(steps: Iterable[Any]) -> int:
    """How many calls one run of nested steps makes."""
    return sum(x.start.length * launch_count(x.body) if isinstance(x, DeviceLoop) else 1 for x in steps)
