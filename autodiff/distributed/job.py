"""Joining the ranks of an MPI job, and ending all of them when one fails."""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import functools
import math
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any, TextIO

from autodiff.core.errors import ArgumentError, MissingExtraError, RankError
from autodiff.core.extras import import_extra
from autodiff.distributed import launcher
from autodiff.distributed.communicator import World

# Seconds to wait for the other ranks.
_PATIENCE_TO_JOIN, _PATIENCE_TO_MEET, _PATIENCE_TO_ABORT = 300, 1800, 5
_INTERRUPTED = "this rank was interrupted: by Ctrl-C, or by the launcher because another rank was killed."


@functools.cache
def world() -> World:
    """The ranks of this job. Under a launcher the first call starts MPI, and waits until every rank has made it."""
    if not launcher.is_launched():
        return World()
    patience = _asked_patience()
    with _exit_after(patience or _PATIENCE_TO_JOIN, sys.__stderr__):
        joined = _wait_for_every_rank_to_create_its_store(patience or _PATIENCE_TO_MEET)
    if joined.size != (launcher.announced_size() or joined.size):
        raise RankError(
            f"the launcher started {launcher.announced_size()} ranks, but MPI sees {joined.size}. "
            "Use the mpiexec of the MPI library that mpi4py loads."
        )
    if joined.size > 1:
        _abort_on_thread_exception()
        atexit.register(_leave, joined)
    return joined


def _wait_for_every_rank_to_create_its_store(patience: float) -> World:
    """Start MPI. This function's name is the explanation in the traceback that a timeout prints."""
    return World(_mpi(), patience)


def _mpi() -> Any:
    try:
        return import_extra("mpi4py.MPI", "mpi", "Training under an MPI launcher")
    except (RuntimeError, OSError) as cause:  # mpi4py looks for the library as it is imported
        raise MissingExtraError(
            f"Training under an MPI launcher needs an MPI library, and mpi4py could not load one ({cause}). "
            "Install the launcher's MPI, or run: python -m pip install mpich"
        ) from None


def _asked_patience() -> float | None:
    asked = os.environ.get("AUTODIFF_MPI_TIMEOUT", "").strip()
    if not asked:
        return None
    with contextlib.suppress(ValueError):
        if 0 < float(asked) <= 1e7:
            return float(asked)
    raise ArgumentError(f"AUTODIFF_MPI_TIMEOUT is {asked!r}. Unset it, or give seconds, above 0 and up to 1e7.")


@contextlib.contextmanager
def _exit_after(seconds: float, report: TextIO | None) -> Iterator[None]:
    """End the process if the block outlasts `seconds`. MPI starts with the GIL held, so no Python thread could."""
    faulthandler.dump_traceback_later(seconds, exit=True, file=report or sys.stderr)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def _abort(reason: str = "") -> None:
    """End every rank. One that has not joined yet must do so first, or the others would wait for it."""
    for stream, text in ((sys.stdout, ""), (sys.stderr, reason and f"autodiff: {reason}\n")):
        with contextlib.suppress(OSError, ValueError):
            print(text, end="", file=stream, flush=True)
    with (
        contextlib.suppress(MissingExtraError),  # then no rank can be waiting
        open(os.devnull, "w") as nowhere,
        _exit_after(_PATIENCE_TO_ABORT, nowhere),
    ):
        mpi = _mpi()
        if mpi.Is_initialized() and not mpi.Is_finalized():
            mpi.COMM_WORLD.Abort(1)
            os._exit(1)  # it may return before the launcher acts


def _leave(joined: World) -> None:
    """Meet the others once more, so that a rank that ends early is noticed by those that wait for it."""
    if joined.is_usable():
        try:
            joined.meet("ends", patience=math.inf)
        except (RankError, KeyboardInterrupt) as error:
            _abort(str(error) or _INTERRUPTED)


def _abort_on_thread_exception() -> None:
    report, process = threading.excepthook, os.getpid()

    def hook(failure: threading.ExceptHookArgs) -> None:
        report(failure)
        if failure.exc_type is not SystemExit and os.getpid() == process:
            _abort()

    threading.excepthook = hook


def abort_on_exception() -> None:
    """Under a launcher, make an exception that nothing catches end every rank, after its traceback."""
    report, process = sys.excepthook, os.getpid()

    def hook(*failure: Any) -> None:
        try:
            report(*failure)
        finally:
            if os.getpid() == process:
                _abort(_INTERRUPTED if failure[0] is KeyboardInterrupt else "")

    if launcher.is_launched():
        sys.excepthook = hook
