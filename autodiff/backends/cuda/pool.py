"""A GPU's memory pool. Freed blocks are reused at once, which is safe because all work is in one stream."""

from __future__ import annotations

import heapq
from collections.abc import Callable

_LEAST_STEP = 16  # bytes between sizes of block
_STEPS_TO_DOUBLE = 8  # so a block wastes at most an eighth
_IDLE_ALLOWANCE = 1 << 30  # bytes that may always stand idle


class Block:
    """Memory in use, which joins the `idle` heap when dropped. That may be in any thread, so it takes no lock."""

    __slots__ = ("address", "idle")

    def __init__(self, address: int, idle: list[int]) -> None:
        self.address = address
        self.idle = idle

    def __del__(self, push: Callable[[list[int], int], None] = heapq.heappush) -> None:  # bound early, for exit
        if hasattr(self, "idle"):
            push(self.idle, self.address)


def block_size(size: int) -> int:
    """The size of the block that holds `size` bytes."""
    step = max((1 << size.bit_length()) // (2 * _STEPS_TO_DOUBLE), _LEAST_STEP)
    return -(-size // step) * step or step


class Pool:
    """Blocks by size. The lowest address goes first, so a repeated step gets the same ones and its graphs still fit."""

    def __init__(self, allocate: Callable[[int], int], free: Callable[[int], None]) -> None:
        self._allocate, self._free = allocate, free
        self.idle: dict[int, list[int]] = {}  # a heap of addresses for each size
        self.held = 0  # bytes taken from the driver
        self._most_in_use = 0

    def grow(self, size: int) -> int:
        """The address of a new block. Once sizes have changed so that more is idle than was ever used, that goes."""
        idle = sum(each * len(addresses) for each, addresses in list(self.idle.items()))
        self._most_in_use = max(self._most_in_use, self.held - idle + size)
        if idle > max(self._most_in_use, _IDLE_ALLOWANCE):
            self.release()
        address = self._allocate(size)
        self.held += size
        return address

    def release(self) -> None:
        """Give every idle block back to the driver."""
        for size, addresses in list(self.idle.items()):
            while True:
                try:
                    address = addresses.pop()
                except IndexError:
                    break
                self.held -= size
                self._free(address)
