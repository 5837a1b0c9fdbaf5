"""`CallMonitor`: tells recorders of each function that one thread is about to run, through `sys.setprofile`.

That is per thread, and is not the hook that debuggers and coverage tools use.
"""

from __future__ import annotations

import contextlib
import inspect
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

from autodiff.compiler.gc_pause import without_cycle_collection
from autodiff.core.sources import PACKAGE, Source, users_line
from autodiff.tracing import purity
from autodiff.tracing.state_recorder import StateRecorder

DRAWS = "draws from Python's or NumPy's random generator"

_THREAD_START = threading.Thread.start.__code__
_THREAD_JOIN = threading.Thread.join.__code__


class CallMonitor:
    """`doubt(action, source)` is told of a call that no guard can stand for, before it is made."""

    def __init__(self, recorder: StateRecorder, doubt: Callable[[str, Source | None], None]) -> None:
        self.recorders = [recorder]  # one more for each loop body that is being traced
        self.doubt = doubt
        self.has_imported = False
        self.is_on = False
        self._has_seen = False
        self._outer: Any = None  # the profiler that was there
        self._skipped: types.FrameType | None = None  # calls within this one do not count
        self._waiting = contextlib.ExitStack()
        self._running = contextlib.ExitStack()
        self._hook: Any = None  # held while it is in use, since the interpreter only borrows it

    def start(self) -> None:
        """Watch this thread."""
        self._outer = sys.getprofile()
        self._running.enter_context(
            without_cycle_collection()
        )  # or any finaliser would pass for the traced code's work
        self._hook = self._notice
        self.is_on = True
        self.resume()

    def is_watching(self) -> bool:
        """Whether the traced code is running in this thread, and not our own work for it."""
        return self.is_on and sys.getprofile() is self._hook

    def resume(self) -> None:
        """Watch again after an exception from `doubt`, at which Python drops the hook."""
        if self.is_on:
            sys.setprofile(self._hook)

    def stop(self) -> bool:
        """Give the hook back. False if calls were missed, as they are at a debugger's prompt."""
        if not self.is_on:
            return True
        was_watching = self._has_seen and sys.getprofile() is self._hook
        self.is_on = False
        sys.setprofile(self._outer if callable(self._outer) else None)
        if self._outer is not None and not callable(self._outer):  # cProfile's is a C function
            self._outer.enable()
        self._hook = None
        self._running.close()
        return was_watching

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """A `with` block for our own work, which would be several times slower if it were watched."""
        if not self.is_watching():
            yield
            return
        sys.setprofile(self._outer if callable(self._outer) else None)
        try:
            with self._unwatched():
                yield
        finally:
            self.resume()

    def _unwatched(self) -> contextlib.ExitStack:
        stack = contextlib.ExitStack()
        for recorder in self.recorders:
            if recorder.generators:
                stack.enter_context(recorder.generators.unwatched())
        return stack

    def _notice(self, frame: types.FrameType, event: str, argument: Any) -> None:
        self._has_seen = True
        if callable(self._outer):
            self._outer(frame, event, argument)
        if self._skipped is not None:
            if frame is self._skipped and event == "return":
                self._skipped = None
                self._waiting.close()
        elif event == "call":
            self._python_call(frame)
        elif event == "c_call":
            self._c_call(frame, argument)

    def _python_call(self, frame: types.FrameType) -> None:
        code, module = frame.f_code, frame.f_globals.get("__name__")
        if code is _THREAD_START or code is _THREAD_JOIN:
            self._thread_call(frame)
        elif purity.is_trusted(module):
            if module in purity.REFLECTIVE and frame.f_back and not _is_trusted(frame.f_back):
                for recorder in self.recorders:
                    recorder.read_all()
        elif purity.is_within(module, purity.ONCE):
            if code.co_name == "import_module" and not _is_trusted(frame):
                self.doubt("calls import_module, whose result cannot be guarded", _line_of(frame))
            self._skipped = frame
            self.has_imported |= code.co_name == "_find_and_load" and not _is_trusted(frame.f_back or frame)
        elif purity.is_within(module, purity.CONCURRENT) and not _is_trusted(frame):
            self.doubt("hands work to another thread or process", _line_of(frame.f_back))
        elif not _is_trusted(frame):
            for recorder in reversed(self.recorders):
                if self.is_on:
                    recorder.enter(code, frame.f_globals)

    def _thread_call(self, frame: types.FrameType) -> None:
        """What another thread does is not ours, unless it is given code or data by which a result could come back."""
        thread = frame.f_locals["self"]
        given = vars(thread)
        target = getattr(given.get("_target"), "__func__", given.get("_target"))
        runs_python = type(thread).run is not threading.Thread.run or isinstance(target, types.FunctionType)
        if frame.f_code is _THREAD_START and (runs_python or given.get("_args") or given.get("_kwargs")):
            self.doubt("hands work to another thread or process", _line_of(frame.f_back))
        self._skipped = frame
        self._waiting = self._unwatched()

    def _c_call(self, frame: types.FrameType, function: Any) -> None:
        if _is_trusted(frame):
            if not purity.touches_the_world(function):
                return
        elif purity.is_pure(function):
            return
        module = purity.module_of(function)
        if module == "_random" or function.__name__ == "urandom":
            self.doubt(DRAWS, _line_of(frame))
        else:
            name = function.__name__ if module == "builtins" else f"{module.lstrip('_')}.{function.__name__}"
            self.doubt(f"calls {name}, which a replay would leave out", _line_of(frame))


def _is_trusted(frame: types.FrameType) -> bool:
    """Whether its code is, or is Python's own and was called by ours."""
    module = frame.f_globals.get("__name__")
    if purity.is_trusted(module):
        return True
    while _package(frame) in sys.stdlib_module_names and frame.f_back:
        frame = frame.f_back
    return _package(frame) == PACKAGE


def _package(frame: types.FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def running_line() -> Source | None:
    """The innermost line that is neither ours nor a trusted library's."""
    return _line_of(inspect.currentframe())


def _line_of(frame: types.FrameType | None) -> Source | None:
    """The innermost line, from `frame` outwards, that is not in Python's own library or a trusted one."""
    while frame is not None:
        if _package(frame) not in sys.stdlib_module_names and not _is_trusted(frame):
            return Source(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return users_line()
