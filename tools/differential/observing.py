"""Running a small program, and describing what it gave. This runs in MXNet's interpreter too."""

import ast
import collections.abc
import contextlib
import inspect
import os
import tempfile

import numpy as np

_FAMILIES = {
    np.dtype: "dtype",
    type: "class",
    collections.abc.Iterator: "iterator",
    collections.abc.MappingView: "view",
}
_SYNONYMS = {"Context": "Device", "OrderedDict": "dict", "ParameterDict": "dict"}


class Facts(dict):
    """A table of which we may have more entries than MXNet."""


def _is_plain(value):
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str)


def defaults(function):
    """The default of each of a function's parameters."""
    parameters = inspect.signature(function).parameters.values()
    return Facts({x.name: x.default for x in parameters if _is_plain(x.default)})


def attributes(thing):
    """The public attributes that hold plain data."""
    found = Facts()
    for name in dir(thing):
        with contextlib.suppress(Exception):
            if not name.startswith("_") and _is_plain(value := getattr(thing, name)):
                found[name] = value
    return found


def names(thing):
    """The public names of an object."""
    return Facts({name: None for name in dir(thing) if not name.startswith("_")})


def _kind(value):
    """The name of a value's class, without what is an accident of one library or one version of NumPy."""
    for kind, name in _FAMILIES.items():
        if isinstance(value, kind):
            return name
    name = type(value).__name__
    if type(value).__module__ == "numpy":
        return f"numpy.{name.removesuffix('_')}"
    return _SYNONYMS.get(name, name)


def _content(value):
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, type):
        return value.__name__.removesuffix("_")
    if isinstance(value, np.dtype) or _kind(value) == "Device":
        return str(value)
    return value if _is_plain(value) else None


def described(value, place="result"):
    """Yield the place, the kind and the content of a value, and then of each of its parts."""
    if isinstance(value, dict) or _kind(value) == "dict":
        yield place, _kind(value), None if isinstance(value, Facts) else sorted(map(str, value))
        for key, item in value.items():
            yield from described(item, f"{place}[{key!r}]")
    elif isinstance(value, list | tuple):
        yield place, _kind(value), f"{len(value)} long"
        for position, item in enumerate(value):
            yield from described(item, f"{place}[{position}]")
    elif _kind(value) in ("NDArray", "ndarray", "numpy.ndarray"):
        data = value if isinstance(value, np.ndarray) else value.asnumpy()
        yield place, f"{_kind(value)} {data.dtype}{list(data.shape)}", data.ravel().tolist()
    else:
        yield place, _kind(value), _content(value)


def _evaluated(program, scope):
    *statements, last = ast.parse(program).body
    exec(compile(ast.Module(statements, []), "<program>", "exec"), scope)
    return eval(compile(ast.Expression(last.value), "<program>", "eval"), scope)


def observe(mx, case):
    """What a program's last expression gave, or the classes of its error, in a folder and a name scope of its own."""
    legacy = case["path"].endswith(".nd")
    (mx.npx.reset_np if legacy else mx.npx.set_np)()
    mx.random.seed(1)
    np.random.seed(1)
    scope = {"__name__": "program", "mx": mx, "F": mx.nd if legacy else mx.np, "onp": np}
    scope |= {function.__name__: function for function in (attributes, defaults, names)}
    with tempfile.TemporaryDirectory() as folder, mx.name.NameManager():
        os.chdir(folder)
        exec(case["setup"], scope)
        try:
            return {"parts": list(described(_evaluated(case["program"], scope)))}
        except Exception as error:
            message = str(error).strip().rpartition("\n")[2][-160:]
            return {"error": f"{type(error).__name__}: {message}", "classes": [x.__name__ for x in type(error).mro()]}
