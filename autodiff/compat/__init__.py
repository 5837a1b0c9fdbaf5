"""Serving `import mxnet` from this package, for programs that cannot be edited."""

from __future__ import annotations

import importlib.abc
import importlib.machinery
import os
import sys
from types import ModuleType
from typing import Any

import autodiff
from autodiff.core.devices import Device
from autodiff.core.errors import MXNetError
from autodiff.public_paths import AliasFinder

__all__ = ["install"]

# Libraries check the version to choose between the two generations, and some refuse anything but 1.x.
MXNET_VERSION = "1.9.1"
# What MXNet loads as it is imported. Libraries look these up in `sys.modules`, or use them without an import.
_LOADED_WITH_MXNET = (
    "attribute", "autograd", "base", "callback", "context", "contrib", "engine", "error", "executor", "gluon",
    "image", "initializer", "io", "kvstore", "log", "lr_scheduler", "metric", "model", "module", "monitor", "name",
    "ndarray", "numpy", "numpy_extension", "operator", "optimizer", "profiler", "random", "recordio", "registry",
    "rnn", "runtime", "symbol", "test_utils", "util", "visualization",
)  # fmt: skip
_FOLDER_FOR_CHILDREN = os.path.join(os.path.dirname(__file__), "on_path")


class _Front(ModuleType):
    """`mxnet` itself, which has all of `autodiff`'s names but a version of its own."""

    def __getattr__(self, name: str) -> Any:
        return getattr(autodiff, name)

    def __dir__(self) -> list[str]:
        return dir(autodiff)


class _FrontFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Makes `mxnet` when it is first imported, since libraries take its presence in `sys.modules` for its use."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if fullname != "mxnet":
            return None
        return importlib.machinery.ModuleSpec(fullname, self, origin=autodiff.__file__, is_package=True)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return _Front(spec.name, autodiff.__doc__)

    def exec_module(self, module: ModuleType) -> None:
        importlib.import_module("multiprocessing.pool")
        for name in _LOADED_WITH_MXNET:
            importlib.import_module(f"mxnet.{name}")
        importlib.import_module("autodiff.compat.pickles").accept_mxnet_pickles()
        public = [name for name in vars(autodiff) if not name.startswith("_")]
        vars(module).update(__version__=MXNET_VERSION, __all__=public)


def _resolve(fullname: str) -> str | None:
    return f"autodiff{fullname.removeprefix('mxnet')}" if fullname.startswith("mxnet.") else None


def install() -> None:
    """Make `import mxnet` give this package, and each module below it the very same object as here.

    That holds in the processes that `multiprocessing` starts, too.
    """
    install_finders()
    importlib.import_module("mxnet")


def install_finders() -> None:
    """As `install`, but leave `mxnet` unimported until the program imports it."""
    if any(isinstance(finder, _FrontFinder) for finder in sys.meta_path):
        return
    if sys.modules.get("mxnet") is not None:
        raise MXNetError("compat.install: the real mxnet is imported already. Call install() before importing it.")
    sys.meta_path[:0] = [_FrontFinder(), AliasFinder(_resolve)]
    if _FOLDER_FOR_CHILDREN not in sys.path:
        sys.path.insert(1, _FOLDER_FOR_CHILDREN)  # programs take the first for their own folder
    # Libraries save a device as the path of its class, and load only the path that MXNet has.
    Device.__module__, Device.__qualname__ = "mxnet.context", "Context"
