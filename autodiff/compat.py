"""Serving `import mxnet` from this package, for programs that cannot be edited; also the `run` command."""

from __future__ import annotations

import argparse
import importlib.machinery
import os
import runpy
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


class _Front(ModuleType):
    """`mxnet` itself, which has all of `autodiff`'s names but a version of its own."""

    def __getattr__(self, name: str) -> Any:
        return getattr(autodiff, name)

    def __dir__(self) -> list[str]:
        return dir(autodiff)


def _resolve(fullname: str) -> str | None:
    return f"autodiff{fullname.removeprefix('mxnet')}" if fullname.startswith("mxnet.") else None


def install() -> None:
    """Make `import mxnet` give this package, and each module below it the very same object as here."""
    present = sys.modules.get("mxnet")
    if isinstance(present, _Front):
        return
    if present is not None:
        raise MXNetError("compat.install: the real mxnet is imported already. Call install() before importing it.")
    front = _Front("mxnet", autodiff.__doc__)
    vars(front).update(
        __version__=MXNET_VERSION,
        __path__=[],
        __package__="mxnet",
        __spec__=importlib.machinery.ModuleSpec("mxnet", None, origin=autodiff.__file__, is_package=True),
        __all__=[name for name in vars(autodiff) if not name.startswith("_")],
    )
    sys.meta_path.insert(0, AliasFinder(_resolve))
    sys.modules["mxnet"] = front
    # Libraries save a device as the path of its class, and load only the path that MXNet has.
    Device.__module__, Device.__qualname__ = "mxnet.context", "Context"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the arguments of `autodiff run`."""
    parser.usage = "%(prog)s script.py [args ...]"
    parser.add_argument("argv", nargs=argparse.REMAINDER, metavar="script.py [args ...]", help="passed on as they are")
    parser.set_defaults(refuse=parser.error)


def main(arguments: argparse.Namespace) -> None:
    """Run a script as `python script.py` would, with `mxnet` installed."""
    if not arguments.argv or not os.path.exists(arguments.argv[0]):
        arguments.refuse(f"there is no script {arguments.argv[0]!r}" if arguments.argv else "name the script to run")
    install()
    sys.argv = list(arguments.argv)
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")
