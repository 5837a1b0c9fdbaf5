"""Descriptions of a GPU's kernels and library calls, and their launches before memory has addresses."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from autodiff.compiler.codegen.descriptions import LoopForm
from autodiff.compiler.loop_ir import Buffer
from autodiff.compiler.steps import Work

BLOCK = 256  # threads
WARP = 32
ALIGNMENT = 16  # bytes; kernels count on it in every array of a frame


class KernelForm(NamedTuple):
    """A loop whose places in the kept axes each have a `group` of threads in a block, which share the other axes.

    Its parameter is an array of int64 words. A job's are each operand's address, each axis's extent in steps
    (innermost first), the words that `Geometry` names, and then the loop's fixed arguments. A kernel that runs
    several `jobs` starts with the block at which each ends.
    """

    loop: LoopForm
    group: int
    narrow: bool  # whether every count and every byte offset fits an int32
    job_words: int
    jobs: int = 1

    @property
    def words(self) -> int:
        """The length of its parameter."""
        return self.job_words if self.jobs == 1 else self.jobs * (1 + self.job_words)


class Geometry(NamedTuple):
    """Where a job's threads are. A multiplier and a shift to divide by each axis's extent come after these words."""

    places: int  # in the kept axes
    terms: int  # in the others, for each place
    sharers: int  # threads that share those terms: the group, times the blocks along the grid's second axis


class Pointer(NamedTuple):
    """A word that is the address of an element."""

    buffer: Buffer
    offset: int


@dataclass(eq=False)
class DeviceLaunch:
    """A kernel on a `grid` of blocks; or a library's call, whose words are the addresses of its arrays."""

    form: Any
    grid: tuple[int, int]
    words: list[Pointer | int]
    written: list[Buffer]
    work: Work

    def reads(self) -> list[Buffer]:
        """The buffers it uses, those it writes included."""
        return [word.buffer for word in self.words if isinstance(word, Pointer)]

    def writes(self) -> list[Buffer]:
        """The buffers it writes."""
        return self.written
