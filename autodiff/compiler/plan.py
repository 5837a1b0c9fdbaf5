"""`Plan`: a compiled program, and how one call of it gets its memory."""

from __future__ import annotations

import collections
from collections.abc import MutableSequence, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from typing import Any, NamedTuple, Protocol

from autodiff.compiler.packings import Packing
from autodiff.compiler.steps import Frame, Runnable
from autodiff.core.dtypes import Data, DType, Shape
from autodiff.core.lazy import cached_property
from autodiff.primitives import Spec

# A frame is: scratch memory; what outlasts a table, such as saved activations; inputs; outputs; and then the arenas of
# its packings, or in a backward pass cotangents and gradients.
SCRATCH, KEPT, FIRST_ARRAY = range(3)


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


class InPlace(NamedTuple):
    """The inputs that a program's last outputs overwrite, in their order."""

    updated: tuple[int, ...]
    early: frozenset[int]  # those that may be written before all checks have passed
    flushes: bool  # whether denormals may count as zero in the others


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
    """Tables for the forward pass and for the backward pass, and the work that depends on steady inputs alone.

    Callers must give C-contiguous arrays of exactly the shapes and dtypes it was compiled for. A Plan that holds
    formulas does not run: a `FreePlan` refills it.
    """

    forward_table: Runnable
    backward_table: Runnable
    allocator: Allocator
    packings: Sequence[Packing] = ()
    scratch_size: int = 0
    saved_size: int = 0
    reads: list[int] = field(default_factory=list)  # the inputs and outputs that the backward pass needs
    constants: list[Data] = field(default_factory=list)
    outputs: list[Spec] = field(default_factory=list)
    gradients: dict[int, Spec] = field(default_factory=dict)  # by the position of their input
    unread_outputs: list[int] = field(default_factory=list)  # counted after the inputs, as in `reads`

    def __post_init__(self) -> None:
        self.empty = self.allocator.empty

    @cached_property
    def scratch(self) -> ArenaSource:
        """What lends the memory for one table's run."""
        return self.allocator.arena_pool(self.scratch_size, scratch=True)

    @cached_property
    def saved(self) -> ArenaSource:
        """What lends the memory for one call's activations."""
        return self.allocator.arena_pool(self.saved_size, scratch=False)

    @property
    def arena_size(self) -> int:
        """The bytes that one call works in."""
        return self.scratch_size + self.saved_size

    def run(self, values: Sequence[Data]) -> list[Data]:
        """The outputs, in new arrays."""
        outputs = [*starmap(self.empty, self.outputs)]
        frame = [None, None, *values, *outputs]
        for packing in self.packings:
            frame.append(packing.arena(values))
        pool = self.scratch
        frame[SCRATCH] = scratch = pool.borrow()
        self.forward_table.run(tuple(frame))
        pool.idle.append(scratch)
        return outputs

    def begin(self, values: Sequence[Data], outputs: list[Data]) -> Frame:
        """For a Plan that works in place: fill the empty list with its results, and give what `commit` needs."""
        outputs += starmap(self.empty, self.outputs)
        packed = [packing.arena(values) for packing in self.packings]
        frame = (self.scratch.borrow(), self.saved.borrow(), *values, *outputs, *packed)
        self.forward_table.run(frame)
        return frame

    def commit(self, frame: Frame) -> None:
        """Overwrite the inputs. Its second table has no check and no pause."""
        self.backward_table.run(frame)
        self.scratch.idle.append(frame[SCRATCH])
        self.saved.idle.append(frame[KEPT])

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
