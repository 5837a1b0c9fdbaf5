"""The instructions of a Plan, in the user's terms."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from autodiff.compiler.plan import Plan
from autodiff.compiler.steps import HostCall, Work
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
    tables = {"once": plan.steady_table, "forward": plan.forward_table, "backward": plan.backward_table}
    for phase, table in tables.items():
        steps: list[Any] = [x for x in (table.steps if table else ()) if x.note and not is_check(x)]
        # A host step in a loop gets a new note each time.
        keys = [(x.note.summary, *x.note.origins) if isinstance(x, HostCall) else id(x.note) for x in steps]
        counts = collections.Counter(keys)
        for key, step in dict(zip(keys, steps, strict=True)).items():
            yield Instruction(phase, step.note, counts[key], isinstance(step, HostCall))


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
