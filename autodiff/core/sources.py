"""Telling the user's code from this package's."""

from __future__ import annotations

import contextlib
import inspect
import linecache
import os
import sys
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

PACKAGE = __name__.partition(".")[0]
PACKAGE_FOLDER = Path(sys.modules[PACKAGE].__path__[0])

_INSIDE = f"{PACKAGE_FOLDER}{os.sep}"


class Source(NamedTuple):
    """A line of the user's program."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self._cell() or self.file}:{self.line}"

    def text(self) -> str:
        """The code on that line, or nothing if its file cannot be read."""
        return linecache.getline(*self).strip()

    def brief(self) -> str:
        """The place without its folder."""
        return f"{self._cell() or os.path.basename(self.file)}:{self.line}"

    def _cell(self) -> str | None:
        """A name such as `In[3]` if the file is a notebook's cell, whose own name is a temporary one."""
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        naming = getattr(getattr(shell, "compile", None), "format_code_name", None)
        named = naming(self.file) if naming else None
        return named[1] if named else None


def is_users_frame(frame: FrameType) -> bool:
    """Whether it runs code from outside this package."""
    return not frame.f_code.co_filename.startswith(_INSIDE) and frame.f_globals is not vars(contextlib)


def users_line() -> Source | None:
    """The innermost line on the call stack that is outside this package."""
    frame = inspect.currentframe()
    while frame is not None:
        if is_users_frame(frame):
            return Source(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None


def is_users(definition: Any) -> bool:
    """Whether a class or function was defined outside this package."""
    return str(definition.__module__).partition(".")[0] != PACKAGE
