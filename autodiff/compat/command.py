"""`autodiff run`."""

from __future__ import annotations

import argparse
import importlib.util
import os
import runpy
import sys

from autodiff.compat import install_finders


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the arguments of `autodiff run`."""
    parser.usage = "%(prog)s (script.py | -m module) [args ...]"
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as python -m does")
    parser.add_argument("argv", nargs=argparse.REMAINDER, metavar="script.py [args ...]", help="passed on as they are")
    parser.set_defaults(refuse=parser.error)


def main(arguments: argparse.Namespace) -> None:
    """Run a script or a module as `python` would, with `mxnet` installed."""
    if not arguments.argv:
        arguments.refuse("name the script or the module to run")
    name = arguments.argv[0]
    if not arguments.is_module and not os.path.exists(name):
        arguments.refuse(f"there is no script {name!r}")
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd() if arguments.is_module else os.path.dirname(os.path.realpath(name))
    sys.argv = list(arguments.argv)
    install_finders()
    if not arguments.is_module:
        runpy.run_path(name, run_name="__main__")
    elif name.startswith(".") or not importlib.util.find_spec(name.partition(".")[0]):
        arguments.refuse(f"there is no module {name!r}")
    else:
        runpy.run_module(name, run_name="__main__", alter_sys=True)
