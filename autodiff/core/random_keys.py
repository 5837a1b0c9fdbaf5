"""The seedable source of keys. A random operator is a pure function of the key it draws."""

from __future__ import annotations

import os
import threading

import numpy as np

from autodiff.core.dtypes import Data

# SplitMix64 (Steele, Lea and Flood, 2014): an increment, then three rounds of xor-shift and multiply.
INCREMENT = 0x9E3779B97F4A7C15
ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
_MASK = 2**64 - 1


def _mix(bits: int) -> int:
    for shift, factor in ROUNDS:
        bits = (bits ^ bits >> shift) * factor & _MASK
    return bits


class KeySource:
    """A counter-based generator whose whole state is one integer."""

    def __init__(self) -> None:
        self.state = int.from_bytes(os.urandom(8))
        self._new_lock()

    def _new_lock(self) -> None:
        self._lock = threading.Lock()

    def seed(self, seed: int) -> None:
        """Restart the series of keys."""
        self.state = _mix(seed + INCREMENT & _MASK)

    def draw(self, count: int) -> Data:
        """The next `count` keys; drawing them one by one gives the same series."""
        start = self.reserve(count)
        return np.array([_mix(start + step * INCREMENT & _MASK) for step in range(1, count + 1)], np.uint64)

    def reserve(self, count: int) -> int:
        """The state from which a program derives up to `count` keys itself."""
        with self._lock:
            start = self.state
            self.state = start + count * INCREMENT & _MASK
        return start

    def settle(self, start: int, count: int, used: int) -> None:
        """Give back the rest of a reservation, unless another thread has drawn since."""
        with self._lock:
            if self.state == start + count * INCREMENT & _MASK:
                self.state = start + used * INCREMENT & _MASK

    def take_back(self, count: int) -> None:
        """Undo a draw whose keys were not used."""
        with self._lock:
            self.state = self.state - count * INCREMENT & _MASK


keys = KeySource()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=keys._new_lock)
