"""Quantising a network in place, so that it keeps its class, its methods and its Python code."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from autodiff.core.errors import ArgumentError, ArgumentTypeError
from autodiff.core.modes import switched
from autodiff.gluon.block import Block
from autodiff.gluon.eager import eagerly
from autodiff.gluon.nn import Dense
from autodiff.gluon.nn.quantized import quantizable_layers, quantize_in_place, quantized_weight
from autodiff.quantization.ranges import Extremes
from autodiff.quantization.recipes import Recipe, input_count, titled
from autodiff.tracing.reachable_state import ReachableState


def _is_chosen(name: str, layer: Any, recipe: Recipe) -> bool:
    is_dense = isinstance(layer, Dense)
    if recipe.excludes([name, layer.name], "FullyConnected" if is_dense else "Convolution"):
        return False
    if is_dense and layer.adapter is not None:
        raise ArgumentError(f"{name!r} has an adapter. Call gluon.lora.merge_adapters first.")
    shape = layer.weight.list_data()[0].shape
    if is_dense:
        return recipe.gains(shape[1], 1)
    return recipe.gains(shape[layer._kwargs["layout"].index("C")], layer._kwargs["num_group"])


def _observed(net: Block, layers: dict[str, Any], recipe: Recipe) -> dict[str, Extremes]:
    """What each layer gets while the network predicts the calibration data, eagerly."""
    observers = {name: recipe.observer(name) for name in layers}
    count = input_count(net)
    with contextlib.ExitStack() as hooks, eagerly(ReachableState(net)), switched(recording=False, training=False):
        for name, layer in layers.items():
            note = lambda _, inputs, observer=observers[name]: observer.add(inputs[0].asnumpy())  # noqa: E731
            hooks.callback(layer.register_forward_pre_hook(note).detach)
        for arrays in recipe.batches():
            net(*arrays[:count])
    return observers


@titled("quantize_layers")
def quantize_layers(
    net: Block,
    calib_data: Any = None,
    calib_mode: str = "none",
    *,
    weights_only: bool = False,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    quantize_granularity: str = "channel-wise",
    exclude_layers: Sequence[str] | None = None,
    exclude_layers_match: Sequence[str] | None = None,
    exclude_operators: Sequence[str] | None = None,
    num_calib_examples: int | None = None,
    num_calib_batches: int | None = None,
) -> list[str]:
    """Quantise the `Dense` and `Conv` layers of `net` in place, and give their names. See `quantize_net`.

    Layers go by their names in `named_blocks`, or by their `name`. If it raises, the network is as it was.

    >>> from autodiff import gluon, init, np
    >>> from autodiff.contrib.quantization import quantize_layers
    >>> net = gluon.nn.HybridSequential(gluon.nn.Dense(1, in_units=2))
    >>> net.initialize(init.Constant(127))
    >>> quantize_layers(net, weights_only=True), net[0].weight_quantize.dtype.name, net(np.ones((1, 2))).item()
    (['0'], 'int8', 254.0)
    """
    if not isinstance(net, Block):
        raise ArgumentTypeError(f"expected a Block, got {type(net).__name__}. For a Symbol, use quantize_model.")
    recipe = Recipe(
        calib_mode=calib_mode,
        calib_data=calib_data,
        num_calib_examples=num_calib_examples,
        num_calib_batches=num_calib_batches,
        quantized_dtype=quantized_dtype,
        quantize_mode=quantize_mode,
        quantize_granularity=quantize_granularity,
        exclude_layers=exclude_layers,
        exclude_layers_match=exclude_layers_match,
        exclude_operators=exclude_operators,
        weights_only=weights_only,
    )
    found = quantizable_layers(net)
    if not found:
        raise ArgumentError(
            f"this {type(net).__name__} has no float Dense or Conv layer. For a graph, use quantize_net."
        )
    known = {x for name, block in net.named_blocks() for x in (name, block.name) if name in found}
    if unknown := set(exclude_layers or ()) - known:
        raise ArgumentError(f"exclude_layers has {sorted(unknown)}. The first layers are named {list(found)[:6]}.")
    layers = {name: layer for name, layer in found.items() if _is_chosen(name, layer, recipe)}
    weights = {
        name: quantized_weight(name, x.weight._merged()._read(), recipe.per_channel) for name, x in layers.items()
    }
    observers = _observed(net, layers, recipe) if recipe.is_calibrated else {}
    ranges = {name: recipe.range_of(observer) for name, observer in observers.items() if observer.count}
    for name, layer in layers.items():  # one that calibration never reached finds its ranges as it runs
        quantize_in_place(layer, weights.pop(name), recipe.activations, ranges.get(name))
    return list(layers)
