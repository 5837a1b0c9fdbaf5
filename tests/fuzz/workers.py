"""Runs batches of fuzzing in another process, so that a crash is a finding and not the end of the run."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool


class Worker:
    """One process, started again after it dies."""

    def __init__(self, initializer=None):
        self._initializer, self._pool = initializer, None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end()

    def end(self):
        """Let the process go. The next call starts another."""
        if self._pool:
            self._pool.shutdown()
            self._pool = None

    def call(self, function, *arguments):
        """The function's result, or None if the process died."""
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), self._initializer)
        try:
            return self._pool.submit(function, *arguments).result()
        except BrokenProcessPool:
            self._pool = None
            return None
