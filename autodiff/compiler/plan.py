"""`Plan`: a compiled program, and how one call of it gets its memory."""

from __future__ import annotations

import collections
from collections.abc import MutableSequence, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from operator import attrgetter
from typing import Any, Protocol

from autodiff.compiler.steps import Frame
from autodiff.core import storage
from autodiff.core.dtypes import Data, DType, Shape
from autodiff.primitives import Spec

# A frame is: scratch memory; what outlasts a table, which is steady work or saved activations; inputs; outputs; and in
# a backward pass cotangents and gradients.
SCRATCH, KEPT, FIRST_ARRAY = range(3)

_WRITTEN_AT = attrgetter("written_at")


class Runnable(Protocol):
    """Assembled steps."""

    steps: Sequence[Any]

    def run(self, frame: Frame) -> None:
        """Run every step on the arrays in `frame`."""


class ArenaSource(Protocol):
    """Lends arenas of one size. Append a borrowed one to `idle` when done."""

    @property
    def idle(self) -> MutableSequence[Any]:
        """Those that may be lent again."""

    def borrow(self) -> Any:
        """One that nobody else is using."""


class Allocator(Protocol):
    """Where a Plan gets its device's memory."""

    def empty(self, shape: Shape, dtype: DType, /) -> Any:
        """A new array."""

    def arena(self, size: int) -> Any:
        """New aligned bytes."""

    def arena_pool(self, size: int, scratch: bool) -> ArenaSource:
        """What lends arenas of `size` bytes."""


class FreshArenas:
    """Lends a new arena each time, for a device whose allocator is a pool already."""

    def __init__(self, allocator: Allocator, size: int) -> None:
        self._allocator = allocator
        self._size = size
        self.idle: collections.deque[Any] = collections.deque(maxlen=0)

    def borrow(self) -> Any:
        """An arena, or None for no bytes."""
        return self._allocator.arena(self._size) if self._size else None


class Lease:
    """The arena of one forward call, with the activations that its backward pass reads."""

    __slots__ = ("arena", "plan")

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.arena = plan.saved.borrow()

    def __del__(self) -> None:
        if hasattr(self, "arena"):
            self.plan.saved.idle.append(self.arena)


@dataclass(eq=False)
class Plan:
    """Tables for the forward pass, for the backward pass, and for the work that depends on steady inputs alone.

    Callers must give C-contiguous arrays of exactly the shapes and dtypes it was compiled for.
    """

    forward_table: Runnable
    backward_table: Runnable
    allocator: Allocator
    steady_table: Runnable | None = None
    scratch_size: int = 0
    saved_size: int = 0
    steady_size: int = 0
    steady: list[int] = field(default_factory=list)  # the inputs that the steady table reads
    reads: list[int] = field(default_factory=list)  # the inputs and outputs that the backward pass needs
    constants: list[Data] = field(default_factory=list)
    outputs: list[Spec] = field(default_factory=list)
    gradients: dict[int, Spec] = field(default_factory=dict)  # by the position of their input
    unread_outputs: list[int] = field(default_factory=list)  # counted after the inputs, as in `reads`
    _steady_state: tuple[Any, ...] = field(default=((), None, None), init=False)

    def __post_init__(self) -> None:
        self.empty = self.allocator.empty
        self.scratch = self.allocator.arena_pool(self.scratch_size, scratch=True)
        self.saved = self.allocator.arena_pool(self.saved_size, scratch=False)

    @property
    def arena_size(self) -> int:
        """The bytes that one call works in."""
        return self.scratch_size + self.saved_size

    def _steady_arena(self, values: Sequence[Data], table: Runnable) -> Data:
        """Packed weights and the like, made again whenever a steady input was written. Calls may share it."""
        storages, clock, arena = self._steady_state
        if clock == sum(map(_WRITTEN_AT, storages)) and not (storage.exposed and self._any_exposed(values)):
            return arena
        storages = [storage.storage_of(values[position]) for position in self.steady]
        clock = sum(map(_WRITTEN_AT, storages))
        arena = self.allocator.arena(self.steady_size)
        table.run((None, arena, *values))
        self._steady_state = (storages, clock, arena)
        return arena

    def _any_exposed(self, values: Sequence[Data]) -> bool:
        return any(storage.is_exposed(values[position]) for position in self.steady)

    def run(self, values: Sequence[Data]) -> list[Data]:
        """The outputs, in new arrays."""
        outputs = [*starmap(self.empty, self.outputs)]
        steady = self.steady_table and self._steady_arena(values, self.steady_table)
        scratch = self.scratch.borrow()
        self.forward_table.run((scratch, steady, *values, *outputs))
        self.scratch.idle.append(scratch)
        return outputs

    def forward(self, values: Sequence[Data]) -> tuple[list[Data], Lease]:
        """The outputs, and what `backward` needs besides the inputs and outputs in `reads`."""
        outputs = [*starmap(self.empty, self.outputs)]
        lease = Lease(self)
        scratch = self.scratch.borrow()
        self.forward_table.run((scratch, lease.arena, *values, *outputs))
        self.scratch.idle.append(scratch)
        return outputs, lease

    def backward(self, saved: Sequence[Any], lease: Lease, seeds: Sequence[Data], grads: Sequence[Data]) -> None:
        """Write the gradients to `grads`. It can be repeated."""
        scratch = self.scratch.borrow()
        self.backward_table.run((scratch, lease.arena, *saved, *seeds, *grads))
        self.scratch.idle.append(scratch)
