"""`Guards`: one generated function that checks the Python state which a trace read.

It starts from weak references and follows the paths that the traced code could, so it keeps nothing alive. Its text
holds only our own words and numbered names.
"""

from __future__ import annotations

import collections
import operator
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from autodiff.core.sources import Source

MISSING = object()


class Place(NamedTuple):
    """Where some state lies, as the user would write it, and the line that names it."""

    title: str
    source: Source | None
    is_number: bool = False

    def within(self, suffix: str, source: Source | None = None) -> Place:
        """The place of a part of it."""
        return Place(self.title + suffix, source or self.source)


class Guards:
    """`failure()` is 0 if all is as it was, and otherwise the number of a place.

    `failure(found)` also appends the numbers that may change to a list.
    """

    def __init__(self, failure: Callable[..., int], places: Sequence[Place]) -> None:
        self.failure = failure
        self._places = places

    def __len__(self) -> int:
        return len(self._places)

    def changed(self) -> Place | None:
        """The first place that has changed."""
        number = self.failure()
        if number < 0:
            return Place("something that it reads", None)
        return self._places[number - 1] if number else None


class GuardWriter:
    """Collects the lines of that function. Expressions are text, made of the names that it gives out."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._places: list[Place] = []
        self._constants: dict[str, object] = {
            "__name__": __name__,
            "missing": MISSING,
            "nowhere": collections.deque(maxlen=0),
            "same": is_same,
            "all_same": are_same,
        }

    def __len__(self) -> int:
        return len(self._places)

    def constant(self, item: object) -> str:
        """An expression for `item`, which is kept alive."""
        name = f"c{len(self._constants)}"
        self._constants[name] = item
        return name

    def weakly(self, item: object) -> str:
        """An expression for `item` that is None once it is gone, if it allows that."""
        try:
            return f"{self.constant(weakref.ref(item))}()"
        except TypeError:
            return self.constant(item)

    def variable(self, expression: str) -> str:
        """A name for what `expression` gives."""
        name = f"v{len(self._lines)}"
        self._lines.append(f"{name} = {expression}")
        return name

    def require(self, condition: str, place: Place) -> None:
        """Add a guard."""
        self._places.append(place)
        self._lines.append(f"if not ({condition}): return {len(self._places)}")

    def give(self, expression: str, kind: type, place: Place) -> None:
        """Require a number of this `kind`, and hand it to the caller."""
        self.require(f"type(x := {expression}) is {self.constant(kind)}", place)
        self._lines.append("found.append(x)")

    def guards(self) -> Guards | None:
        """The function so far; None if there is nothing to check."""
        if not self._places:
            return None
        body = "".join(f"  {line}\n" for line in self._lines)
        namespace: dict[str, Any] = dict(self._constants)
        exec(f"def failure(found=nowhere):\n try:\n{body} except Exception: return -1\n return 0", namespace)
        return Guards(namespace.pop("failure"), list(self._places))


def is_same(found: Any, value: Any) -> bool:
    """Whether `found` would do for an immutable `value`. 1, 1.0 and True differ, as do 0.0 and -0.0."""
    if type(found) is not type(value):
        return False
    if type(value) is tuple:
        return are_same(found, value)
    if type(value) in (int, str, bytes):
        return bool(found == value)
    return repr(found) == repr(value)


def are_same(found: Collection[Any], values: Sequence[Any]) -> bool:
    """`is_same` for each item, in order."""
    if len(found) != len(values):
        return False
    return all(map(operator.is_, found, values)) or all(map(is_same, found, values))
