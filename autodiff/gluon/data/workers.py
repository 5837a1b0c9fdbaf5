"""Running a function on a stream of tasks in other processes or threads, with the results in order."""

from __future__ import annotations

import collections
import concurrent.futures
import contextlib
import itertools
import multiprocessing
import multiprocessing.connection
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Generator, Iterable
from typing import Any, Protocol

from autodiff.core.device_arrays import HOST
from autodiff.core.devices import current_device
from autodiff.core.errors import MXNetError
from autodiff.core.modes import modes, switched
from autodiff.gluon.data.daemon_pool import DaemonPool
from autodiff.gluon.data.worker_seeds import WorkerSeeds

# A fork needs no pickling and no `__main__` guard, and the compiler and the thread pool have fork handlers.
# Elsewhere, system libraries do not survive one.
_START_METHOD = "fork" if sys.platform == "linux" else "spawn"
_parent_ends: weakref.WeakSet[Any] = weakref.WeakSet()


class WorkerError(MXNetError):
    """A worker of a DataLoader died, took too long, or raised something that cannot be passed on."""


class Workers(Protocol):
    """Something that works on tasks in the background."""

    def submit(self, task: Any) -> Callable[[], Any]:
        """Start a task. The function that is returned waits for its result."""

    def stop(self) -> None:
        """Drop the tasks that remain."""


def in_order(start: Callable[[], Workers], tasks: Iterable[Any], ahead: int) -> Generator[Any]:
    """The result of each task, with `ahead` more under way. The workers last until this ends or is dropped."""
    tasks = iter(tasks)
    first = list(itertools.islice(tasks, ahead))
    workers = start()
    try:
        pending = collections.deque(map(workers.submit, first))
        for task in tasks:
            pending.append(workers.submit(task))
            yield pending.popleft()()
        while pending:
            yield pending.popleft()()
    finally:
        workers.stop()


def too_slow(timeout: float | None) -> WorkerError:
    """The error for a batch that did not come in time."""
    return WorkerError(f"DataLoader: a batch took more than {timeout} seconds. Raise timeout, or try num_workers=0.")


def _switches() -> dict[str, bool]:
    return {"np_shape": modes.np_shape, "np_array": modes.np_array, "recording": False, "training": False}


class Threads:
    """Workers that share this process, and so its random generators."""

    def __init__(self, function: Callable[[Any], Any], count: int, timeout: float | None) -> None:
        self._function, self._timeout = switched(device=modes.device, **_switches())(function), timeout
        self._pool = DaemonPool(count)

    def submit(self, task: Any) -> Callable[[], Any]:
        """Start a task. The function that is returned waits for its result."""
        future = self._pool.submit(self._function, task)

        def result() -> Any:
            if not concurrent.futures.wait([future], self._timeout).done:
                raise too_slow(self._timeout)
            return future.result()

        return result

    def stop(self) -> None:
        """Drop the tasks that have not begun."""
        self._pool.stop()


class Processes:
    """Workers that take tasks in turn. Each task gets seeds of its own, whichever worker runs it."""

    def __init__(self, function: Callable[[Any], Any], count: int, timeout: float | None) -> None:
        self._timeout, self._owner, self._numbers = timeout, os.getpid(), itertools.count()
        self._workers: list[tuple[Any, Any]] = []
        seeds = WorkerSeeds(function)
        context: Any = multiprocessing.get_context(_START_METHOD)
        try:
            for _ in range(count):
                ours, theirs = context.Pipe()
                _parent_ends.add(ours)
                process = context.Process(target=_serve, args=(theirs, function, seeds, _switches()), daemon=True)
                with theirs:
                    process.start()
                self._workers.append((process, ours))
        except BaseException:
            self.stop()
            raise

    def submit(self, task: Any) -> Callable[[], Any]:
        """Start a task. The function that is returned waits for its result."""
        number = next(self._numbers)
        process, connection = self._workers[number % len(self._workers)]
        with contextlib.suppress(ConnectionError):  # a death is reported in its turn, after the batches before it
            connection.send((number, task))
        return lambda: self._receive(process, connection)

    def _receive(self, process: Any, connection: Any) -> Any:
        ready = multiprocessing.connection.wait([connection, process.sentinel], self._timeout)
        if not ready:
            raise too_slow(self._timeout)
        try:
            if not connection.poll():
                raise EOFError
            message = connection.recv_bytes()
        except (EOFError, OSError):
            process.join(5)
            code = process.exitcode or 0
            how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            raise WorkerError(
                f"DataLoader: a worker {how}. It may have run out of memory; num_workers=0 shows other causes."
            ) from None
        result, error = pickle.loads(message)
        if error is not None:
            raise error
        return result

    def stop(self) -> None:
        """End the processes, and wait until they are gone."""
        if os.getpid() != self._owner:
            return
        for process, connection in self._workers:
            process.kill()
            connection.close()
        while self._workers:
            self._workers.pop()[0].join()


def _serve(connection: Any, function: Callable[[Any], Any], seeds: WorkerSeeds, switches: dict[str, bool]) -> None:
    """A worker's life. Threads do its reading and writing, so that a full pipe blocks neither side."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then stops its workers
    for inherited in list(_parent_ends):
        inherited.close()  # or a dead parent's pipes would stay open
    tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
    results: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    for ends in ((connection.recv, tasks.put), (results.get, connection.send_bytes)):
        threading.Thread(target=_relay, args=ends, daemon=True).start()
    vars(modes).update(switches, tracer=None)
    if current_device()._backend is not HOST:  # which a forked process cannot use
        modes.device = None
    if multiprocessing.get_start_method() == "spawn":
        seeds.adopt_imported(function)
    while True:
        number, task = tasks.get()
        seeds.start_task(number)
        try:
            message = pickle.dumps((function(task), None), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            message = _pickled_failure(error)
        sys.stdout.flush()  # this process will be killed, not ended
        results.put(message)


def _relay(take: Callable[[], Any], give: Callable[[Any], None]) -> None:
    try:
        while True:
            give(take())
    finally:
        os._exit(1)  # the parent is gone


def _pickled_failure(error: Exception) -> bytes:
    report = f"In a DataLoader worker:\n{traceback.format_exc()}"
    try:
        error.add_note(report)
        message = pickle.dumps((None, error))
        pickle.loads(message)
    except Exception:
        return pickle.dumps((None, WorkerError(report)))
    return message
