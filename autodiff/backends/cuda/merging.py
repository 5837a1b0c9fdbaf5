"""The pass that runs an optimizer's many small loops as a few launches, each with several jobs."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from autodiff.backends.cuda.forms import DeviceLaunch, KernelForm
from autodiff.compiler.loop_ir import Buffer
from autodiff.compiler.steps import Work
from autodiff.core.formulas import same

_MOST_JOBS = 32
_MOST_WORDS = 1024  # of a merged kernel's parameter


def merge(steps: Sequence[Any]) -> list[Any]:
    """Each kernel joins the latest earlier one of its form, if it depends on nothing from there on."""
    groups: list[list[Any]] = []
    latest: dict[KernelForm, int] = {}
    last_write: dict[Buffer, int] = {}
    last_use: dict[Buffer, int] = {}
    for step in steps:
        used, written = ([x.root for x in buffers] for buffers in (step.reads(), step.writes()))
        earlier = [last_write.get(x, -1) for x in used] + [last_use.get(x, -1) for x in written]
        position = len(groups)
        if isinstance(step, DeviceLaunch) and isinstance(step.form, KernelForm) and same(step.grid[1], 1):
            candidate = latest.get(step.form, -1)
            if candidate > max(earlier) and len(groups[candidate]) < _capacity(step.form):
                position = candidate
            latest[step.form] = position
        if position == len(groups):
            groups.append([])
        groups[position].append(step)
        last_write |= dict.fromkeys(written, position)
        last_use |= {x: max(position, last_use.get(x, -1)) for x in used + written}
    return [group[0] if len(group) == 1 else _merged(group) for group in groups]


def _capacity(form: KernelForm) -> int:
    return min(_MOST_JOBS, _MOST_WORDS // (1 + form.job_words))


def _merged(launches: list[DeviceLaunch]) -> DeviceLaunch:
    """One launch for them all. Its kernel has room for as many jobs as any, so that it serves every count."""
    form = launches[0].form._replace(jobs=_capacity(launches[0].form))
    ends = list(itertools.accumulate(launch.grid[0] for launch in launches))
    words: list[Any] = ends + ends[-1:] * (form.jobs - len(ends))
    words += [word for launch in launches for word in launch.words]
    words += [0] * (form.words - len(words))
    origins = list(dict.fromkeys(origin for launch in launches for origin in launch.work.origins))
    work = Work(f"{len(launches)} loops", 0, sum(launch.work.bytes for launch in launches), origins)
    return DeviceLaunch(form, (ends[-1], 1), words, [x for launch in launches for x in launch.written], work)
