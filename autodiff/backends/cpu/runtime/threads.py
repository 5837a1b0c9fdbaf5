"""The thread pool, and the entry to the replay loop that uses it."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import math
import os
import sys
import threading
from pathlib import Path

import numpy as np

from autodiff.backends.cpu.runtime import instruction_format as L
from autodiff.backends.cpu.runtime import linker
from autodiff.compiler.codegen import llvm
from autodiff.core.errors import ArgumentError, UnsupportedError
from autodiff.core.shutdown import after_exit_handlers
from autodiff.distributed import launcher

_MOST_THREADS = 1024
_PATIENCE = 3000  # yields before an idle worker sleeps: a millisecond or two


def available_cores() -> int:
    """The cores this process may use: its affinity, capped by its rank's share of the host and of the CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    ranks = launcher.local_ranks()
    shared = launcher.launcher_cores() if ranks > 1 else cores
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError, ZeroDivisionError):
            quota, period = (int(word) for file in files for word in Path("/sys/fs/cgroup", file).read_text().split())
            shared = min(shared, math.ceil(quota / period)) if quota > 0 else shared
    return min(cores, max(shared // ranks, 1))


def thread_count() -> int:
    """How many threads run a large kernel, the caller included."""
    asked = os.environ.get("AUTODIFF_NUM_THREADS", "").strip()
    if asked and not (asked.isdecimal() and 1 <= int(asked) <= _MOST_THREADS):
        raise ArgumentError(f"AUTODIFF_NUM_THREADS is {asked!r}. Unset it, or give a number from 1 to {_MOST_THREADS}.")
    return int(asked) if asked else available_cores()


def _address(function: object) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


def _require_known_object_layout() -> None:
    probe = (np.zeros(1),)
    item = ctypes.c_int64.from_address(id(probe) + tuple.__basicsize__).value
    if item != id(probe[0]) or ctypes.c_int64.from_address(item + object.__basicsize__).value != probe[0].ctypes.data:
        raise UnsupportedError("compiled code needs a 64-bit CPython. Run without hybridize on this interpreter.")


class Pool:
    """The replay loop's shared state. Workers start with the first Plan that is large enough to share."""

    def __init__(self) -> None:
        _require_known_object_layout()
        self._library = linker.load(
            "replay loop", lambda: importlib.import_module(f"{__package__}.replay_loop").generate()
        )
        self.threads = thread_count()
        self._size = self.threads - 1
        self._words = np.zeros(L.WORKER_RECORDS + L.WORKER_RECORD * self._size, np.int64)
        self._threads: list[threading.Thread] = []
        self._starting = threading.Lock()
        word = ctypes.c_void_p
        self.address = word(self._words.ctypes.data)
        self.replay = ctypes.CFUNCTYPE(word, word, ctypes.py_object, word)(self._library.address)
        self._work = ctypes.CFUNCTYPE(word, word, word, word)(self._library.address)

        # CPython's own locks work on every platform, and need no GIL.
        pause = ctypes.CDLL("kernel32").SwitchToThread if sys.platform == "win32" else ctypes.CDLL(None).sched_yield
        self._new_lock = ctypes.CFUNCTYPE(word)(_address(ctypes.pythonapi.PyThread_allocate_lock))
        self._acquire = ctypes.CFUNCTYPE(None, word, ctypes.c_int)(_address(ctypes.pythonapi.PyThread_acquire_lock))
        release = ctypes.pythonapi.PyThread_release_lock
        self._words[[L.YIELD, L.ACQUIRE, L.RELEASE]] = list(map(_address, (pause, self._acquire, release)))
        self._words[[L.ITEMS_OFFSET, L.DATA_OFFSET]] = tuple.__basicsize__, object.__basicsize__
        self._words[L.PATIENCE] = _PATIENCE if self._size < available_cores() else 0
        self.started = False
        after_exit_handlers(self._stop)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_workers)

    def _record(self, worker: int) -> int:
        return L.WORKER_RECORDS + L.WORKER_RECORD * worker

    def start(self) -> None:
        """Start the workers, or as many as the system allows."""
        with self._starting, contextlib.suppress(RuntimeError):
            self.started = True
            for worker in range(len(self._threads), self._size):
                record = self._record(worker)
                lock = self._new_lock()
                self._acquire(lock, 1)
                self._words[record + L.LOCK], self._words[record + L.ASLEEP] = lock, 0
                address = self._words.ctypes.data + 8 * record
                thread = threading.Thread(target=self._serve, args=(address,), name=f"autodiff-{worker}", daemon=True)
                thread.start()
                self._threads.append(thread)
                self._words[L.WORKERS] = len(self._threads)

    def _serve(self, record: int) -> None:
        self._work(self.address, record, None)  # `self` keeps the code and the words alive

    def _stop(self) -> None:
        with self._starting:
            self._work(self.address, None, None)
        for thread in self._threads:
            thread.join()

    def _forget_workers(self) -> None:
        self._words[[L.BUSY, L.WORKERS, L.UNCLAIMED]] = 0
        self._threads = []
        self._starting = threading.Lock()
        self.started = False


_pools: list[Pool] = []


def the_pool() -> Pool:
    """The process's one pool."""
    with llvm.lock:
        if not _pools:
            _pools.append(Pool())
    return _pools[0]
