"""What a test runs in: the default device, the environment, and another try."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from autodiff.core.devices import Device, current_device, num_gpus, usable
from autodiff.core.errors import ArgumentError
from autodiff.core.modes import modes

__all__ = [
    "default_context", "default_device", "default_dtype", "discard_stderr", "environment", "list_gpus", "retry",
    "set_default_context", "set_default_device",
]  # fmt: skip


def set_default_device(ctx: Device) -> None:
    """Make a device this thread's default."""
    modes.device = usable(ctx)


default_context = default_device = current_device
set_default_context = set_default_device


def default_dtype() -> type:
    """The dtype of arrays that are given none."""
    return np.float32


def list_gpus() -> range:
    """The numbers of the usable GPUs."""
    return range(num_gpus())


def _set_variables(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextlib.contextmanager
def environment(name: str | Mapping[str, str | None], value: str | None = None) -> Iterator[None]:
    """Set one environment variable, or a dict of them, inside a block. None removes one."""
    wanted = {name: value} if isinstance(name, str) else name
    before = {key: os.environ.get(key) for key in wanted}
    try:
        _set_variables(wanted)
        yield
    finally:
        _set_variables(before)


@contextlib.contextmanager
def discard_stderr() -> Iterator[None]:
    """Drop what Python code writes to standard error inside a block."""
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stderr(nowhere):
        yield


def retry(n: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator that gives a test `n` tries to pass its assertions."""
    if n < 1:
        raise ArgumentError(f"retry: give at least one try, got {n}.")

    def decorate(test: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(test)
        def patient(*args: Any, **kwargs: Any) -> Any:
            for _ in range(n - 1):
                with contextlib.suppress(AssertionError):
                    return test(*args, **kwargs)
            return test(*args, **kwargs)

        return patient

    return decorate
