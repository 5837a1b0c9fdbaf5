"""Measurements as tables, as MXNet's JSON statistics, and as a Chrome trace."""

from __future__ import annotations

import json
import os
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from autodiff.core.errors import ArgumentError
from autodiff.display.tables import Figure, Table
from autodiff.profiler.measurements import (
    BACKWARD,
    BLOCK,
    FORWARD,
    KERNEL,
    MEMORY,
    OPERATOR,
    Blocks,
    Key,
    Measurements,
    Timing,
)

_STATISTICS: dict[str, Callable[[Sequence[float]], float]] = {
    "count": len,
    "total": sum,
    "min": min,
    "max": max,
    "avg": statistics.fmean,
}


def _ms(seconds: float) -> Figure:
    return Figure(f"{seconds * 1e3:,.3f}")


def ranked(
    measurements: Measurements, wanted: Callable[[Key], bool], sort_by: str = "total", ascending: bool = False
) -> list[tuple[Key, Timing]]:
    """The timings that are `wanted`, in the order of one statistic."""
    if sort_by not in _STATISTICS:
        raise ArgumentError(f"profiler: sort_by must be one of {list(_STATISTICS)}, got {sort_by!r}.")
    chosen = [(key, timing) for key, timing in measurements.timings.copy().items() if timing.seconds and wanted(key)]
    return sorted(chosen, key=lambda item: _STATISTICS[sort_by](item[1].seconds), reverse=not ascending)


def rate(timing: Timing) -> Figure | None:
    """A product's arithmetic in a second, or the memory that another kernel moves."""
    amount, unit = (timing.flops, "GFLOP/s") if timing.flops else (timing.bytes, "GB/s")
    return Figure(f"{amount / timing.total / 1e9:,.1f} {unit}") if amount and timing.total else None


def times_table(measurements: Measurements, category: str, **order: Any) -> Table:
    """A row for each operator, or each kernel, in each pass."""
    timings = ranked(measurements, lambda key: key.category == category and bool(key.phase), **order)
    whole = sum(timing.total for _, timing in timings) or 1
    extra = ["rate"] if category == KERNEL else []
    rows = [
        [key.name, key.phase, *_cells(timing), Figure(f"{timing.total / whole:.1%}"), *[rate(timing)] * len(extra)]
        for key, timing in timings
    ]
    return Table([category, "pass", *_COLUMNS, "share", *extra], rows, f"{category.capitalize()}s")


_COLUMNS = ["calls", "total ms", "min ms", "max ms", "mean ms"]


def _cells(timing: Timing) -> list[Any]:
    count, *times = (statistic(timing.seconds) for statistic in _STATISTICS.values())
    return [count, *map(_ms, times)]


def blocks_table(measurements: Measurements) -> Table:
    """A row for each block, below the one that called it. Times include those of the blocks below."""
    passes: dict[Blocks, dict[str, Timing]] = {}
    for key, timing in measurements.timings.copy().items():
        if key.blocks and timing.seconds:
            passes.setdefault(key.blocks, {})[key.phase] = timing
    first = {blocks: at for at, blocks in enumerate(passes)}
    rows = []
    for blocks in sorted(passes, key=lambda path: [first.get(path[: at + 1], -1) for at in range(len(path))]):
        forward, backward = (passes[blocks].get(phase) for phase in (FORWARD, BACKWARD))
        times = [timing and _ms(timing.total) for timing in (forward, backward)]
        rows.append(
            ["   " * (len(blocks) - 1) + blocks[-1].key, blocks[-1].kind, forward and len(forward.seconds), *times]
        )
    return Table(["block", "type", "calls", "forward ms", "backward ms"], rows, "Blocks")


def all_tables(measurements: Measurements, **order: Any) -> list[Table]:
    """Every table that has rows."""
    others = ranked(measurements, lambda key: key.category not in (OPERATOR, KERNEL, BLOCK) or not key.phase, **order)
    spans = [[key.name, key.phase or key.category, *_cells(timing)] for key, timing in others]
    counters = [
        [name, domain, len(values), values[-1], min(values), max(values)]
        for (domain, name), values in measurements.counters.copy().items()
    ]
    tables = [
        times_table(measurements, OPERATOR, **order),
        blocks_table(measurements),
        times_table(measurements, KERNEL, **order),
        Table(["span", "of", *_COLUMNS], spans, "Compiling, and your own spans"),
        Table(["counter", "domain", "changes", "last", "min", "max"], counters, "Counters"),
    ]
    return [table for table in tables if table.rows]


def statistics_json(measurements: Measurements, **order: Any) -> str:
    """MXNet's layout: "Time" and "Memory", then a category, a name, and the statistics."""
    times: dict[str, dict[str, Any]] = {}
    memory: dict[str, dict[str, Any]] = {}

    def described(values: Sequence[float], scale: float) -> dict[str, float]:
        return {name.title(): of(values) * (1 if of is len else scale) for name, of in _STATISTICS.items()}

    for key, timing in ranked(measurements, lambda key: True, **order):
        name = f"_{key.phase}_{key.name}" if key.phase not in ("", FORWARD) else key.name
        times.setdefault(key.category, {})[name] = described(timing.seconds, 1e3)
    counters: dict[str, dict[str, Any]] = {}
    for (domain, name), values in measurements.counters.copy().items():
        is_memory = (domain, name) == MEMORY
        (memory if is_memory else counters).setdefault(domain, {})[name] = described(values, 1e-3 if is_memory else 1)
    return json.dumps({"Time": times, "Memory": memory, "Counters": counters, "Unit": {"Time": "ms", "Memory": "kB"}})


def chrome_trace(measurements: Measurements) -> bytes:
    """The timeline in the Trace Event format, which Perfetto and `chrome://tracing` read."""
    timeline, process = sorted(measurements.timeline, key=lambda x: (x.start, -x.seconds)), os.getpid()
    events = []
    for number, (kind, category, name, start, seconds, thread, details) in enumerate(timeline):
        begin = (start - timeline[0].start) * 1e6
        event = {"name": name, "cat": category, "ph": kind, "ts": begin, "pid": process, "tid": thread}
        if kind == "X":
            events.append(event | {"dur": seconds * 1e6, "args": details})
        elif kind == "b":  # spans that need not nest are a pair of events
            events += [event | {"id": number}, event | {"id": number, "ph": "e", "ts": begin + seconds * 1e6}]
        else:
            events.append(event | (details if kind == "i" else {"args": details}))
    trace = {"traceEvents": events, "displayTimeUnit": "ms", "otherData": {"eventsLeftOut": measurements.left_out}}
    return json.dumps(trace).encode()
