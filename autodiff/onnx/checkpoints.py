"""Exporting a Symbol and its parameters, by MXNet's call."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autodiff import symbol
from autodiff.core.devices import cpu
from autodiff.core.dtypes import FLOAT32, Data, Shape, as_dtype
from autodiff.core.errors import ArgumentError, ArgumentTypeError
from autodiff.engine.flattening import flatten
from autodiff.formats.array_files import load_named_arrays
from autodiff.formats.atomic import Path
from autodiff.gluon import SymbolBlock
from autodiff.gluon.parameter_files import assign, without_roles
from autodiff.ndarray import NDArray
from autodiff.onnx.free_axes import BATCH, FixedSizeError, batch_axes
from autodiff.onnx.model_files import onnx_library, write_model
from autodiff.onnx.networks import Network
from autodiff.primitives import Spec
from autodiff.symbol.nodes import label_names


def _values(params: Any) -> dict[str, Data]:
    if isinstance(params, str | os.PathLike):
        return without_roles(load_named_arrays(params))
    parts = params if isinstance(params, list | tuple) else [params]
    if not all(isinstance(part, Mapping) for part in parts):
        raise ArgumentTypeError(f"params must be a file, a dict of arrays or a list of such dicts, got {params!r:.60}.")
    return {name: data.copy() for part in parts for name, data in without_roles(part).items()}


def _spec(shape: Any, dtype: Any) -> Spec:
    if not isinstance(shape, list | tuple) or not all(isinstance(n, int | np.integer) and n > 0 for n in shape):
        raise ArgumentError(f"an input's shape is {shape!r}. Give a list of shapes, as in [(1, 3, 224, 224)].")
    return Spec(tuple(map(int, shape)), FLOAT32 if dtype is None else as_dtype(dtype))


def checkpoint_network(sym: Any, params: Any, shapes: Sequence[Shape], dtypes: Sequence[Any]) -> Network:
    """A graph whose inputs are the variables that have no value and are no labels, in the graph's order."""
    graph = sym if isinstance(sym, symbol.Symbol) else symbol.load(sym)
    stored, labels = _values(params), label_names(graph._outputs)
    names = [name for name in dict.fromkeys(graph.list_inputs()) if name not in stored and name not in labels]
    if not names or not len(names) == len(shapes) == len(dtypes):
        raise ArgumentError(
            f"the graph's inputs, which are its variables without values, are {names}, and there are "
            f"{len(shapes)} shape(s) and {len(dtypes)} dtype(s). Give one of each for every input."
        )
    block = SymbolBlock(graph, list(map(symbol.var, names)))
    assign(block._variables, stored, cpu(), False, True, True, "saved")
    kinds = [(NDArray, _spec(shape, dtype), cpu()) for shape, dtype in zip(shapes, dtypes, strict=True)]
    description = flatten((tuple(NDArray(np.zeros(1), cpu()) for _ in kinds), {}), [])
    outputs = [re.sub(r"_output(\d*)$", r"\1", name) for name in graph.list_outputs()]
    distinct = len({*outputs, *names}) == len(outputs) + len(names)
    return Network(block, description, kinds, names, outputs if distinct else None)


def _dynamic_axes(shapes: Sequence[Shape], patterns: Any) -> list[dict[int, str]]:
    """The axes that are None or a name. Unnamed ones are the same if they agree in position and in the example."""
    mismatch = ArgumentError(
        f"dynamic_input_shapes {patterns} do not fit {list(shapes)}. Repeat each shape, with None for its free sizes."
    )
    if [len(pattern) if isinstance(pattern, list | tuple) else None for pattern in patterns] != list(map(len, shapes)):
        raise mismatch
    unnamed: dict[tuple[int, int], str] = {}
    found: list[dict[int, str]] = [{} for _ in shapes]
    for named, shape, pattern in zip(found, shapes, patterns, strict=True):
        for axis, (size, given) in enumerate(zip(shape, pattern, strict=True)):
            if given is None:
                name = BATCH if axis == 0 and BATCH not in unnamed.values() else f"size{len(unnamed)}"
                named[axis] = unnamed.setdefault((axis, size), name)
            elif isinstance(given, str):
                named[axis] = given
            elif given != size:
                raise mismatch
    return found


def export_model(
    sym: Any,
    params: Any,
    in_shapes: Sequence[Shape] | None = None,
    in_types: Any = np.float32,
    onnx_file_path: Path = "model.onnx",
    verbose: bool = False,
    dynamic: bool | None = None,
    dynamic_input_shapes: Sequence[Sequence[int | str | None]] | None = None,
    run_shape_inference: bool = False,
    input_type: Any = None,
    input_shape: Sequence[Shape] | None = None,
    large_model: bool = False,
) -> Path:
    """Write a Symbol or its JSON file, with parameters in a dict or a file, as an ONNX file, and give its path.

    `in_shapes` and `in_types`, once called `input_shape` and `input_type`, describe the inputs. By default the first
    axis is free if the graph allows it. `dynamic=False` fixes all sizes, and `dynamic=True` insists on the first axis,
    or on those that are None or a name in `dynamic_input_shapes`. `run_shape_inference` stores the shapes of
    intermediate values, `large_model` puts the weights in a second file, and `verbose` lists the nodes.
    """
    onnx_library()
    shapes, dtypes = input_shape or in_shapes or [], in_types if input_type is None else input_type
    network = checkpoint_network(
        sym, params, shapes, dtypes if isinstance(dtypes, list | tuple) else [dtypes] * len(shapes)
    )
    if dynamic_input_shapes is not None and dynamic is False:
        raise ArgumentError("export_model: dynamic_input_shapes was given with dynamic=False. Leave one of them out.")
    fixed = batch_axes(shapes, None)
    if dynamic_input_shapes is not None:
        axes = _dynamic_axes(shapes, dynamic_input_shapes)
    else:
        axes = fixed if dynamic is False or not shapes[0] else batch_axes(shapes, 0)
    try:
        draft = network.draft(axes, "Name the free axes in dynamic_input_shapes, or pass dynamic=False.")
    except FixedSizeError as obstacle:
        if dynamic or dynamic_input_shapes is not None:
            raise
        warnings.warn(f"export_model: the file serves only inputs of shapes {list(shapes)}. {obstacle}", stacklevel=2)
        draft = network.draft(fixed, "")
    write_model(draft, onnx_file_path, network.title, run_shape_inference, large_model)
    for node in draft.nodes if verbose else ():
        print(f"{', '.join(node.outputs)} = {node.op}({', '.join(node.inputs)})")
    return onnx_file_path
