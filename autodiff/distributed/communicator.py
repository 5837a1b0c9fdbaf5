"""`World`: what the ranks of an MPI job do together.

MPI pairs collective calls by their order alone, so ranks that disagree hang or mix unrelated data. Here every exchange
begins with a meeting, at which the ranks compare what they are about to do.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from autodiff.core.dtypes import BOOL, Data, DType, computed_in
from autodiff.core.errors import MissingFileError, RankError
from autodiff.core.modes import quiet

_BUCKET = 2**20  # elements in one message
_WORTH_A_MESSAGE = 2**16  # elements; a larger array is a bucket by itself, and so is not copied
_BUSY_SECONDS = 0.05  # of waiting, after which a rank leaves its core to others

_yield_core: Callable[[], None] = getattr(os, "sched_yield", lambda: time.sleep(0))


class World:
    """The ranks of `mpi`, the module `mpi4py.MPI`; without it, one rank, which has nothing to exchange.

    Every rank must make the same calls in the same order. An `action` says what a call is for, as in "sums gradients".
    Arrays are C-contiguous, and are changed in place.
    """

    def __init__(self, mpi: Any = None, patience: float = 0) -> None:
        self._mpi, self._patience, self._process = mpi, patience, os.getpid()
        self._comm: Any = mpi and mpi.COMM_WORLD.Dup()  # apart from the program's own messages
        self.rank: int = self._comm.Get_rank() if mpi else 0
        self.size: int = self._comm.Get_size() if mpi else 1
        self._lock = threading.RLock()
        self._scratch: dict[DType, Data] = {}
        self._unfinished: Any = None  # a request that was given up on; it keeps its buffers alive

    def is_usable(self) -> bool:
        """Whether MPI still runs, and this is the rank's own process and no fork of it."""
        return os.getpid() == self._process and not self._mpi.Is_finalized()

    def meet(self, action: str, details: Sequence[str] = (), patience: float | None = None) -> None:
        """Wait for every rank. If they came for different actions, or with different details, raise on all of them."""
        if self.size == 1:
            return
        if not self.is_usable():
            raise RankError(f"a forked process, or one that has finalised MPI, {action}. Only a running rank can.")
        with self._lock:
            if self._unfinished is not None:
                raise RankError(f"rank {self.rank} gave up on an earlier exchange, so the job cannot go on.")
            story = json.dumps([action, *details]).encode()
            digests = self._gather_equal(action, np.frombuffer(hashlib.sha256(story).digest(), np.uint8), patience)
            if (digests != digests[0]).any():
                raise RankError(_disagreement([json.loads(each) for each in self._gather_bytes(action, story)]))

    def sum(self, action: str, arrays: Sequence[Data], details: Sequence[str] = ()) -> None:
        """Give every rank the sum of each array over the ranks. 16-bit floats are added in float32, then rounded."""
        self._exchange(action, arrays, details, lambda flat: self._comm.Iallreduce(self._mpi.IN_PLACE, flat))

    def spread(self, action: str, arrays: Sequence[Data], details: Sequence[str] = ()) -> None:
        """Give every rank the values of rank 0."""
        self._exchange(action, arrays, details, lambda flat: self._comm.Ibcast(flat.view(np.uint8)))

    def spread_bytes(self, action: str, content: bytes) -> bytes:
        """The `content` of rank 0."""
        length = np.array([len(content)])
        self.spread(action, [length])
        data = np.zeros(length[0], np.uint8) if self.rank else np.frombuffer(bytearray(content), np.uint8)
        self.spread(action, [data])
        return data.tobytes()

    def gather(self, action: str, content: bytes) -> list[bytes]:
        """The `content` of each rank, in order."""
        with self._lock:
            self.meet(action)
            return self._gather_bytes(action, content) if self.size > 1 else [content]

    def on_rank_0(self, action: str, work: Callable[[], bytes | None]) -> bytes:
        """The result of `work`, which rank 0 alone does. If it fails, every rank raises; a missing file stays one."""
        if self.size == 1:
            return work() or b""
        failure, result = None, b""
        if self.rank == 0:
            try:
                result = work() or b""
            except Exception as error:
                failure = error
        own = None if failure is None else (isinstance(failure, FileNotFoundError), str(failure))
        if report := json.loads(self.spread_bytes(action, json.dumps(own).encode())):
            kind = MissingFileError if report[0] else RankError
            raise failure or kind(f"rank 0 {action}, and failed: {report[1]}")
        return self.spread_bytes(action, result)

    def _exchange(
        self, action: str, arrays: Sequence[Data], details: Sequence[str], start: Callable[[Data], Any]
    ) -> None:
        if self.size == 1:
            return
        with self._lock:
            self.meet(action, [*details, *[f"an array of {x.dtype.type.__name__} {x.shape}" for x in arrays]])
            for dtype, pieces in _buckets(arrays):
                if len(pieces) == 1 and pieces[0].dtype == dtype:
                    self._wait(action, start(pieces[0]))
                    continue
                if dtype not in self._scratch:
                    self._scratch[dtype] = np.empty(_BUCKET, dtype)
                edges = [0, *itertools.accumulate(piece.size for piece in pieces)]
                flat = np.concatenate(pieces, out=self._scratch[dtype][: edges[-1]])
                self._wait(action, start(flat))
                for piece, (first, last) in zip(pieces, itertools.pairwise(edges), strict=True):
                    quiet().run(np.copyto, piece, flat[first:last], "unsafe")

    def _gather_equal(self, action: str, own: Data, patience: float | None = None) -> Data:
        rows = np.empty((self.size, own.size), own.dtype)
        self._wait(action, self._comm.Iallgather(own, rows), patience)
        return rows

    def _gather_bytes(self, action: str, content: bytes) -> list[bytes]:
        lengths = self._gather_equal(action, np.array([len(content)]))[:, 0]
        rows = self._gather_equal(action, np.frombuffer(content.ljust(lengths.max()), np.uint8))
        return [row[:length].tobytes() for row, length in zip(rows, lengths, strict=True)]

    def _wait(self, action: str, request: Any, patience: float | None = None) -> None:
        """Poll, because MPI's own wait has no time limit, never sleeps and ignores Ctrl-C."""
        self._unfinished, start, patience = request, time.monotonic(), patience or self._patience
        while not request.Test():
            waited = time.monotonic() - start
            if waited > patience:
                raise RankError(
                    f"rank {self.rank} {action}, and has waited {patience:g} s for the others. "
                    "If they are only slow, raise AUTODIFF_MPI_TIMEOUT."
                )
            if waited < _BUSY_SECONDS:
                _yield_core()
            else:
                time.sleep(min(waited / 1000, 0.005))
        self._unfinished = None


def _buckets(arrays: Sequence[Data]) -> Iterator[tuple[DType, list[Data]]]:
    """Flat pieces of the arrays, in groups that each travel as one message of one dtype."""
    filling: dict[DType, list[Data]] = {}
    filled: dict[DType, int] = {}
    for array in arrays:
        assert array.flags.c_contiguous
        dtype = np.dtype(np.int32) if array.dtype == BOOL else computed_in(array.dtype)
        for start in range(0, array.size, _BUCKET):
            piece = array.reshape(-1)[start : start + _BUCKET]
            if piece.size >= _WORTH_A_MESSAGE:
                yield dtype, [piece]
                continue
            if filled.get(dtype, 0) + piece.size > _BUCKET:
                yield dtype, filling.pop(dtype)
                del filled[dtype]
            filling.setdefault(dtype, []).append(piece)
            filled[dtype] = filled.get(dtype, 0) + piece.size
    yield from filling.items()


def _disagreement(stories: list[list[str]]) -> str:
    """The first difference between the ranks, from each one's action and details."""
    rank, other = next((rank, story) for rank, story in enumerate(stories) if story != stories[0])
    action = stories[0][0]
    if other[0] != action:
        return (
            f"the ranks are out of step: rank 0 {action}, but rank {rank} {other[0]}. Every rank must take the same "
            "number of steps and make the same collective calls; gluon.data.ShardSampler gives equal shares of data."
        )
    pairs = itertools.zip_longest(stories[0], other, fillvalue="nothing more")
    first, second = next(pair for pair in pairs if pair[0] != pair[1])
    return f"the ranks differ as each {action}: rank 0 has {first}, but rank {rank} has {second}. Make them the same."
