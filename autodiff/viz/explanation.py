"""`Explanation`: what `Block.explain` says of one call."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from autodiff.core.sources import Source
from autodiff.display.tables import MONOSPACE, Table, byte_size, escaped, html_block, html_image, printable
from autodiff.tracing.compiled_trace import CompiledTrace
from autodiff.tracing.retrace_reasons import PastTrace
from autodiff.viz.drawing import Drawing
from autodiff.viz.kernels import COPIES, blocks_text, instructions, nodes_of, operators_text
from autodiff.viz.tracing import trace_block

_MOST_ROWS = 30  # of a table in the text form


class Explanation:
    """What hybridize does with one call of a block. Print it, or leave it last in a notebook's cell.

    `compiled` says whether the call compiles. If it does, `graph` is its `Drawing`, `kernels` and `host_steps` are
    tables, and `arena_bytes` is its scratch memory. If not, `reason` says why and `source` has the file and line.
    `traces` is a table of why the block was traced each time, this call included.
    """

    def __init__(self, block: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        name, cache = type(block).__name__, vars(block).get("_trace_cache")
        (signature, call, obstacle, _), boxes, fresh = trace_block(block, args, kwargs, "explain")
        self.compiled = call is not None
        self.reason = f"its forward {obstacle.action}" if obstacle else None
        self.source = obstacle.source if obstacle else None
        self.graph = Drawing(boxes, "Traced graph", hide_weights=True) if call else None
        self.kernels = Table(["pass", "kernel", "runs", "operators fused into it", "blocks"], [], "Kernels")
        self.host_steps = Table(["pass", "step", "runs", "operator", "line"], [], "Host steps, which run in NumPy")
        self.arena_bytes = 0
        self._facts: list[str] = []
        if call:
            self._describe(call)
        self._headline = f"{name} compiles for this call." if call else f"{name} stays eager: {self.reason}."
        if not hasattr(block, "hybrid_forward"):
            self._headline = f"{name} is a plain Block, so it stays eager. If it were a HybridBlock: {self._headline}"
        elif cache is None:
            self._headline = f"{name} is not hybridized yet. After hybridize(): {self._headline}"
        if cache and cache.history.put_off:
            self._facts.append(f"Calls that have no trace run eagerly for now: {cache.history.put_off.action}.")
        traces = [*cache.history.traces] if cache else []
        if cache and fresh:
            fresh = dataclasses.replace(fresh, number=0, escape=obstacle)
        self.traces = _traces_table([*traces, fresh] if cache and fresh else traces, signature)

    def _describe(self, call: CompiledTrace) -> None:
        plan = call.current_plan()
        kernels, host_steps = [], []
        for phase, work, count, on_host in instructions(plan):
            nodes = nodes_of(work)
            if on_host:
                line = _line(nodes[0].source if nodes else None)
                host_steps.append([phase, work.summary.removeprefix("host step "), count, operators_text(nodes), line])
            else:
                kernels.append([phase, work.summary, count, operators_text(nodes) or COPIES, blocks_text(nodes)])
        once = any(row[0] == "once" for row in kernels)
        notes = ["Kernels marked once run again only after a parameter changes."] if once else []
        self.kernels = dataclasses.replace(self.kernels, rows=kernels, notes=notes)
        self.host_steps = dataclasses.replace(self.host_steps, rows=host_steps)
        self.arena_bytes = plan.arena_size
        phases = [row[0] for row in kernels]
        split = ", ".join(f"{phases.count(phase):,} {phase}" for phase in dict.fromkeys(phases))
        self._facts = [
            f"{_counted(len(call.graph.nodes), 'operator')} in {_counted(len(kernels), 'kernel')}"
            + (f" ({split})" if len(set(phases)) > 1 else "")
            + f" and {_counted(len(host_steps), 'host step') if host_steps else 'no host steps'}.",
            f"Arena: {byte_size(plan.arena_size)} of scratch memory for each call"
            + (f", and {byte_size(sum(x.size for x in plan.packings))} kept between calls." if once else "."),
        ]

    def _tables(self) -> list[Table]:
        return [table for table in (self.traces, self.host_steps, self.kernels) if table.rows]

    def __repr__(self) -> str:
        top = [self._headline, *self._facts, *([f"  {_line(self.source)}"] if self.source else [])]
        where = ". The attributes kernels, host_steps and traces have them all."
        parts = ["\n".join(map(printable, top)), *[str(table.abridged(_MOST_ROWS, where)) for table in self._tables()]]
        return "\n\n".join([*parts, str(self.graph)] if self.graph else parts)

    def _repr_html_(self) -> str:
        colour = "#4a9c66" if self.compiled else "#c4841d"
        top = [f'<div style="font-weight:600">{escaped(self._headline)}</div>']
        top += [f"<div>{escaped(fact)}</div>" for fact in self._facts]
        if self.source:
            top.append(f'<div style="font-family:{MONOSPACE};font-size:13px">{escaped(_line(self.source))}</div>')
        parts = [f'<div style="border-left:4px solid {colour};padding:2px 10px;line-height:1.6">{"".join(top)}</div>']
        if self.graph:
            parts.append(_section(self.graph.title, html_image(self.graph.svg, "The traced graph"), is_open=True))
        for table in self._tables():
            content = dataclasses.replace(table, title="")._repr_html_()
            parts.append(_section(f"{table.title} ({len(table.rows)})", content, len(table.rows) <= _MOST_ROWS))
        return html_block("".join(parts))


def _section(title: str, content: str, is_open: bool) -> str:
    summary = f'<summary style="display:list-item;cursor:pointer;font-weight:600">{escaped(title)}</summary>'
    return f'<details{" open" * is_open} style="margin-top:10px">{summary}{content}</details>'


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _place(source: Source | None) -> str:
    return source.brief() if source else ""


def _line(source: Source | None) -> str:
    """A place in the user's code, with the text that is there."""
    text = source.text() if source else ""
    return f"{_place(source)}: {text}" if text else _place(source)


def _traces_table(traces: Sequence[PastTrace], signature: object) -> Table:
    """A row for each trace. One numbered 0 is yet to be made."""
    current = next((trace for trace in reversed(traces) if trace.signature == signature), None)
    rows, start = [], 0
    for at, trace in enumerate(traces):
        start = at if trace.drop else start
        number = f"{trace.number or 'next'}{' (this call)' if trace is current else ''}"
        result = _result(trace)
        rows.append([number, _cause(trace, traces[start:at]), result, _place(trace.source)])
    return Table(["trace", "why", "result", "called at"], rows, "Traces")


def _result(trace: PastTrace) -> str:
    if trace.escape:
        return f"eager: {trace.escape.action}"
    parts = [f"compiled for any {', '.join(trace.free)}" if trace.free else "compiled"]
    parts += [
        f"{_place(source) or 'an operator'} needs {title} as a plain number" for title, source in trace.fixed.items()
    ]
    if trace.not_free:
        parts.append(f"nothing is free, since its forward {trace.not_free.action}")
    return "; ".join(parts)


def _cause(trace: PastTrace, earlier: Sequence[PastTrace]) -> str:
    if trace.drop:
        change, source = trace.drop
        return f"{_place(source) or 'the program'} {change}, which dropped the earlier traces"
    if trace.stale:
        title, source, _ = trace.stale
        return f"{title} has changed" + (f", which {_place(source)} reads" if source else "")
    if not earlier:
        return "the first call" if trace.number <= 1 else "the earlier traces are forgotten"

    def differences(other: PastTrace) -> list[str]:
        old = other.facts
        return [f"{what} is {new}, not {old[what]}" for what, new in trace.facts.items() if old.get(what, new) != new]

    nearest = min(reversed(earlier), key=lambda other: len(differences(other)))
    if changed := differences(nearest):
        return f"{'; '.join(changed)} (against trace {nearest.number})"
    return f"as trace {nearest.number}, which was evicted, or had other captured arrays that wanted gradients"
