"""Putting off Ctrl-C until a change of several parts is whole."""

from __future__ import annotations

import _signal  # `signal` adds 10 µs of enum look-ups, a twentieth of a small step
from typing import Any


class uninterrupted:
    """A block that Ctrl-C waits for. It must be short: no compiling, no waiting, and none of the user's code."""

    __slots__ = ("_handler", "_pressed")

    def __enter__(self) -> None:
        self._pressed: tuple[Any, ...] = ()
        self._handler = _signal.getsignal(_signal.SIGINT)
        if callable(self._handler):  # otherwise Ctrl-C raises nothing
            try:
                _signal.signal(_signal.SIGINT, self._note)
            except ValueError:  # only the main thread is interrupted
                self._handler = None

    def _note(self, *arguments: Any) -> None:
        self._pressed = arguments

    def __exit__(self, *error: object) -> None:
        if callable(self._handler):
            _signal.signal(_signal.SIGINT, self._handler)
            if self._pressed:
                self._handler(*self._pressed)


class interrupted_if_urged(uninterrupted):
    """A block that the first Ctrl-C waits for. It may run the user's code, since a second one stops it."""

    __slots__ = ()

    def _note(self, *arguments: Any) -> None:
        is_second = bool(self._pressed)
        self._pressed = () if is_second else arguments
        if is_second and callable(self._handler):
            self._handler(*arguments)
