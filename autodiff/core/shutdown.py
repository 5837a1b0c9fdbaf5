"""Work for the very end of a process."""

from __future__ import annotations

import atexit
from collections.abc import Callable


class _LastStep:
    def __init__(self, action: Callable[[], object]) -> None:
        self._action = action
        self._is_exiting = False  # handlers are also dropped unrun, as in a child of `multiprocessing`

    def note_exit(self) -> None:
        self._is_exiting = True

    def __del__(self) -> None:
        if self._is_exiting:
            self._action()


def after_exit_handlers(action: Callable[[], object]) -> None:
    """Call `action` after every `atexit` handler, even those registered earlier, while daemon threads still run.

    CPython lets go of the handlers only when it has called them all.
    """
    atexit.register(_LastStep(action).note_exit)
