"""`DeviceCall`, a launch that has its code and its addresses; and loops of such calls, written out."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from autodiff.compiler.loop_ir import Walk
from autodiff.compiler.steps import Frame, HostCall, LoopEnd, LoopStart, Work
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


def written_out(steps: Sequence[Any], cursors: Cursors | None = None) -> Iterator[DeviceCall | HostCall]:
    """The steps, once for each iteration of the loops round them, so that one graph can hold them all."""
    remaining = iter(steps)
    for step in remaining:
        if isinstance(step, LoopStart):
            body = list(_loop_body(remaining))
            for iteration in range(step.length):
                yield from written_out(body, _advanced(cursors or {0: 0}, step, iteration))
        elif cursors is None:
            yield step
        elif isinstance(step, HostCall):
            yield step._replace(run=functools.partial(_run_at, step.run, cursors))
        else:
            words = [word + cursors[number] for word, number in zip(step.words, step.cursors, strict=True)]
            yield step._replace(words=words)


def _loop_body(remaining: Iterator[Any]) -> Iterator[Any]:
    """The steps up to the end of the loop that has just started."""
    depth = 1
    for step in remaining:
        depth += isinstance(step, LoopStart) - isinstance(step, LoopEnd)
        if not depth:
            return
        yield step


def _advanced(before: Cursors, loop: LoopStart, iteration: int) -> Cursors:
    cursors = dict(before)
    for number, outer, walk in loop.cursors:
        cursors[number] = cursors[outer] + Walk(*walk).distance(iteration)
    return cursors


def _run_at(run: Callable[[Frame], None], cursors: Cursors, frame: Frame) -> None:
    run((*frame, cursors))
