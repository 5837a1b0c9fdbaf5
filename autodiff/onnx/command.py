"""The `export` command: a checkpoint to an ONNX file."""

from __future__ import annotations

import argparse
import os

from autodiff.core.dtypes import Shape
from autodiff.onnx.checkpoints import checkpoint_network
from autodiff.onnx.free_axes import batch_axes
from autodiff.onnx.model_files import onnx_library, write_model


def _input(text: str) -> tuple[Shape, str]:
    sizes, _, dtype = text.partition(":")
    try:
        return tuple(map(int, sizes.strip("()[], ").replace("x", ",").split(","))), dtype or "float32"
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is no shape. Write it as 1,3,224,224 or 1,128:int32.") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("symbol", metavar="SYMBOL", help="NAME-symbol.json, or just NAME")
    parser.add_argument("params", metavar="PARAMS", nargs="?", help="the parameters; by default NAME-0000.params")
    parser.add_argument(
        "--shape",
        metavar="SIZES[:DTYPE]",
        type=_input,
        action="append",
        required=True,
        help="an example shape for each input in turn, such as 1,3,224,224 or 1,128:int32",
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="by default NAME.onnx")
    sizes = parser.add_mutually_exclusive_group()
    sizes.add_argument("--batch-axis", metavar="N", type=int, default=0, help="the axis of any size; by default 0")
    sizes.add_argument("--fixed", action="store_true", help="take only the given shapes")


def main(arguments: argparse.Namespace) -> None:
    """Write the file and list its inputs and outputs."""
    name = arguments.symbol.removesuffix(".json").removesuffix("-symbol")
    graph = arguments.symbol if arguments.symbol.endswith(".json") or os.path.isfile(name) else f"{name}-symbol.json"
    output, (shapes, dtypes) = arguments.output or f"{name}.onnx", zip(*arguments.shape, strict=True)
    onnx_library()
    network = checkpoint_network(graph, arguments.params or f"{name}-0000.params", shapes, dtypes)
    axes = batch_axes(shapes, None if arguments.fixed else arguments.batch_axis)
    draft = network.draft(axes, "Check --batch-axis, or pass --fixed for a file that takes only these shapes.")
    write_model(draft, output, network.title)
    print(f"Wrote {output}")
    for role, ports in (("input", draft.inputs), ("output", draft.outputs)):
        for port in ports:
            print(f"  {role} {port.name!r}: {port.dtype} {port.shape}")
