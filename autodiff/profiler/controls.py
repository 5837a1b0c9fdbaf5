"""MXNet's calls, which drive one profile for the whole process."""

from __future__ import annotations

import atexit
import dataclasses
import os
from time import perf_counter
from typing import Any

from autodiff.core.errors import ArgumentError, UnsupportedError
from autodiff.formats.atomic import Path
from autodiff.profiler import reports
from autodiff.profiler.profile import Profile, can_measure_memory


@dataclasses.dataclass(frozen=True)
class _Config:
    filename: Path = "profile.json"
    profile_all: bool = False
    profile_symbolic: bool = True
    profile_imperative: bool = True
    profile_api: bool = True
    profile_memory: bool = False
    continuous_dump: bool = False
    dump_period: float = 1.0
    aggregate_stats: bool = True
    profile_process: str = "worker"


class _Shared(Profile):
    """The profile of the process, which can also keep its file up to date."""

    def __init__(self) -> None:
        super().__init__()
        self.config, self.is_on = _Config(), False
        self.process, self.saved_events = os.getpid(), 0
        self._next_dump = 0.0

    def configure(self, config: _Config) -> None:
        was_running = Profile.running is self
        self.stop()
        flags = (config.profile_imperative, config.profile_symbolic, config.profile_api, config.profile_memory)
        try:
            self._choose(*((True, True, True, can_measure_memory()) if config.profile_all else flags))
            self.config = config
        finally:
            if was_running:
                self.start()

    def dump(self) -> None:
        start, self.saved_events = perf_counter(), len(self.measurements.timeline)
        self.save(self.config.filename)
        # The whole file is written each time, so that must stay a small part of the run.
        self._next_dump = perf_counter() + max(self.config.dump_period, 10 * (perf_counter() - start))

    def dump_news(self) -> None:
        if os.getpid() == self.process and len(self.measurements.timeline) > self.saved_events:
            self.dump()

    def _between_calls(self) -> None:
        super()._between_calls()
        if self.config.continuous_dump and perf_counter() > self._next_dump:
            self.dump_news()


_shared = _Shared()
atexit.register(lambda: _shared.dump_news())


def _require_worker(profile_process: str) -> None:
    if profile_process != "worker":
        raise UnsupportedError(f"profiler: there is no {profile_process!r} process to profile. Use 'worker'.")


def set_config(**options: Any) -> None:
    """Choose the trace's `filename`, and what is timed. Options that are left out go back to their defaults.

    `profile_imperative` is eager operators, `profile_symbolic` is compiled kernels, and `profile_api` is blocks and
    compiling; all three are on. `profile_memory` samples resident memory, and `profile_all` is all four.
    `continuous_dump` rewrites the file every `dump_period` seconds. With `aggregate_stats=False`, `dumps` is empty.
    """
    known = [field.name for field in dataclasses.fields(_Config)]
    if unknown := [name for name in options if name not in known]:
        raise ArgumentError(f"profiler.set_config: there is no option {unknown[0]!r}. It takes {', '.join(known)}.")
    config = _Config(**options)
    _require_worker(config.profile_process)
    if not isinstance(config.filename, str | os.PathLike) or not config.dump_period > 0:
        raise ArgumentError(
            f"profiler.set_config: give a path and a positive dump_period, got {config.filename!r} and "
            f"{config.dump_period!r}."
        )
    _shared.configure(config)


def set_state(state: str = "stop", profile_process: str = "worker") -> None:
    """Start the profiler with "run", or stop it with "stop"."""
    _require_worker(profile_process)
    if state not in ("run", "stop"):
        raise ArgumentError(f"profiler.set_state: state must be 'run' or 'stop', got {state!r}.")
    (_shared.start if state == "run" else _shared.stop)()
    _shared.is_on = state == "run"
    if state == "stop" and _shared.config.continuous_dump:
        _shared.dump_news()


def start() -> None:
    """The same as `set_state("run")`."""
    set_state("run")


def stop() -> None:
    """The same as `set_state("stop")`."""
    set_state("stop")


def pause(profile_process: str = "worker") -> None:
    """Time nothing until `resume`."""
    _require_worker(profile_process)
    _shared.stop()


def resume(profile_process: str = "worker") -> None:
    """Go on after `pause`, unless the profiler was stopped."""
    _require_worker(profile_process)
    if _shared.is_on:
        _shared.start()


def dump(finished: bool = True, profile_process: str = "worker") -> None:
    """Write the Chrome trace. If `finished`, the profiler stops, and its next run starts a new trace."""
    _require_worker(profile_process)
    if finished:
        stop()
    _shared.dump()
    if finished:
        _shared.measurements.timeline.clear()
        _shared.measurements.left_out = _shared.saved_events = 0


def dumps(reset: bool = False, format: str = "table", sort_by: str = "total", ascending: bool = False) -> str:
    """The statistics so far, as a "table" or as "json", sorted by "total", "avg", "min", "max" or "count"."""
    measurements, order = _shared.measurements, {"sort_by": sort_by, "ascending": ascending}
    if format == "json":
        text = reports.statistics_json(measurements, **order)
    elif format == "table":
        text = "\n\n".join(map(str, reports.all_tables(measurements, **order)))
    else:
        raise ArgumentError(f"profiler.dumps: format must be 'table' or 'json', got {format!r}.")
    if reset:
        measurements.timings.clear()
        measurements.counters.clear()
    return text if _shared.config.aggregate_stats else ""


def profiler_set_config(mode: str = "symbolic", filename: Path = "profile.json") -> None:
    """MXNet's older `set_config`: `mode` is "symbolic" or "all"."""
    if mode not in ("symbolic", "all"):
        raise ArgumentError(f"profiler_set_config: mode must be 'symbolic' or 'all', got {mode!r}.")
    set_config(filename=filename, profile_imperative=mode == "all")


profiler_set_state, dump_profile = set_state, dump
