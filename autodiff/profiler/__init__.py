"""Time by operator, kernel and block: `with Profile() as profile:`, or MXNet's `set_state` and `dumps`."""

from autodiff.profiler.controls import (
    dump,
    dump_profile,
    dumps,
    pause,
    profiler_set_config,
    profiler_set_state,
    resume,
    set_config,
    set_state,
    start,
    stop,
)
from autodiff.profiler.marks import Counter, Domain, Event, Frame, Marker, Task, scope
from autodiff.profiler.profile import Profile

__all__ = [
    "Counter",
    "Domain",
    "Event",
    "Frame",
    "Marker",
    "Profile",
    "Task",
    "dump",
    "dump_profile",
    "dumps",
    "pause",
    "profiler_set_config",
    "profiler_set_state",
    "resume",
    "scope",
    "set_config",
    "set_state",
    "start",
    "stop",
]
