"""What lies behind an array on the tape, for those who look at it without a backward pass."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from autodiff.engine.array import Array
from autodiff.engine.tape import Entry, Leaf, Link, is_live


def entries_behind(array: Array) -> list[Entry]:
    """The live entries that `array` was computed from, oldest first."""
    found: set[Entry] = set()
    pending: list[Link | None] = [array._link]
    while pending:
        link = pending.pop()
        if link and is_live(link) and isinstance(link[0], Entry) and link[0] not in found:
            found.add(link[0])
            pending += link[0].sources
    return sorted(found, key=lambda entry: entry.time)


def leaves_behind(heads: Iterable[Array]) -> Iterator[Leaf]:
    """The variables that the tape links `heads` to."""
    pending = [head._link[0] for head in heads if head._link]
    seen: set[Entry | Leaf] = set()
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            if isinstance(node, Leaf):
                yield node
            else:
                pending += [source[0] for source in node.sources if source]
