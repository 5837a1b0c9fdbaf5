"""The instructions of a Plan, in the user's terms."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from autodiff.compiler.plan import Plan
from autodiff.compiler.steps import HostCall, Work, with_runs
from autodiff.tracing.call_paths import calls_of
from autodiff.tracing.graph import Node

COPIES = "(copies and fills)"  # for work that belongs to no operator


class Instruction(NamedTuple):
    """A kernel or a host step, which a loop may run several times."""

    phase: str
    work: Work
    runs: int
    on_host: bool


def instructions(plan: Plan) -> Iterator[Instruction]:
    """What a Plan runs, in order. Checks, which do nothing unless they fail, are left out."""
    once = [("once", packing.table) for packing in plan.packings]
    for phase, table in [*once, ("forward", plan.forward_table), ("backward", plan.backward_table)]:
        found: dict[object, Instruction] = {}
        for step, runs in with_runs(table.steps):
            if step.note and not is_check(step):
                on_host = isinstance(step, HostCall)  # which gets a new note in each step of a loop
                key = (step.note.summary, *step.note.origins) if on_host else id(step.note)
                found[key] = Instruction(phase, step.note, runs + (found[key].runs if key in found else 0), on_host)
        yield from found.values()


def is_check(step: Any) -> bool:
    """Whether a step returns to Python only to raise an error."""
    return getattr(step, "unless", None) is not None


def nodes_of(work: Work) -> list[Node]:
    """The traced calls that an instruction does work for, in the order in which they were made."""
    return sorted({x for x in work.origins if isinstance(x, Node)}, key=lambda node: node.serial)


def operators_text(nodes: Iterable[Node]) -> str:
    """The operators of some calls, each once."""
    counts = collections.Counter(str(node.title) for node in nodes)
    return ", ".join(title if count == 1 else f"{title} \u00d7{count}" for title, count in counts.items())


def blocks_text(nodes: Iterable[Node]) -> str:
    """The structural names of the blocks that made some calls; of many, the first and the last."""
    paths = {id(node.path): node.path for node in nodes}.values()
    names = list(filter(None, dict.fromkeys(".".join(x.name.key for x in calls_of(path)[1:]) for path in paths)))
    return ", ".join(names) if len(names) <= 2 else f"{names[0]} \u2026 {names[-1]}"
