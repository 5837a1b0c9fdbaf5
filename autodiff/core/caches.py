"""Dicts that serve as caches, and are kept from growing without end."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")


def remember(cache: dict[Key, Item], key: Key, item: Item, most: int) -> Item:
    """Store `item` and give it back. Beyond `most` entries, the oldest go."""
    cache[key] = item
    if len(cache) > most:
        for oldest in list(cache)[:-most]:  # a copy, since another thread may be adding or dropping one too
            cache.pop(oldest, None)
    return item


def forget_stalest(cache: dict[Key, Item], most: int, used_at: Callable[[Item], int]) -> None:
    """Make room for one more entry: if there are `most`, the eighth that was least recently used goes."""
    if len(cache) >= most:
        entries = sorted(cache.copy().items(), key=lambda entry: used_at(entry[1]))
        for key, _ in entries[: len(entries) - most + 1 + most // 8]:
            cache.pop(key, None)
