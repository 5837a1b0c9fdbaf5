"""MXNet's entry points, which give a quantised copy of a network's graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autodiff.core.devices import as_devices
from autodiff.core.dtypes import FLOAT32, as_dtype
from autodiff.core.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from autodiff.core.modes import switched
from autodiff.engine.array import default_dialect, from_data
from autodiff.gluon.block import HybridBlock
from autodiff.gluon.graph_copies import block_like, graph_and_values, home_of, input_names
from autodiff.gluon.symbol_block import SymbolBlock
from autodiff.quantization.recipes import Recipe, input_count, titled
from autodiff.quantization.rewriting import quantized_graph
from autodiff.symbol import Symbol


def _log(logger: Any, layers: Sequence[str], recipe: Recipe) -> None:
    if logger is not None:
        logger.info("Quantised %d layers with calib_mode=%s: %s", len(layers), recipe.calib_mode, ", ".join(layers))


def _zeros(described: Any) -> Any:
    """An input for a `DataDesc`, a name and a shape, or a shape."""
    is_named = len(described) == 2 and isinstance(described[0], str)
    dtype = as_dtype(getattr(described, "dtype", FLOAT32))
    return from_data(np.zeros(described[1] if is_named else described, dtype), dtype, default_dialect())


def _with_example(network: HybridBlock, recipe: Recipe, data_shapes: Any) -> Recipe:
    """Hybridize and call the network, so that it can be exported. The recipe that it gives still has every batch."""
    if isinstance(network, SymbolBlock):
        return recipe
    if recipe.calib_data is not None:
        example, recipe = recipe.peeked()
        example = example[: len(data_shapes) if data_shapes else input_count(network)]
    elif data_shapes:
        example = list(map(_zeros, data_shapes))
    elif network._trace_cache and network._trace_cache.example:
        return recipe
    else:
        raise ArgumentError("the network's inputs are unknown. Give calib_data or data_shapes.")
    if not network._active:
        network.hybridize()
    with switched(recording=False, training=False, autocast=None):
        network(*example)
    return recipe


@titled("quantize_net")
def quantize_net_v2(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    quantize_granularity: str = "channel-wise",
    exclude_layers: Sequence[str] | None = None,
    exclude_layers_match: Sequence[str] | None = None,
    exclude_operators: Sequence[str] | None = None,
    calib_data: Any = None,
    data_shapes: Any = None,
    calib_mode: str = "none",
    num_calib_examples: int | None = None,
    ctx: Any = None,
    LayerOutputCollector: Any = None,
    logger: Any = None,
    *,
    num_calib_batches: int | None = None,
    device: Any = None,
    weights_only: bool = False,
) -> SymbolBlock:
    """`quantize_net`, with the positions that its arguments have in MXNet 1.x's function of this name."""
    if not isinstance(network, HybridBlock):
        raise ArgumentTypeError(f"expected a HybridBlock, got {type(network).__name__}. Use quantize_layers for that.")
    if LayerOutputCollector is not None:
        raise UnsupportedError("a LayerOutputCollector is not supported. Use calib_mode 'naive' or 'entropy'.")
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
    recipe = _with_example(network, recipe, data_shapes)
    with as_devices(ctx or device or home_of(network))[0]:
        graph, values, layers = quantized_graph(*graph_and_values(network), input_names(network), recipe)
    _log(logger, layers, recipe)
    return block_like(network, graph, values, ctx or device)


def quantize_net(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    exclude_layers: Sequence[str] | None = None,
    exclude_layers_match: Sequence[str] | None = None,
    exclude_operators: Sequence[str] | None = None,
    calib_data: Any = None,
    data_shapes: Any = None,
    calib_mode: str = "none",
    num_calib_examples: int | None = None,
    ctx: Any = None,
    logger: Any = None,
    *,
    quantize_granularity: str = "channel-wise",
    num_calib_batches: int | None = None,
    device: Any = None,
    LayerOutputCollector: Any = None,
    weights_only: bool = False,
) -> SymbolBlock:
    """A copy of `network`, which is hybridized for it, whose dense layers and convolutions compute in int8.

    With `calib_mode` "none" each input is rounded for its own extremes. "naive" fixes those from `calib_data`, and
    "entropy" also leaves outliers out. With `weights_only` the inputs stay floats.
    `exclude_layers` holds names, `exclude_layers_match` regexes to search them with, and `exclude_operators` may hold
    "FullyConnected" or "Convolution".
    """
    return quantize_net_v2(
        network, quantized_dtype, quantize_mode, quantize_granularity, exclude_layers, exclude_layers_match,
        exclude_operators, calib_data, data_shapes, calib_mode, num_calib_examples, ctx, LayerOutputCollector, logger,
        num_calib_batches=num_calib_batches, device=device, weights_only=weights_only,
    )  # fmt: skip


@titled("quantize_model")
def quantize_model(
    sym: Symbol,
    arg_params: Mapping[str, Any],
    aux_params: Mapping[str, Any],
    data_names: Sequence[str] = ("data",),
    label_names: Sequence[str] | None = ("softmax_label",),
    ctx: Any = None,
    excluded_sym_names: Sequence[str] | None = None,
    excluded_op_names: Sequence[str] | None = None,
    calib_mode: str = "entropy",
    calib_data: Any = None,
    num_calib_examples: int | None = None,
    quantized_dtype: str = "int8",
    quantize_mode: str = "smart",
    quantize_granularity: str = "channel-wise",
    logger: Any = None,
    *,
    num_calib_batches: int | None = None,
    device: Any = None,
    weights_only: bool = False,
) -> tuple[Symbol, dict[str, Any], dict[str, Any]]:
    """`quantize_net` for a Symbol: the new one, and new dicts of its arguments and its auxiliary states."""
    if not isinstance(sym, Symbol):
        raise ArgumentTypeError(f"expected a Symbol, got {type(sym).__name__}. For a block, use quantize_net.")
    recipe = Recipe(
        calib_mode=calib_mode,
        calib_data=calib_data,
        num_calib_examples=num_calib_examples,
        num_calib_batches=num_calib_batches,
        quantized_dtype=quantized_dtype,
        quantize_mode=quantize_mode,
        quantize_granularity=quantize_granularity,
        exclude_layers=excluded_sym_names,
        exclude_operators=excluded_op_names,
        weights_only=weights_only,
    )
    with as_devices(ctx or device)[0]:
        inputs = [*data_names, *(label_names or ())]
        graph, values, layers = quantized_graph(sym, {**arg_params, **aux_params}, inputs, recipe)
    _log(logger, layers, recipe)
    return graph, {name: array for name, array in values.items() if name not in aux_params}, dict(aux_params)
