"""A GPU's memory pool. Freed blocks are reused at once, which is safe because all work is in one stream."""

from __future__ import annotations

import heapq
import weakref
from collections.abc import Callable

_LEAST_STEP = 16  # bytes between sizes of block
_STEPS_TO_DOUBLE = 8  # so a block wastes at most an eighth
_IDLE_ALLOWANCE = 1 << 30  # bytes that may always stand idle


class Block:
    """Memory that is in use for as long as this object lives."""

    __slots__ = ("__weakref__", "address")
    address: int


class _Loan(weakref.ref[Block]):
    """Outlives a Block, and says which it was."""

    __slots__ = ("address", "size")
    address: int
    size: int


def block_size(size: int) -> int:
    """The size of the block that holds `size` bytes."""
    step = max((1 << size.bit_length()) // (2 * _STEPS_TO_DOUBLE), _LEAST_STEP)
    return -(-size // step) * step or step


class Pool:
    """Blocks by size. The lowest address goes first, so a repeated step gets the same ones and its graphs still fit.

    One thread at a time may use it, but a Block may die in any. That runs no Python code, which would swallow a Ctrl-C.
    """

    def __init__(self, allocate: Callable[[int], int], free: Callable[[int], None]) -> None:
        self._allocate = allocate
        self._free = free
        self._sizes: dict[int, int] = {}  # of every block, by address
        self._idle: dict[int, list[int]] = {}  # a heap of addresses for each size
        self._loans: dict[int, _Loan] = {}
        self._ended: list[_Loan] = []
        self._most_in_use = 0

    @property
    def held(self) -> int:
        """The bytes taken from the driver."""
        return sum(self._sizes.values())

    def reuse(self, size: int) -> Block | None:
        """An idle block, if there is one."""
        while self._ended:
            loan = self._ended.pop()
            if self._loans.get(loan.address) is loan:  # or it was released meanwhile
                del self._loans[loan.address]
                heapq.heappush(self._idle.setdefault(loan.size, []), loan.address)
        idle = self._idle.get(size)
        return self._lend(heapq.heappop(idle), size) if idle else None

    def grow(self, size: int) -> Block:
        """A new block. Once sizes have changed so that more is idle than was ever used, that goes."""
        idle = sum(each * len(addresses) for each, addresses in self._idle.items())
        self._most_in_use = max(self._most_in_use, self.held - idle + size)
        if idle > max(self._most_in_use, _IDLE_ALLOWANCE):
            self.release()
        address = self._allocate(size)
        self._sizes[address] = size
        return self._lend(address, size)

    def _lend(self, address: int, size: int) -> Block:
        block = Block()
        loan = _Loan(block, self._ended.append)
        block.address = loan.address = address
        loan.size = size
        self._loans[address] = loan
        return block

    def release(self) -> None:
        """Give the driver every block that is not in use, even one that an interrupt left in no list."""
        self._idle.clear()
        for address in list(self._sizes):
            loan = self._loans.get(address)
            if loan is None or loan() is None:
                self._loans.pop(address, None)
                del self._sizes[address]
                self._free(address)
