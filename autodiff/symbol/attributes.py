"""Annotations: the text attributes of a node that its operator does not read, such as `__lr_mult__`."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any, Self

from autodiff.core.errors import ArgumentTypeError

__all__ = ["AttrScope"]

# Each of these is short for the same name between double underscores.
SHORT_KEYS = ("ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage", "profiler_scope")


def full_key(key: str) -> str:
    """The name under which an annotation is stored."""
    return f"__{key}__" if key in SHORT_KEYS else key


def take_annotations(settings: dict[str, Any]) -> dict[str, str]:
    """Remove and return the entries that are annotations by their name."""
    keys = [key for key in settings if full_key(key).startswith("__") and full_key(key).endswith("__")]
    return as_text({key: value for key in keys if (value := settings.pop(key)) is not None})


def as_text(annotations: Mapping[str, Any] | None) -> dict[str, str]:
    """Annotations as text under their full names. An operator's may be any objects."""
    return {full_key(key): str(value) for key, value in (annotations or {}).items()}


def checked(annotations: Mapping[str, str] | None) -> dict[str, str]:
    """Annotations that a user gave, under their full names."""
    for key, value in (annotations or {}).items():
        if not isinstance(value, str):
            raise ArgumentTypeError(f"the attribute {key} must be a string, got {value!r}. Convert it with str().")
    return as_text(annotations)


class AttrScope:
    """A `with` block in which each new Symbol gets these attributes, whose values are strings."""

    def __init__(self, **kwargs: str) -> None:
        self._annotations = checked(kwargs)

    def get(self, attr: Mapping[str, str] | None) -> dict[str, str]:
        """Its attributes, overridden by `attr`."""
        return self._annotations | dict(attr or {})

    def __enter__(self) -> Self:
        _scopes.stack += (scoped(self._annotations),)
        return self

    def __exit__(self, *exception: object) -> None:
        _scopes.stack = _scopes.stack[:-1]


class _Scopes(threading.local):
    stack: tuple[dict[str, str], ...] = ({},)


_scopes = _Scopes()


def scoped(annotations: dict[str, str]) -> dict[str, str]:
    """The annotations of this thread's scopes, overridden by the given ones."""
    return _scopes.stack[-1] | annotations


def current() -> AttrScope:
    """A scope with the attributes that a new Symbol gets in this thread."""
    return AttrScope(**_scopes.stack[-1])
