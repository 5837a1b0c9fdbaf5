"""Write docs/api.md from signatures and docstrings: `python -m tools.list_api`."""

import importlib
import inspect
import re
import textwrap
from pathlib import Path

from autodiff.engine.array import Array
from autodiff.engine.operator import Operator
from autodiff.symbol import Symbol

PAGE = Path(__file__).parent.parent / "docs/api.md"

INTRODUCTION = """\
# API reference

The public names below `import autodiff as mx`, each with the first sentence of its docstring; `help()` gives the rest.
[Operators](operators.md) lists the functions of `np`, `npx`, `nd` and `sym` that compute on arrays, and the arrays'
methods of the same names do the same. A method is listed once, with the first class that has it.

`python -m tools.list_api` writes this page.
"""

# Modules by topic. A name is listed in the first module that has it.
TOPICS = {
    "Arrays": "np np.fft npx nd nd.sparse autograd device random",
    "Transforms": "transforms",
    "Gluon": "gluon gluon.nn gluon.rnn gluon.loss gluon.utils gluon.model_zoo.vision",
    "Probability": "gluon.probability gluon.probability.constraint",
    "Transformers": "gluon.model_zoo.text gluon.lora",
    "Training": "init optimizer lr_scheduler gluon.metric gluon.contrib.estimator kv amp contrib.quantization",
    "Data": "gluon.data gluon.data.batchify gluon.data.vision gluon.data.vision.transforms image recordio demo",
    "Text": "gluon.contrib.data contrib.text.vocab contrib.text.embedding",
    "Tools": "testing viz profiler onnx compat error",
    "Symbols and Module": "sym deferred_compute executor mod model rnn mon io callback metric name attribute operator",
    "MXNet's helpers": "test_utils util base registry runtime log",
}
MODULES = " ".join(TOPICS.values()).split()
NAMES_ONLY = TOPICS["MXNet's helpers"].split()
# These are mostly operators. Only what the named files define is listed here.
BESIDES_OPERATORS = {
    "np": ("numpy.multiarray", "numpy.complex_array"),
    "npx": ("numpy_extension.files", "numpy_extension.semantics"),
    "nd": ("ndarray.ndarray", "operators.files", "operators.sharing"),
    "nd.sparse": ("ndarray.sparse.arrays", "ndarray.sparse.creation"),
    "sym": ("symbol.symbol",),
    "random": ("engine.seeding",),
}


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith(("autodiff", "mxnet"))  # `compat` renames a class


def public_names(path):
    """A module's public functions and classes, by name."""
    module = importlib.import_module(f"autodiff.{path}")
    names = getattr(module, "__all__", None) or [name for name in dir(module) if not name.startswith("_")]
    found = {name: getattr(module, name) for name in sorted(names, key=lambda name: (name.lower(), name))}
    return {name: thing for name, thing in found.items() if callable(thing) and is_ours(thing)}


def members(cls):
    """A class's public methods and properties, by name, as the first class to have each one wrote it."""
    found = {}
    for base in reversed(cls.__mro__):
        for name, member in vars(base).items() if is_ours(base) else ():
            function = getattr(member, "__func__", member)
            if not name.startswith("_") and (inspect.isfunction(function) or isinstance(member, property)):
                found.setdefault(name, member)
    return dict(sorted(found.items()))


class Shown(str):
    __repr__ = str.__str__


def plain(parameter):
    """A parameter without its annotation, and with a default that is spelt the same on every machine."""
    default = parameter.default
    if default is not parameter.empty and (callable(default) or inspect.ismodule(default) or " at 0x" in repr(default)):
        default = Shown(getattr(default, "__name__", "..."))
    return parameter.replace(annotation=parameter.empty, default=default)


def arguments(thing, is_method=False):
    if isinstance(thing, property) or (inspect.isclass(thing) and issubclass(thing, BaseException)):
        return ""
    parameters = list(map(plain, inspect.signature(getattr(thing, "__func__", thing)).parameters.values()))
    return str(inspect.Signature(parameters[is_method and not isinstance(thing, staticmethod) :]))


def summary(thing):
    paragraph = " ".join((inspect.getdoc(getattr(thing, "__func__", thing)) or "").split("\n\n")[0].split())
    return re.match(r"(?:`[^`]*`|.)*?(?:\.(?= [A-Z`])|$)", paragraph)[0]


def bullets(things, is_method=False):
    """A line for each thing, with its aliases, and its relatives that differ in a number, as `Conv2D` and `Conv3D`."""
    groups, families = {}, {}
    for name, thing in things.items():
        family = re.sub(r"[\d_]+(bn)?", "", name) if re.search(r"\d", name) else name
        groups.setdefault(families.setdefault(thing, (family, arguments(thing, is_method))), []).append(name)
    for (_, signature), names in groups.items():
        first = max(names, key=lambda name: ("2D" in name, name == getattr(things[name], "__name__", name)))
        others = ", ".join(f"`{name}`" for name in names if name != first)
        likewise = f" Likewise {others}." if others else ""
        yield things[first], f"- `{first}{signature}`: {summary(things[first])}{likewise}"


def method_lines(cls, listed, shown):
    """Lines for the methods of `cls`, but for those that a `listed` base has or that are `shown` already."""
    skipped = {name for base in cls.__mro__[1:] if base in listed for name in members(base)}
    if issubclass(cls, Array | Symbol):
        skipped |= {*public_names("np"), *public_names("nd")} - {"load", "save", "ndim", "shape", "size"}
    own = {name: member for name, member in members(cls).items() if name not in skipped and member not in shown}
    shown.update(own.values())
    return [f"  {line}" for _, line in bullets(own, is_method=True)]


def sections():
    """Each module's entries, without those that an earlier module has, and the set of them all."""
    found, listed = {}, set()
    for path in MODULES:
        files = [f"autodiff.{file}" for file in BESIDES_OPERATORS.get(path, ())]
        found[path] = {
            name: thing
            for name, thing in public_names(path).items()
            if thing not in listed and not isinstance(thing, Operator) and (not files or thing.__module__ in files)
        }
        listed.update(found[path].values())
    return found, listed


def page():
    (entries, listed), shown = sections(), set()
    lines = [INTRODUCTION, "| topic | modules |", "|---|---|"]
    for topic, paths in TOPICS.items():
        links = [f"[`{path}`](#{path.replace('.', '')})" for path in paths.split()]
        lines.append(f"| {topic} | {', '.join(links)} |")
    for path, things in entries.items():
        lines += ["", f"## `{path}`", "", summary(importlib.import_module(f"autodiff.{path}")), ""]
        if path in NAMES_ONLY:
            lines.append(textwrap.fill(" ".join(f"`{name}`" for name in things), 120))
            continue
        for thing, line in bullets(things):
            lines += [line, *(method_lines(thing, listed, shown) if inspect.isclass(thing) else ())]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
