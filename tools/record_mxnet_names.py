"""Add the public functions of the installed MXNet, and their parameters, to tests/fixtures/mxnet_names.json.

Run it once with MXNet 1.9.1 and once with 2.0.0b1.
"""

import functools
import inspect
import json
import re
from pathlib import Path

import mxnet as mx

SPACES = (
    "np np.linalg np.random np.ndarray npx npx.image npx.random nd nd.contrib nd.image nd.linalg nd.random nd.NDArray"
)
HELPERS = ("mxnet.base", "mxnet.util", "mxnet.context", "mxnet.device", "mxnet.dlpack", "mxnet.image", "mxnet._")


def is_disabled(method):
    """Whether a method only says that it is absent, as those of `nd` arrays do on `np` arrays."""
    try:
        method(mx.np.ones(1))
    except Exception as error:
        return isinstance(error, AttributeError | NotImplementedError)
    return False


def is_public(space, name, function):
    """Whether this is one of MXNet's operators or array functions, and not something that the module imported."""
    module = getattr(function, "__module__", None) or "mxnet"
    if name.startswith("_") or not callable(function) or inspect.isclass(function) or module.startswith(HELPERS):
        return False
    if re.match("backward_|get_.*(index|oshape)|indexing_key", name) or (space, name) == ("nd.contrib", "uniform"):
        return False
    if space == "np.ndarray" and is_disabled(function):
        return False
    # The generated `nd` operators give their module as plain "ndarray".
    return module.startswith(("mxnet", "ndarray")) or (module.startswith("numpy") and space.startswith("np"))


def parameters(function):
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return ""
    return " ".join("*" if p.kind is p.VAR_POSITIONAL else p.name for p in found if p.kind is not p.VAR_KEYWORD)


path = Path(__file__).parents[1] / "tests/fixtures/mxnet_names.json"
names = json.loads(path.read_text()) if path.exists() else {}
for space in SPACES.split():
    module = functools.reduce(getattr, space.split("."), mx)
    for name in dir(module):
        if is_public(space, name, function := getattr(module, name)):
            spelled = parameters(function).removesuffix("out name").strip()
            names.setdefault(f"{space}.{name}", {})[mx.__version__] = spelled
lines = [f"{json.dumps(name)}: {json.dumps(versions)}" for name, versions in sorted(names.items())]
path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
