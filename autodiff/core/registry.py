"""Finding classes by name, as in `Trainer(params, "adam")` and `weight_initializer="zeros"`."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, TypeVar

from autodiff.core.errors import ArgumentError, ArgumentTypeError

__all__ = ["get_alias_func", "get_create_func", "get_register_func", "get_registry"]

Class = TypeVar("Class", bound=type)
_registries: dict[type, dict[str, type]] = {}


def get_registry(base_class: type) -> dict[str, type]:
    """A copy of the classes registered under `base_class`, by lower-case name."""
    return dict(_registries.get(base_class, {}))


def get_register_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """A class decorator that registers subclasses of `base_class` under their names."""

    def register(klass: Class, name: str | None = None) -> Class:
        """Make a class available by name, whatever the case."""
        if not (isinstance(klass, type) and issubclass(klass, base_class)):
            raise ArgumentTypeError(f"{klass!r} cannot be an {nickname}: it must derive from {base_class.__name__}.")
        _registries.setdefault(base_class, {})[(name or klass.__name__).lower()] = klass
        return klass

    return register


def get_alias_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """A maker of class decorators that register further names."""
    register = get_register_func(base_class, nickname)

    def alias(*names: str) -> Callable[[Class], Class]:
        """Make a class available by these names too."""

        def decorate(klass: Class) -> Class:
            for name in names:
                register(klass, name)
            return klass

        return decorate

    return alias


def get_create_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """A function that makes an instance from a registered name."""

    def create(*args: Any, **kwargs: Any) -> Any:
        """Make an instance from a name and arguments, or from their JSON; an instance passes through."""
        name, args = (args[0], args[1:]) if args else (kwargs.pop(nickname), ())
        if isinstance(name, base_class):
            if args or kwargs:
                raise ArgumentError(f"this {nickname} is built already, so it cannot take {[*args, *kwargs]}.")
            return name
        if isinstance(name, str) and name.startswith(("[", "{")):
            try:
                name = json.loads(name)
            except (ValueError, RecursionError):
                raise ArgumentError(f"the {nickname} {name[:80]!r} is not valid JSON.") from None
        if isinstance(name, list | dict):
            match name:
                case [first, dict(settings)]:
                    return create(first, **settings)
                case dict() if nickname in name:
                    return create(**name)
            raise ArgumentError(f'a {nickname} in JSON is ["name", {{arguments}}], got {str(name)[:80]}.')
        known = _registries.get(base_class, {})
        if not isinstance(name, str) or name.lower() not in known:
            raise ArgumentError(f"there is no {nickname} {name!r}. Use one of {', '.join(sorted(known))}.")
        return known[name.lower()](*args, **kwargs)

    return create
