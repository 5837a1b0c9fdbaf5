"""Add the installed MXNet's modules, with their classes, methods and functions, to tests/fixtures/mxnet_api.json.

Run it once with MXNet 1.9.1 and once with 2.0.0b1. tools/record_mxnet_names.py records the operators' parameters.
"""

import importlib
import inspect
import json
import pkgutil
import sys
from pathlib import Path

import mxnet as mx

SCRIPTS = ("mxnet.onnx.setup",)  # which run when they are imported


def is_public(path):
    return not any(part.startswith(("_", "gen_", "libmxnet", "libtvm")) for part in path.split("."))


def own_members(cls):
    """Its public methods and properties, but for those that a base has."""
    members = [name for name, member in vars(cls).items() if hasattr(member, "__get__") and is_public(name)]
    return [name for name in members if not any(hasattr(base, name) for base in cls.__bases__)]


def shortest_path(module, name):
    """The outermost package that passes the name on."""
    package = sys.modules[module.__name__.rpartition(".")[0]]
    if package is not mx and vars(package).get(name) is vars(module)[name]:
        return shortest_path(package, name)
    return module.__name__.removeprefix("mxnet.")


def names_in(module):
    for name, thing in list(vars(module).items()):
        is_defined_here = (inspect.isclass(thing) or inspect.isfunction(thing)) and thing.__module__ == module.__name__
        if is_defined_here and is_public(name) and name in getattr(module, "__all__", [name]):
            members = own_members(thing) if inspect.isclass(thing) else ()
            yield shortest_path(module, name), {name, *[f"{name}.{member}" for member in members]}


path = Path(__file__).parents[1] / "tests/fixtures/mxnet_api.json"
modules = json.loads(path.read_text()) if path.exists() else {}
for found in pkgutil.walk_packages(mx.__path__, "mxnet."):
    if is_public(found.name) and found.name not in SCRIPTS:
        for key, names in names_in(importlib.import_module(found.name)):
            modules[key] = " ".join(sorted(names.union(modules.get(key, "").split())))
path.write_text(json.dumps(modules, indent=0, sort_keys=True) + "\n")
