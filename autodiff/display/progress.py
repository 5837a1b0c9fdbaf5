"""A progress bar that appears only when work takes a while and somebody is watching."""

from __future__ import annotations

import os
import re
import sys
import time
from typing import Any, Self

from autodiff.display.tables import escaped, html_block, printable

_REDRAW_SECONDS = 0.1


def is_watched() -> bool:
    """Whether output goes to a terminal or a live notebook. `AUTODIFF_PROGRESS=0` or `1` overrules the answer."""
    if setting := os.environ.get("AUTODIFF_PROGRESS"):
        return setting != "0"
    if kernel := _notebook_kernel():
        return bool(getattr(kernel, "_allow_stdin", True))  # a notebook run in batch takes no input
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # absent or closed
        return False


def _notebook_kernel() -> Any:
    ipython = sys.modules.get("IPython")
    return getattr(ipython.get_ipython(), "kernel", None) if ipython else None


class Progress:
    """Counts work towards `total`, which may be unknown. The bar appears after `delay` seconds, and goes at the end.

    With `unit="B"` the counts are shown as kB, MB and so on. With `keep=True` the finished bar stays.

    >>> with Progress("training", total=3, unit="epoch") as progress:
    ...     for loss in 0.9, 0.5, 0.3:
    ...         progress.advance(note=f"loss {loss}")
    """

    def __init__(
        self, description: str, total: int | None = None, unit: str = "step", delay: float = 1.0, keep: bool = False
    ) -> None:
        self.description, self.total, self.unit, self.keep = description, total, unit, keep
        self.done, self.note = 0, ""
        self._start = time.monotonic()
        self._next_draw = self._start + delay
        self._display: _TerminalLine | _NotebookCell | None = None

    def advance(self, count: int = 1, note: str | None = None) -> None:
        """Count more work as done, and replace the note that follows the bar if one is given."""
        self.done += count
        if note is not None:
            self.note = note
        if time.monotonic() < self._next_draw:
            return
        if self._display is None:
            if not is_watched():
                self._next_draw = float("inf")
                return
            self._display = _NotebookCell() if _notebook_kernel() else _TerminalLine()
        self._display.draw(self)
        self._next_draw = time.monotonic() + _REDRAW_SECONDS

    def write(self, line: str) -> None:
        """Print a line to standard output without running it into the bar."""
        if isinstance(self._display, _TerminalLine):
            self._display.erase()
        print(line, flush=True)

    def close(self) -> None:
        """End the bar. Leaving a `with` block does this."""
        display, self._display, self._next_draw = self._display, None, float("inf")
        if display and self.keep:
            display.draw(self, last=True)
        elif display:
            display.erase()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _meter(self, **style: Any) -> str:
        from tqdm import tqdm

        meter = tqdm.format_meter(
            self.done,
            self.total,
            time.monotonic() - self._start,
            prefix=printable(self.description),
            unit=self.unit,
            unit_scale=self.unit == "B",
            postfix=printable(self.note),
            **style,
        )
        return re.sub(rf"(?<=[\d?])(?={re.escape(self.unit)}(/s| \[))", " ", meter)  # "3 batch/s", not "3batch/s"


class _TerminalLine:
    """One line of standard error, written over."""

    def __init__(self) -> None:
        self._length = 0

    def draw(self, progress: Progress, last: bool = False) -> None:
        import shutil

        plain = "utf" not in (getattr(sys.stderr, "encoding", None) or "").lower()
        self._show(progress._meter(ncols=min(shutil.get_terminal_size().columns - 2, 120), ascii=plain), "\n" * last)

    def erase(self) -> None:
        self._show("", "\r")

    def _show(self, text: str, end: str) -> None:
        print("\r" + text.ljust(self._length), end=end, file=sys.stderr, flush=True)
        self._length = len(text)


class _NotebookCell:
    """An output of the running cell, updated in place. It is plain HTML, so it needs no widgets."""

    def __init__(self) -> None:
        self._handle = sys.modules["IPython"].display.display({"text/plain": ""}, raw=True, display_id=True)

    def draw(self, progress: Progress, last: bool = False) -> None:
        text = progress._meter(ncols=0)
        amount = f' value="{progress.done}" max="{progress.total}"' if progress.total else ""
        bar = f'<progress{amount} style="width:240px;margin-right:10px;vertical-align:middle"></progress>'
        self._handle.update({"text/plain": text, "text/html": html_block(bar + escaped(text))}, raw=True)

    def erase(self) -> None:
        self._handle.update({"text/plain": "", "text/html": ""}, raw=True)
