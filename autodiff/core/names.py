"""Automatic names, such as `dense0` and `fullyconnected3`, counted as MXNet 1.x counts them."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterable

__all__ = ["NameManager", "Prefix", "current"]


class NameManager:
    """Numbers the things of each kind that get no name. `with manager:` makes it this thread's."""

    def __init__(self) -> None:
        self._counter: dict[str, int] = {}

    def get(self, name: str | None, hint: str) -> str:
        """`name` if there is one, else `hint` with the next number."""
        if name:
            return name
        count = self._counter[hint] = self._counter.get(hint, -1) + 1
        return f"{hint}{count}"

    def __enter__(self) -> NameManager:
        _scopes.stack.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _scopes.stack.pop()


class Prefix(NameManager):
    """Puts `prefix` before every name."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        """The prefix, then `name` or the next automatic one."""
        return self._prefix + super().get(name, hint)


class _Scopes(threading.local):
    def __init__(self) -> None:
        self.stack = [NameManager()]


_scopes = _Scopes()


def current() -> NameManager:
    """This thread's name manager."""
    return _scopes.stack[-1]


def common_start(names: Iterable[str]) -> str:
    """The longest text that all of `names` start with."""
    columns = itertools.takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return "".join(letters[0] for letters in columns)
