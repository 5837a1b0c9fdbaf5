"""Exporting a block."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from autodiff.core.errors import ArgumentError, ArgumentTypeError
from autodiff.core.modes import switched
from autodiff.engine.array import Array
from autodiff.engine.flattening import Opaque, flatten
from autodiff.formats.atomic import Path
from autodiff.gluon import Block
from autodiff.onnx.free_axes import batch_axes
from autodiff.onnx.model_files import onnx_library, write_model
from autodiff.onnx.networks import Network
from autodiff.primitives import Spec
from autodiff.tracing.free_axes import by_input, checked, is_name, numbered


def _call_to_export(block: Any, inputs: tuple[Any, ...]) -> tuple[Any, list[Any], dict[str, bool]]:
    """The structure of the arguments, their kinds of array, and the modes of the call."""
    if not inputs and (latest := getattr(getattr(block, "_trace_cache", None), "example", None)):
        return latest
    arrays: list[Array] = []
    try:
        description = flatten((inputs, {}), arrays)
    except Opaque as opaque:
        raise ArgumentTypeError(
            f"onnx.export: an input is of type {opaque}. Make it an array with mx.np.array or mx.nd.array."
        ) from None
    if not arrays:
        raise ArgumentError("onnx.export: the inputs are not known. Pass example arrays after the path.")
    return description, [(type(x), Spec(x.shape, x._data.dtype), x._device) for x in arrays], {}


def export(
    block: Block,
    path: Path,
    *inputs: Any,
    batch_axis: int | Sequence[int | None] | None = 0,
    free_axes: Mapping[str, Mapping[int, str]] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
) -> str:
    """Write what `block(*inputs)` predicts as an ONNX file, and give its path.

    Only the shapes and dtypes of the arrays among `inputs` matter; other arguments are fixed at their values. Without
    `inputs`, they are those of a hybridized block's latest call. The arrays are named `data`, or `data0`, `data1` and
    so on, and the results `output` likewise.

    The file takes any size on `batch_axis`, which may also list an axis or None for each array; None fixes all sizes.
    `free_axes` frees others, by input and with a name, as in `{"data": {1: "time"}}`.
    """
    if not isinstance(block, Block) or not isinstance(path, str | os.PathLike):
        got = f"{type(block).__name__} and {type(path).__name__}"
        raise ArgumentTypeError(f"onnx.export: expected a block and a path, got {got}. For a Symbol, use export_model.")
    onnx_library()
    description, kinds, switches = _call_to_export(block, inputs)
    shapes = [spec.shape for _, spec, _ in kinds]
    names = _listed(input_names) or numbered("data", len(kinds))
    if len(names) != len(kinds):
        raise ArgumentError(f"onnx.export: there are {len(kinds)} input array(s), and the names {names}. Name each.")
    axes = batch_axes(shapes, batch_axis)
    declared = by_input(checked(free_axes, "onnx.export"), names, shapes, "onnx.export")
    axes = [batch | named for batch, named in zip(axes, declared, strict=True)]
    network = Network(block, description, kinds, names, _listed(output_names), past_override=not inputs)
    remedy = "Check batch_axis, or pass batch_axis=None and no free_axes for a file that takes the example's shapes."
    with switched(**switches):
        write_model(network.draft(axes, remedy), path, network.title)
    return os.fspath(path)


def _listed(names: Sequence[str] | None) -> list[str]:
    listed = [names] if isinstance(names, str) else list(names or ())
    if not all(map(is_name, listed)):
        raise ArgumentTypeError(f"onnx.export: the names {listed} are not all text. Give a word for each array.")
    return listed
