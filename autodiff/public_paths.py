"""The module paths that MXNet has, or that pickles name, served from the modules that do those jobs here."""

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
    "_deferred_compute": "deferred_compute",
    "amp.amp": "amp",
    "attribute": "symbol.attributes",
    "base": "legacy.base",
    "callback": "legacy.callback",
    "context": "legacy.device",
    "contrib": "legacy.contrib",
    "contrib.amp": "amp",
    "contrib.nd": "ndarray.contrib",
    "contrib.ndarray": "ndarray.contrib",
    "contrib.onnx": "onnx",
    "contrib.quant": "quantization",
    "contrib.quantization": "quantization",
    "contrib.sym": "symbol.contrib",
    "contrib.symbol": "symbol.contrib",
    "contrib.text.utils": "gluon.contrib.data.vocabulary",
    "contrib.text.vocab": "gluon.contrib.data.vocabulary",
    "device": "legacy.device",
    "error": "core.errors",
    "executor": "symbol.executor",
    "gluon.contrib.cnn": "gluon.nn",
    "gluon.contrib.data.sampler": "gluon.data.sampler",
    "gluon.contrib.data.vision.transforms": "gluon.contrib.data.vision",
    "gluon.contrib.data.vision.transforms.bbox": "gluon.contrib.data.vision",
    "gluon.contrib.nn": "gluon.nn",
    "gluon.contrib.rnn": "gluon.rnn",
    "gluon.nn.basic_layers": "gluon.nn",
    "gluon.nn.conv_layers": "gluon.nn",
    "gluon.probability.block": "gluon.probability",
    "gluon.probability.distributions": "gluon.probability",
    "gluon.probability.transformation": "gluon.probability",
    "gluon.probability.transformation.transformation": "gluon.probability.transformations",
    "gluon.rnn.conv_rnn_cell": "gluon.rnn",
    "gluon.rnn.rnn_cell": "gluon.rnn",
    "gluon.rnn.rnn_layer": "gluon.rnn",
    "image.image": "image",
    "img": "image",
    "init": "initializer",
    "io": "legacy.io",
    "io.io": "legacy.io",
    "kv": "kvstore",
    "log": "legacy.log",
    "lr_scheduler": "optimizer.lr_scheduler",
    "metric": "legacy.metric",
    "mod": "legacy.module",
    "model": "legacy.model",
    "module": "legacy.module",
    "mon": "legacy.monitor",
    "monitor": "legacy.monitor",
    "name": "core.names",
    "nd": "ndarray",
    "nd.image": "operators.image",
    "nd.op": "ndarray",
    "ndarray.image": "operators.image",
    "ndarray.numpy": "numpy",
    "ndarray.numpy_extension": "numpy_extension",
    "ndarray.op": "ndarray",
    "np": "numpy",
    "npx": "numpy_extension",
    "operator": "ndarray.custom",
    "optimizer.contrib": "optimizer.adaptive",
    "optimizer.optimizer": "optimizer",
    "recordio": "image.recordio",
    "registry": "core.registry",
    "rnd": "random",
    "rnn": "legacy.rnn",
    "rnn.io": "legacy.rnn.buckets",
    "rnn.rnn": "legacy.rnn.checkpoints",
    "rnn.rnn_cell": "legacy.rnn",
    "runtime": "legacy.runtime",
    "sym": "symbol",
    "test_utils": "legacy.test_utils",
    "util": "legacy.util",
    "visualization": "viz",
}

# Names that MXNet keeps in a module, and that here are built on it: the module that has each.
PUBLIC_NAMES = {
    "engine": {"bulk": "legacy.bulking", "set_bulk_size": "legacy.bulking"},
    "gluon.block": {"SymbolBlock": "gluon.symbol_block"},
    "gluon.parameter": {"ParameterDict": "gluon.parameter_dict"},
    "image": {"ImageIter": "legacy.io.image_iterators", "ImageDetIter": "legacy.io.image_iterators"},
    "image.detection": {"ImageDetIter": "legacy.io.image_iterators"},
    "legacy.model": {"FeedForward": "legacy.feed_forward"},
}

# Pickles are stored data, and name classes by their modules. For each such module that is gone: where its classes are.
MOVED = {
    "engine.graph": {"Source": "core.sources"},
    "engine.trace_cache": {"TraceCache": "tracing.trace_cache", "Watchers": "tracing.watchers"},
}


class _MovedFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Serves each module in `MOVED`, with just the names that pickles have."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        package, _, rest = fullname.partition(".")
        if package == "autodiff" and rest in MOVED:
            return importlib.machinery.ModuleSpec(fullname, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        for name, home in MOVED[module.__name__.partition(".")[2]].items():
            setattr(module, name, getattr(importlib.import_module(f"autodiff.{home}"), name))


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


def submodule_importer(package: str) -> Callable[[str], Any]:
    """A `__getattr__` for a module that imports a submodule, or an entry of the tables, when it is first used."""

    def submodule(name: str) -> Any:
        if home := PUBLIC_NAMES.get(package.removeprefix("autodiff."), {}).get(name):
            return getattr(importlib.import_module(f"autodiff.{home}"), name)
        if "__path__" in vars(sys.modules[package]):
            try:
                return importlib.import_module(f"{package}.{name}")
            except ModuleNotFoundError as error:
                if error.name != f"{package}.{name}":
                    raise
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return submodule


def name_lister(package: str, others: tuple[str, ...] = ()) -> Callable[[], list[str]]:
    """A `__dir__` for `package` that includes what `submodule_importer` serves, for completion in a notebook."""

    def names() -> list[str]:
        module = sys.modules[package]
        paths = (f"autodiff.{path}".rpartition(".") for path in PUBLIC_PATHS)
        aliases = [name for parent, _, name in paths if parent == package]
        submodules = [found.name for found in pkgutil.iter_modules(module.__path__) if found.name != "__main__"]
        return sorted({*vars(module), *aliases, *submodules, *others})

    return names


def install_public_paths() -> None:
    """Make `import autodiff.nd` and the other paths in the table work."""
    sys.meta_path[:0] = [AliasFinder(_resolve), _MovedFinder()]
