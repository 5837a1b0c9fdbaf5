"""Attributes that are computed on first use."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")


class cached_property(functools.cached_property[_T]):  # noqa: TID251
    """As in `functools`, without the lock that Python 3.11 shares among all instances.

    A child forked while another thread held that lock would wait for it for ever.
    """

    def __init__(self, func: Callable[[Any], _T]) -> None:
        super().__init__(func)
        self.lock = contextlib.nullcontext()
