"""The command line."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence

from autodiff import __version__
from autodiff.core.errors import MXNetError

# A command, its module and its summary. The module is imported only to run that command. It has
# `add_arguments(parser)`, and `main(arguments)`.
COMMANDS = {
    "demo": ("autodiff.demo", "train a hybridized network on handwritten digits"),
    "export": ("autodiff.onnx.command", "convert an MXNet checkpoint to ONNX"),
    "inspect": ("autodiff.formats.summary", "summarise a symbol's JSON or a file of arrays"),
    "run": ("autodiff.compat.command", "run a script or a module that imports mxnet, without editing it"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and give its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="autodiff")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, (path, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:
            module = importlib.import_module(path)
            module.add_arguments(command)
    arguments = parser.parse_args(argv)
    try:
        module.main(arguments)
    except (MXNetError, OSError) as error:
        if argv[0] == "run":  # the script's own error, which needs its traceback
            raise
        print(f"autodiff {argv[0]}: {error}", file=sys.stderr)
        return 1
    return 0
