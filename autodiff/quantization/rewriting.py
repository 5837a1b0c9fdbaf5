"""A graph with int8 operators in place of its dense layers and convolutions."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autodiff import ndarray, symbol
from autodiff.core.devices import current_device
from autodiff.core.dtypes import FLOAT32, Data, is_float
from autodiff.core.errors import ArgumentError
from autodiff.core.modes import switched
from autodiff.engine.array import NUMPY
from autodiff.formats.params import dtype_code
from autodiff.gluon.nn.quantized import quantized_weight
from autodiff.gluon.symbol_block import SymbolBlock
from autodiff.operators.int8_layers import int8_convolution, int8_fully_connected
from autodiff.operators.windows import is_channels_last
from autodiff.quantization.recipes import Recipe
from autodiff.symbol import Symbol
from autodiff.symbol.nodes import family, outputs_of, rewritten, walk
from autodiff.tracing.graph import Node, Output

_OPERATORS = {"FullyConnected": int8_fully_connected, "Convolution": int8_convolution}


def _input(node: Node, position: int) -> Output:
    found = node.inputs[position]
    assert found
    return found


def _is_chosen(node: Node, values: Mapping[str, Any], recipe: Recipe) -> bool:
    if not node.operator or family(node.operator) not in _OPERATORS:
        return False
    source = _input(node, 1).node
    weight = None if source.operator else values.get(str(source.name))
    if weight is None or not is_float(weight._data.dtype):
        return False
    layer = str(source.name).removesuffix("weight").rstrip("._")
    if recipe.excludes([str(node.name), layer], family(node.operator)):
        return False
    channels = weight.shape[-1 if is_channels_last(node.attrs.get("layout")) else 1]
    return recipe.gains(channels, node.attrs.get("num_group", 1))


def _warn_of_unknown_names(nodes: Sequence[Node], recipe: Recipe) -> None:
    """MXNet ignores them, and programs for it list nodes that only its fused graphs have."""
    names = {str(node.name) for node in nodes}
    layers = {name.removesuffix("weight").rstrip("._") for name in names}
    if unknown := set(recipe.exclude_layers or ()) - names - layers:
        warnings.warn(f"{sorted(unknown)} cannot be excluded, since no layer is so named.", stacklevel=5)


def _ranges(
    layers: Sequence[Node], values: Mapping[str, Any], input_names: Sequence[str], recipe: Recipe
) -> dict[Output, Data]:
    """The range of each value that one of the layers reads."""
    observers = {_input(node, 0): recipe.observer(str(node.name)) for node in layers}
    probe = SymbolBlock(Symbol(observers), list(map(symbol.var, input_names)))
    probe.hybridize(False)
    probe._take_values(values, None, ignore_extra=True)
    needed = {str(node.name) for node in walk(observers)}
    with switched(recording=False, training=False, autocast=None):
        for arrays in recipe.batches():
            if missing := needed.intersection(input_names[len(arrays) :]):
                raise ArgumentError(
                    f"a batch of calib_data has {len(arrays)} array(s), and none for {sorted(missing)}."
                )
            unread = [arrays[0]] * (len(input_names) - len(arrays))
            found = probe(*[x.as_in_context(current_device()) for x in arrays[: len(input_names)] + unread])
            for observer, array in zip(observers.values(), found if isinstance(found, list) else [found], strict=True):
                observer.add(array.asnumpy())
    return {source: np.array(recipe.range_of(observer), FLOAT32) for source, observer in observers.items()}


def quantized_graph(
    graph: Symbol, values: Mapping[str, Any], input_names: Sequence[str], recipe: Recipe
) -> tuple[Symbol, dict[str, Any], list[str]]:
    """The new graph, the values of its parameters, and the names of the nodes that changed."""
    nodes = walk(graph._outputs)
    _warn_of_unknown_names(nodes, recipe)
    layers = [node for node in nodes if _is_chosen(node, values, recipe)]
    ranges = _ranges(layers, values, input_names, recipe) if recipe.is_calibrated and layers else {}
    new_values = dict(values)
    weights: dict[Node, list[Output]] = {}

    def variable(name: str, data: Data) -> Output:
        while name in new_values:  # nodes need not have names of their own
            name += "_"
        new_values[name] = ndarray.array(data, dtype=data.dtype)
        notes = {"__dtype__": str(dtype_code(data.dtype)), "__shape__": str(data.shape)}
        return Output(Node(None, name=name, annotations=notes))

    def replace(old: Node, new: Node) -> list[Output] | None:
        if old not in layers:
            return None
        assert old.operator
        source = _input(old, 1).node
        if source not in weights:
            whole, scale = quantized_weight(str(source.name), values[str(source.name)].asnumpy(), recipe.per_channel)
            weights[source] = [variable(f"{source.name}_quantize", whole), variable(f"{source.name}_scale", scale)]
        data_range = variable(f"{old.name}_data_range", ranges[_input(old, 0)]) if ranges else None
        legacy = _OPERATORS[family(old.operator)]
        options = old.attrs | {"activations": recipe.activations, "calibrated": recipe.is_calibrated}
        call = dataclasses.replace(
            new,
            operator=legacy.numpy_twin if old.operator.dialect is NUMPY else legacy,
            inputs=[new.inputs[0], *weights[source], new.inputs[2], data_range],
            attrs={name: options[name] for name in legacy.signature.defaults},
        )
        return outputs_of(call)

    outputs = rewritten(graph._outputs, replace)
    replaced = {node.name for node in weights} - {node.name for node in walk(outputs)}
    kept = {name: array for name, array in new_values.items() if name not in replaced}
    return type(graph)(outputs), kept, [str(node.name) for node in layers]
