"""Dicts that serve as caches, and are kept from growing without end."""

from __future__ import annotations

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
