"""A pool of threads that a program does not wait for when it ends."""

from __future__ import annotations

import contextlib
import functools
import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeAlias

_Jobs: TypeAlias = "queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]"


class DaemonPool:
    """`count` threads, which last until `stop` or until this is dropped.

    Exit joins the threads of a `ThreadPoolExecutor`, so one stuck read would keep the process alive for good.
    """

    def __init__(self, count: int) -> None:
        self._jobs: _Jobs = queue.SimpleQueue()
        self.stop = weakref.finalize(self, _dismiss, self._jobs, count)
        self.stop.atexit = False  # an exit handler may still load data
        for _ in range(count):
            threading.Thread(target=_serve, args=(self._jobs,), name="autodiff-loader", daemon=True).start()

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Call `function` on the next free thread."""
        future: Future[Any] = Future()
        self._jobs.put((future, functools.partial(function, *arguments)))
        return future


def _dismiss(jobs: _Jobs, count: int) -> None:
    with contextlib.suppress(queue.Empty):
        while job := jobs.get_nowait():
            job[0].cancel()
    for _ in range(count):
        jobs.put(None)


def _serve(jobs: _Jobs) -> None:
    while job := jobs.get():
        _run(*job)
        del job  # so that an idle thread keeps no batch alive


def _run(future: Future[Any], work: Callable[[], Any]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)
