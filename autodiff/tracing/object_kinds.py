"""How each kind of Python object is guarded: by its identity, by what it holds, or not at all."""

from __future__ import annotations

import gc
import itertools
import sys
import types
import weakref

from autodiff.core.sources import PACKAGE, is_users
from autodiff.engine.array import Array
from autodiff.tracing import purity
from autodiff.tracing.bytecode import nested_code
from autodiff.tracing.state import Stateful, Traceable, Variable

ENTRY_POINTS = ("__call__", "forward", "hybrid_forward")
ALWAYS_NAMED = (*ENTRY_POINTS, "_inner_losses")  # which our own code looks up
_STATELESS = tuple(f"{PACKAGE}.{name}" for name in ("core", "engine", "ndarray", "numpy", "symbol", "tracing"))


def is_known_by_identity(item: object) -> bool:
    """Whether an equal object would not do in its place."""
    kinds = (
        Stateful,
        Variable,
        Traceable,
        Array,
        type,
        types.ModuleType,
        types.FunctionType,
        types.BuiltinFunctionType,
    )
    kind = type(item)
    return (
        issubclass(kind, kinds) or purity.is_fixed(item) or purity.is_within(kind.__module__, (*_STATELESS, "typing"))
    )


def tells_of_changes(value: object) -> bool:
    """Whether it is a block, a parameter or a table of theirs, which need no guard as a block's attribute."""
    return isinstance(value, Stateful | Variable) or (isinstance(value, dict) and "_watchers" in dir(value))


def is_opaque_code(kind: type) -> bool:
    """Whether the methods of this class are not looked into, so that they may read any attribute."""
    return purity.is_trusted(kind.__module__) and kind.__module__ not in ("abc", "numbers", "typing")


def is_the_users_own(module: types.ModuleType) -> bool:
    """Whether it is a script or a file of settings, and no library with thousands of names."""
    name = module.__name__.partition(".")[0]
    return name not in sys.stdlib_module_names and "-packages" not in str(vars(module).get("__file__"))


def patchable(ours: types.ModuleType | type) -> dict[str, object]:
    """What a user may replace in one of our modules, or may have put on one of our classes."""
    members = {name: x for name, x in list(vars(ours).items()) if not name.startswith("_") or name in ALWAYS_NAMED}
    if isinstance(ours, type):
        return {name: value for name, value in members.items() if purity.is_value(value) or _is_users_function(value)}
    return {name: value for name, value in members.items() if is_known_by_identity(value)}


def _is_users_function(value: object) -> bool:
    return isinstance(value, types.FunctionType) and not purity.is_trusted(value.__globals__.get("__name__"))


_class_facts: weakref.WeakKeyDictionary[type, tuple[frozenset[str], frozenset[str]]] = weakref.WeakKeyDictionary()


def _facts_of(kind: type) -> tuple[frozenset[str], frozenset[str]]:
    if kind not in _class_facts:
        bases = [base for base in kind.__mro__ if not is_users(base)]
        declared = {name for base in bases for name in [*vars(base), *getattr(base, "__annotations__", ())]}
        codes = [x.__code__ for base in bases for x in vars(base).values() if isinstance(x, types.FunctionType)]
        used = {name for code in codes for inner in nested_code(code) for name in inner.co_names}
        _class_facts[kind] = (frozenset(declared - set(ALWAYS_NAMED)), frozenset(used))
    return _class_facts[kind]


def bookkeeping(kind: type) -> frozenset[str]:
    """The attributes that our classes declare, as they do their tables and caches."""
    return _facts_of(kind)[0]


def used_by_our_code(kind: type) -> frozenset[str]:
    """The attributes that our own methods of this class name."""
    return _facts_of(kind)[1]


def remembered(memoized: object) -> list[object]:
    """The function behind an `lru_cache`, and the arguments and results that it holds, in a lasting order."""

    def is_bookkeeping(part: object) -> bool:
        links = part.values() if type(part) is dict else [part]
        return part is vars(memoized) or isinstance(part, type) or any(type(x).__module__ == "functools" for x in links)

    return sorted(itertools.filterfalse(is_bookkeeping, gc.get_referents(memoized)), key=id)
