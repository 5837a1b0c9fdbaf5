"""The per-thread switches: recording, training, tracing and NumPy semantics."""

from __future__ import annotations

import contextlib
import contextvars
import threading
from typing import Any

import numpy as np


class Modes(threading.local):
    """This thread's switches. A new thread starts from the class attributes."""

    recording = False
    training = False
    np_shape = False  # legacy operators may return 0-d arrays
    np_array = False  # arrays made from no input are `np.ndarray`
    device: Any = None  # that of the innermost `with device:` block
    tracer: Any = None  # if set, operators are handed to its `record` instead of running


modes = Modes()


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
