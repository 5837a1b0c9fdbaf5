"""What a profile holds: totals for its tables, and a timeline for its trace."""

from __future__ import annotations

import threading
from array import array
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from autodiff.tracing.call_paths import OwnerName

MOST_EVENTS = 1_000_000  # on the timeline; the totals go on counting
OPERATOR, KERNEL, BLOCK, COMPILE = "operator", "kernel", "block", "compile"
FORWARD, BACKWARD, UPDATE = "forward", "backward", "update"
MEMORY = ("Memory", "resident bytes")  # the domain and name of that counter

Blocks = tuple[OwnerName, ...]  # a block, after those that it was called in


class Key(NamedTuple):
    """What a time is counted under. The user's own spans have their domain for a category, and no phase."""

    category: str
    name: str
    phase: str = ""
    blocks: Blocks = ()  # only in the category of blocks


@dataclass
class Timing:
    """The seconds that each call took. Kernels also count their arithmetic and the bytes that they move."""

    seconds: array[float] = field(default_factory=lambda: array("d"))
    flops: int = 0
    bytes: int = 0

    @property
    def total(self) -> float:
        """The seconds of all calls together."""
        return sum(self.seconds)


class Moment(NamedTuple):
    """An entry of the timeline, in seconds of `time.perf_counter`. `kind` is a phase of Chrome's trace format."""

    kind: str
    category: str
    name: str
    start: float
    seconds: float
    thread: int
    details: dict[str, Any]


class Measurements:
    """Times and counters' values. Any thread may add to them."""

    def __init__(self) -> None:
        self.timings: dict[Key, Timing] = {}
        self.counters: dict[tuple[str, str], list[float]] = {}
        self.timeline: list[Moment] = []
        self.left_out = 0  # of the timeline

    def timing(self, key: Key) -> Timing:
        """The times under `key`; rows of blocks keep the order in which they were first asked for."""
        return self.timings.get(key) or self.timings.setdefault(key, Timing())

    def place(self, kind: str, category: str, name: str, start: float, seconds: float = 0, **details: Any) -> None:
        """Put something on the timeline."""
        if len(self.timeline) < MOST_EVENTS:
            self.timeline.append(Moment(kind, category, name, start, seconds, threading.get_native_id(), details))
        else:
            self.left_out += 1

    def count(self, category: str, name: str, value: float, now: float) -> None:
        """Note a counter's new value."""
        self.counters.setdefault((category, name), []).append(value)
        self.place("C", category, name, now, value=value)
