"""Tracebacks of our own errors without our own frames, so that they end at the user's line.

Frames are left out only where an error is shown, so raising and catching one costs nothing more.
"""

from __future__ import annotations

import os
import sys
from types import TracebackType
from typing import Any

from autodiff.core.sources import is_users_frame

_WHOLE_TRACEBACK = vars(BaseException)["__traceback__"]


def shortened(traceback: TracebackType | None) -> TracebackType | None:
    """The user's frames; or all, if none is theirs or `AUTODIFF_FULL_TRACEBACKS` is 1."""
    if os.environ.get("AUTODIFF_FULL_TRACEBACKS") == "1":
        return traceback
    entries = []
    entry = traceback
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    for kept in reversed(entries):
        if is_users_frame(kept.tb_frame):
            entry = TracebackType(entry, kept.tb_frame, kept.tb_lasti, kept.tb_lineno)
    return entry or traceback


class ShortTraceback(Exception):
    """An error whose message says all that our frames would."""

    __traceback__ = property(lambda self: shortened(_WHOLE_TRACEBACK.__get__(self)), _WHOLE_TRACEBACK.__set__)

    def _render_traceback_(self) -> list[str]:
        """IPython asks an error for this, in place of its own rendering."""
        shell = sys.modules["IPython"].get_ipython()
        return shell.InteractiveTB.structured_traceback(type(self), self, self.__traceback__)


def shorten_uncaught_errors() -> None:
    """Make the interpreter's report short too. It reads the traceback behind the attribute."""
    report = sys.excepthook

    def hook(kind: Any, error: BaseException, traceback: TracebackType | None) -> None:
        if isinstance(error, ShortTraceback):
            error.__traceback__ = traceback = shortened(traceback)
        report(kind, error, traceback)

    sys.excepthook = hook
