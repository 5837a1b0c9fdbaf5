"""The switches: recording, training, NumPy semantics, the tracer and the observer."""

from __future__ import annotations

import contextlib
import contextvars
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:
    from autodiff.compiler.steps import Frame, Runnable
    from autodiff.core.devices import Device
    from autodiff.core.dtypes import DType
    from autodiff.core.sources import Source
    from autodiff.engine.array import Array, Dialect
    from autodiff.engine.operator import Operator
    from autodiff.engine.tape import Entry
    from autodiff.tracing.anomalies import AnomalyDetector
    from autodiff.tracing.state import Stateful, Variable
    from autodiff.tracing.watchers import Dependent


class Tracer(Protocol):
    """What gets operator calls instead of their being run. Its results are deferred arrays or Symbols."""

    path: str  # of the block whose code is running
    token: object  # which stands for this trace
    dependent: Dependent | None  # what will keep it

    def record(
        self,
        operator: Operator,
        inputs: Sequence[Array | None],
        attrs: dict[str, Any],
        device: Device | None,
        name: str | None,
    ) -> Any:
        """Note a call, and give its results."""

    def constant(self, array: Array) -> Any:
        """Note that `array` was made from plain data."""

    def alias(self, array: Array, dialect: Dialect, linked: bool) -> Any:
        """Note `detach` or a change of dialect."""

    def write(self, target: Array, value: Array) -> bool:
        """Note a write in place; False if the caller is to make it."""

    def watch(self, owner: Stateful | Variable) -> None:
        """Note that the running code may use the Python state of `owner`."""

    def note_store(self, owner: Stateful, name: str) -> bool:
        """Note that the running code sets an attribute; True if a replay may do so too, so that no trace need go."""

    def note_change(self, action: str, source: Source | None = None) -> None:
        """Note that the running code changes something that the trace has used."""

    def materialize(self, reason: str, source: Source | None = None) -> None:
        """Give every array its values, because the running code does what `reason` says."""

    def suspended(self) -> AbstractContextManager[None]:
        """A `with` block that computes as usual."""


class Observer(Protocol):
    """What is told of work in every thread, as a profiler is. The work happens inside the `with` block."""

    def block(self, block: Stateful) -> AbstractContextManager[None]:
        """A call of a block."""

    def operator(self, title: str) -> AbstractContextManager[None]:
        """An eager call of an operator."""

    def gradient(self, entry: Entry) -> AbstractContextManager[None]:
        """The backward step of a tape entry."""

    def update(self, optimizer: str) -> AbstractContextManager[None]:
        """A fused step of an optimizer."""

    def compilation(self) -> AbstractContextManager[None]:
        """The compilation of a Program."""

    def takes_over(self, table: Runnable, frame: Frame) -> bool:
        """Whether it ran these kernels itself, so as to time them one by one."""


class Autocast(Protocol):
    """What chooses the dtypes that operators get their floats in. It is compared by identity."""

    def casts(self, operator: Operator, attrs: dict[str, Any], dtypes: Sequence[DType | None]) -> dict[int, DType]:
        """The new dtype of each input that needs one, by position."""

    def cast_inputs(self, operator: Operator, attrs: dict[str, Any], inputs: list[Any]) -> list[Any]:
        """The arrays of a call, after those casts."""


class Modes(threading.local):
    """This thread's switches. A new thread starts from the class attributes."""

    recording = False
    training = False
    np_shape = False  # legacy operators may return 0-d arrays
    np_array = False  # arrays made from no input are `np.ndarray`
    device: Device | None = None  # that of the innermost `with device:` block
    tracer: Tracer | None = None
    autocast: Autocast | None = None
    parameter_values: Mapping[Any, Array] | None = None  # during `call_with`: what some parameters give instead
    is_recomputing = False  # during a checkpoint's second run, which moves no running statistics
    written: list[weakref.ref[Array]] | None = None  # during its first run: the arrays that are written to
    keepsakes: list[object] | None = None  # during a recorded call: what its tape entry is to keep alive


class Observation:
    """The switches that all threads share."""

    observer: Observer | None = None
    checker: AnomalyDetector | None = None  # while there is one there is an observer too, and nothing is replayed


modes = Modes()
observation = Observation()


class switched(contextlib.ContextDecorator):
    """Change some of this thread's switches inside a `with` block, or during each call of a function."""

    def __init__(self, **settings: Any) -> None:
        self._settings = settings
        self._before: list[dict[str, Any]] = []

    def _recreate_cm(self) -> switched:
        return switched(**self._settings)  # calls from several threads must not share `_before`

    def __enter__(self) -> None:
        own = modes.__dict__
        self._before.append(own.copy())
        own |= self._settings

    def __exit__(self, *exception: object) -> None:
        own, before = modes.__dict__, self._before.pop()
        for name in self._settings:
            if name in before:
                own[name] = before[name]
            else:
                del own[name]


def set_numpy_semantics(**settings: bool) -> None:
    """Set `np_shape` or `np_array`. Threads that set neither follow the main thread's choice."""
    vars(modes).update(settings)
    if threading.current_thread() is threading.main_thread():
        for name, value in settings.items():
            setattr(Modes, name, value)


# `quiet().run(f, ...)` calls NumPy without floating-point warnings, at a fraction of `errstate`'s cost.
_silenced = contextvars.Context()
_silenced.run(np.seterr, all="ignore")
quiet = _silenced.copy
