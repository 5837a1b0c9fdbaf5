"""What is known to depend on its arguments alone. Anything else that cannot be guarded keeps a call eager."""

from __future__ import annotations

import _thread
import collections
import datetime
import decimal
import enum
import functools
import pathlib
import random
import re
import types
from typing import Any

import numpy as np

from autodiff.core.devices import Device
from autodiff.core.sources import PACKAGE

# Python code that is not looked into. Those that are `REFLECTIVE` read attributes without naming them.
REFLECTIVE = ("copy", "copyreg", "dataclasses", "inspect", "json", "pickle", "pprint")
_TRUSTED = (
    PACKAGE, "abc", "collections", "contextlib", "enum", "functools", "numbers", "numpy", "re", "scipy.linalg",
    "scipy.special", "threading", "typing", "typing_extensions", "weakref", *REFLECTIVE,
)  # fmt: skip
# Code that may do as it likes, with all that it calls: Python itself does this work only once.
ONCE = ("_frozen_importlib", "importlib", "linecache", "warnings", "_py_warnings")
# Code that hands work to another thread or process, whose result may come back.
CONCURRENT = ("asyncio", "concurrent", "multiprocessing", "queue", "subprocess")
# Names that reach attributes which are not named.
REFLECTION = {
    "__dict__", "__getattribute__", "__match_args__", "__setattr__", "attrgetter", "delattr", "dir", "format_map",
    "getattr", "hasattr", "methodcaller", "setattr", "vars",
}  # fmt: skip

_PURE_C = (
    "_abc", "_bisect", "_collections", "_contextvars", "_functools", "_heapq", "_operator", "_sre", "_string",
    "_struct", "_warnings", "_weakref", "builtins", "cmath", "collections", "decimal", "itertools", "math", "numpy",
    "re", "scipy.linalg", "scipy.special", "types", "typing", "unicodedata",
)  # fmt: skip
_WORLD = ("_io", "_random", "_socket", "io", "nt", "posix", "time")
_IMPURE_NAMES = {"breakpoint", "fromfile", "input", "print", "tofile"}
_UNSEEN_NAMES = {"__import__", "eval", "exec", "globals"}  # what they reach is not guarded
_HARMLESS_NAMES = {"fspath", "get_ident", "getrecursionlimit", "intern", "_getframe", "_getframemodulename"}
_LOCKS = (_thread.LockType, _thread.RLock)

_VALUES = (int, float, complex, str, bytes, types.NoneType, types.EllipsisType, range, np.number, np.bool_, np.str_)
_FIXED = (
    enum.Enum, np.dtype, np.ufunc, Device, re.Pattern, pathlib.PurePath, decimal.Decimal, datetime.date,
    datetime.timedelta, types.CodeType, types.GenericAlias, types.UnionType, types.MemberDescriptorType,
    types.GetSetDescriptorType, types.MethodDescriptorType, types.WrapperDescriptorType,
    types.ClassMethodDescriptorType, type(vars(collections.namedtuple("_", "x"))["x"]), np.finfo, np.iinfo,
    types.NotImplementedType, random.Random, *_LOCKS,
)  # fmt: skip
_TRANSPARENT_BASES = (
    object, types.SimpleNamespace, _thread._local, list, tuple, dict, set, frozenset, collections.deque,
    collections.OrderedDict, collections.defaultdict, functools.partial,
)  # fmt: skip
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8  # of `type.__flags__`


@functools.lru_cache(maxsize=4096)
def is_within(module: str | None, packages: tuple[str, ...]) -> bool:
    """Whether the module of this name is one of `packages`, or lies in one."""
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


@functools.lru_cache(maxsize=4096)
def is_trusted(module: str | None) -> bool:
    """Whether the Python code of this module needs no guards."""
    return is_within(module, _TRUSTED) or str(module).startswith("namedtuple_")


def module_of(function: Any) -> str:
    """Where a function that is written in C comes from."""
    owner = getattr(function, "__self__", None)
    if owner is None or isinstance(owner, types.ModuleType):
        return str(getattr(function, "__module__", None) or getattr(owner, "__name__", None))
    kinds = [*(owner.__mro__ if isinstance(owner, type) else ()), *type(owner).__mro__]
    return next((kind.__module__ for kind in kinds if function.__name__ in vars(kind)), kinds[0].__module__)


def touches_the_world(function: Any) -> bool:
    """Whether this C function is a clock, a generator, or reads or writes a file."""
    name = function.__name__
    return name in _IMPURE_NAMES or (name not in _HARMLESS_NAMES and module_of(function) in _WORLD)


def is_pure(function: Any) -> bool:
    """Whether this C function reads and changes nothing but its arguments."""
    name = getattr(function, "__name__", "")
    if name in _HARMLESS_NAMES or isinstance(getattr(function, "__self__", None), _LOCKS):
        return True
    return name not in _IMPURE_NAMES | _UNSEEN_NAMES and is_within(module_of(function), _PURE_C)


def is_value(item: object) -> bool:
    """Whether `item` never changes, and an equal one of its type would do as well."""
    kind = type(item)
    if kind is tuple or kind is frozenset:
        return all(map(is_value, item))  # type: ignore[call-overload]
    if isinstance(item, slice):
        return is_value((item.start, item.stop, item.step))
    return issubclass(kind, _VALUES) and not hasattr(item, "__dict__")


def is_fixed(item: object) -> bool:
    """Whether `item` has no state that can be read, other than by a C call that is judged by itself."""
    return type(item) is object or issubclass(type(item), _FIXED)


def is_written_in_c(kind: type) -> bool:
    """Whether this class itself is, whatever its bases are."""
    if not kind.__flags__ & _HEAP_TYPE or kind.__flags__ & _IMMUTABLE_TYPE:
        return True
    return isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)


def has_hidden_state(kind: type) -> bool:
    """Whether its instances hold more than items and attributes, as an iterator or a file does."""
    if issubclass(kind, (*_VALUES, BaseException)):
        return False
    return any(
        is_written_in_c(base) and base not in _TRANSPARENT_BASES and base.__module__ != "typing"
        for base in kind.__mro__
    )
