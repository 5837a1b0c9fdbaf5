"""`jit`: hybridize for a function."""

from __future__ import annotations

import functools
import inspect
import types
import weakref
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from autodiff.core.caches import remember
from autodiff.core.modes import modes
from autodiff.core.sources import Source
from autodiff.engine.array import ARRAY_TYPES
from autodiff.engine.flattening import Opaque, flatten
from autodiff.gluon.block import HybridBlock
from autodiff.tracing.free_axes import Declared, checked
from autodiff.tracing.trace_cache import TraceCache
from autodiff.transforms.arguments import wrapping

_DATA_TYPES = {list, tuple, dict, int, float, bool}  # beside arrays: these never count as objects
_MOST_CACHES = 32  # for different objects among the arguments
_MOST_MISSES = 8  # after which new objects run eagerly at first sight, since they may never come again


def jit(
    f: Callable[..., Any] | None = None,
    strict: bool = False,
    *,
    free_axes: Mapping[str, Mapping[int, str]] | None = None,
) -> Any:
    """`f`, traced and compiled as a hybridized block's `forward` is. It also serves as `@jit` or `@jit(strict=True)`.

    `f` may record, call `backward` and step a Trainer: all that becomes one Plan. The new function has an `explain`.

    >>> from autodiff import jit, np
    >>> jit(lambda x: 2 * x + 1)(np.array([1, 2]))
    array([3., 5.])
    """
    if f is None:
        return functools.partial(jit, strict=strict, free_axes=free_axes)
    decorate = wrapping(f, "jit")
    caches = _Caches(f, strict, checked(free_axes, "jit"))
    plain = caches.plain.cache

    @decorate
    def compiled(*args: Any, **kwargs: Any) -> Any:
        if modes.tracer is not None:
            return f(*args, **kwargs)
        if not kwargs and {*map(type, args)} - ARRAY_TYPES <= _DATA_TYPES:
            return plain.call(f, args, kwargs)
        (function, cache), positional, named = caches.for_call(args, kwargs)  # `args` keeps the objects alive
        if caches.misses > _MOST_MISSES and not strict:
            return f(*args, **kwargs)
        return cache.call(function, positional, named)

    vars(compiled)["explain"] = caches.explain
    return compiled


class _Cached(NamedTuple):
    function: Callable[..., Any]
    cache: TraceCache


class _Caches:
    """A cache for each choice of the arguments that are objects, such as `self` or a block, which are guarded."""

    def __init__(self, function: Callable[..., Any], strict: bool, free_axes: Declared) -> None:
        self._title = getattr(function, "__name__", type(function).__name__)
        code = getattr(inspect.unwrap(function), "__code__", None)
        source = Source(code.co_filename, code.co_firstlineno) if code else None
        self._new_cache = functools.partial(TraceCache, self._title, strict, source, free_axes=free_axes)
        self.plain = _Cached(function, self._new_cache())
        self.misses = 0  # calls in a row with objects that it had not seen
        self._by_objects: dict[object, _Cached] = {}

    def for_call(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[_Cached, tuple[Any, ...], dict[str, Any]]:
        """The function of the other arguments with its cache, and those arguments."""
        objects = {place: x for place, x in [*enumerate(args), *kwargs.items()] if _is_object(x)}
        if not objects:
            self.misses = 0
            return self.plain, args, kwargs
        key = tuple([(place, id(x)) for place, x in objects.items()])
        found = self._by_objects.get(key)
        self.misses = 0 if found else self.misses + 1
        if found is None:
            drop = functools.partial(self._by_objects.pop, key)
            references = {place: _reference(x, drop) for place, x in objects.items()}
            function = functools.partial(_with_objects, self.plain.function, references)
            found = remember(self._by_objects, key, _Cached(function, self._new_cache()), _MOST_CACHES)
        rest = tuple([x for place, x in enumerate(args) if place not in objects])
        return found, rest, {name: x for name, x in kwargs.items() if name not in objects}

    def explain(self, *args: Any, **kwargs: Any) -> Any:
        """What `jit` does with this call: as `Block.explain`."""
        (function, cache), positional, named = self.for_call(args, kwargs)
        block = type(self._title, (HybridBlock,), {"forward": staticmethod(function)})()
        vars(block)["_trace_cache"] = cache
        return block.explain(*positional, **named)


def _is_object(item: object) -> bool:
    """Whether it is the same thing from call to call, and no data."""
    if type(item) in ARRAY_TYPES or isinstance(item, list | tuple | types.MethodType) or hasattr(item, "__array__"):
        return False
    try:
        flatten(item, [])
    except Opaque:
        return type(item) is not dict
    return False


def _reference(item: object, drop: Callable[[Any], object]) -> object:
    try:
        return weakref.ref(item, drop)
    except TypeError:
        return [item]


def _with_objects(function: Callable[..., Any], references: dict[Any, Any], /, *args: Any, **kwargs: Any) -> Any:
    given = list(args)
    for place, reference in references.items():
        item = reference[0] if type(reference) is list else reference()
        if isinstance(place, int):
            given.insert(place, item)
        else:
            kwargs[place] = item
    return function(*given, **kwargs)
