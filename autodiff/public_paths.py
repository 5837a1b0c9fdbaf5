"""The module paths that MXNet has, served from the modules that do those jobs here."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import pkgutil
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

# A path below `autodiff`, and the module that it stands for. What lies below a path follows it.
PUBLIC_PATHS = {
    "attribute": "symbol.attributes",
    "callback": "legacy.callback",
    "executor": "symbol.executor",
    "contrib.nd": "ndarray.contrib",
    "contrib.ndarray": "ndarray.contrib",
    "contrib.onnx": "onnx",
    "contrib.sym": "symbol.contrib",
    "contrib.symbol": "symbol.contrib",
    "context": "device",
    "error": "core.errors",
    "gluon.contrib.data.sampler": "gluon.data.sampler",
    "gluon.contrib.nn": "gluon.nn",
    "gluon.contrib.rnn": "gluon.rnn",
    "gluon.nn.basic_layers": "gluon.nn",
    "gluon.nn.conv_layers": "gluon.nn",
    "gluon.rnn.conv_rnn_cell": "gluon.rnn",
    "gluon.rnn.rnn_cell": "gluon.rnn",
    "gluon.rnn.rnn_layer": "gluon.rnn",
    "image.image": "image",
    "img": "image",
    "init": "initializer",
    "io": "legacy.io",
    "io.io": "legacy.io",
    "kv": "kvstore",
    "metric": "legacy.metric",
    "mod": "legacy.module",
    "model": "legacy.model",
    "module": "legacy.module",
    "nd": "ndarray",
    "nd.op": "ndarray",
    "ndarray.op": "ndarray",
    "np": "numpy",
    "npx": "numpy_extension",
    "rnd": "random",
    "sym": "symbol",
    "operator": "ndarray.custom",
    "optimizer.contrib": "optimizer.adaptive",
    "optimizer.optimizer": "optimizer",
    "visualization": "viz",
}


class AliasFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Serves each name that `resolve` maps to another, as the very same module object."""

    def __init__(self, resolve: Callable[[str], str | None]) -> None:
        self._resolve = resolve

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        """A spec for `fullname` if it is an alias of a module that exists."""
        real = self._resolve(fullname)
        if real is None:
            return None
        try:
            module = importlib.import_module(real)
        except ModuleNotFoundError as error:
            if not error.name or not f"{real}.".startswith(f"{error.name}."):
                raise
            return None
        return importlib.machinery.ModuleSpec(fullname, self, loader_state=module)

    def exec_module(self, module: ModuleType) -> None:
        """Put the real module in place of the empty one, which leaves the real one's metadata alone."""
        assert module.__spec__
        sys.modules[module.__name__] = module.__spec__.loader_state


def _resolve(fullname: str) -> str | None:
    package, *parts = fullname.split(".")
    for count in range(len(parts), 0, -1) if package == "autodiff" else ():
        if real := PUBLIC_PATHS.get(".".join(parts[:count])):
            return ".".join([package, real, *parts[count:]])
    return None


def submodule_importer(package: str) -> Callable[[str], ModuleType]:
    """A `__getattr__` for `package` that imports a submodule, or a path in the table, when it is first used."""

    def submodule(name: str) -> ModuleType:
        try:
            return importlib.import_module(f"{package}.{name}")
        except ModuleNotFoundError as error:
            if error.name != f"{package}.{name}":
                raise
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return submodule


def name_lister(package: str) -> Callable[[], list[str]]:
    """A `__dir__` for `package` that includes what `submodule_importer` serves, for completion in a notebook."""

    def names() -> list[str]:
        module = sys.modules[package]
        paths = (f"autodiff.{path}".rpartition(".") for path in PUBLIC_PATHS)
        aliases = [name for parent, _, name in paths if parent == package]
        submodules = [found.name for found in pkgutil.iter_modules(module.__path__) if found.name != "__main__"]
        return sorted({*vars(module), *aliases, *submodules})

    return names


def install_public_paths() -> None:
    """Make `import autodiff.nd` and the other paths in the table work."""
    sys.meta_path.insert(0, AliasFinder(_resolve))
