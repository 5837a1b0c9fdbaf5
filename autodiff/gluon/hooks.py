"""The handle that registering a hook gives back."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, Self

from autodiff.core.errors import ArgumentTypeError


class HookHandle:
    """Removes a hook, on `detach()` or at the end of a `with` block."""

    def __init__(self, block: object, table: str, hook: Callable[..., Any]) -> None:
        if not callable(hook):
            raise ArgumentTypeError(f"a hook must be a function, got {type(hook).__name__}.")
        self._block, self._table, self._key = weakref.ref(block), table, object()
        setattr(block, table, {**getattr(block, table), self._key: hook})

    def detach(self) -> None:
        """Stop calling the hook."""
        if (block := self._block()) is not None:
            setattr(block, self._table, {k: v for k, v in getattr(block, self._table).items() if k is not self._key})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()
