"""The keys and values that attention keeps between the steps of decoding."""

from __future__ import annotations

import dataclasses
from typing import Any

from autodiff import numpy as np
from autodiff import numpy_extension as npx
from autodiff.core.errors import ShapeError
from autodiff.gluon.nn import options

__all__ = ["KVCache"]

_NO_MASK = "KVCache: the mask must be 1 or True at a token and 0 at padding, not what is added to scores."
_FULL = "the KVCache is full. Make it with a larger capacity, or call its grow()."


@dataclasses.dataclass(eq=False, repr=False)
class KVCache:
    """The keys and values that one attention layer has seen, which its `new_cache` makes room for.

    It is all arrays, written in place, so one trace serves every step of decoding.
    """

    keys: Any  # (batch, heads, capacity, features)
    values: Any
    mask: Any  # (batch, capacity): true where a slot holds a token, and not padding or nothing
    length: Any  # how many slots are used

    @classmethod
    def empty(
        cls, batch_size: int, num_heads: int, capacity: int, features: int, dtype: Any = "float32", device: Any = None
    ) -> KVCache:
        """A cache with room for `capacity` tokens of each sequence."""
        shape = (batch_size, num_heads, capacity, features)
        keys, values = (np.zeros(shape, dtype, device=device) for _ in range(2))
        return cls(
            keys, values, np.zeros((batch_size, capacity), bool, device=device), np.zeros((), "int64", device=device)
        )

    @property
    def capacity(self) -> int:
        """How many tokens of each sequence it has room for."""
        return self.keys.shape[2]

    def append(self, keys: Any, values: Any, mask: Any = None) -> Any:
        """Store new tokens, which `mask` tells from padding, and give the slots that they went to."""
        batch_size, num_heads, _, features = self.keys.shape
        count = keys.shape[-2]
        if not keys.shape == values.shape == (batch_size, num_heads, count, features):
            raise ShapeError(
                f"KVCache: keys of shape {keys.shape} and values of shape {values.shape} do not fit a cache of shape "
                f"{self.keys.shape}. Make it with the layer's new_cache, for this batch size."
            )
        if mask is not None and mask.shape != (batch_size, count):
            raise ShapeError(
                f"KVCache: mask has shape {mask.shape}. Give it for the new tokens: {(batch_size, count)}."
            )
        is_valid = npx.constraint_check(self.length + count <= self.capacity, _FULL)
        if mask is not None and mask.dtype != bool:  # npx.attention sees only the stored mask, which is bool
            is_valid = is_valid & npx.constraint_check((mask == 0) | (mask == 1), _NO_MASK)
        slots = (self.length + np.arange(count, dtype="int64")) * is_valid  # so that a trace keeps the checks
        self.keys[:, :, slots] = keys
        self.values[:, :, slots] = values
        self.mask[:, slots] = True if mask is None else mask != 0
        self.length[...] = self.length + count
        return slots

    def grow(self, capacity: int) -> None:
        """Make room for `capacity` tokens in all, in new arrays."""
        more = options.count(self, "capacity", capacity, least=self.capacity) - self.capacity
        self.keys, self.values = (np.pad(x, ((0, 0), (0, 0), (0, more), (0, 0))) for x in (self.keys, self.values))
        self.mask = np.pad(self.mask, ((0, 0), (0, more)))

    def __repr__(self) -> str:
        return f"KVCache(shape={self.keys.shape}, dtype={self.keys.dtype})"


def token_positions(x: Any, mask: Any = None, cache: KVCache | None = None) -> Any:
    """How many tokens come before each of `x`, whose axes start with (batch, length). Padding is not counted."""
    if mask is None:
        positions = np.arange(x.shape[1], dtype="int64")[None]
    else:
        is_token = (mask != 0).astype("int64")
        positions = np.maximum(np.cumsum(is_token, axis=1) - 1, 0)
    return positions if cache is None else positions + cache.mask.sum(axis=1, keepdims=True, dtype="int64")
