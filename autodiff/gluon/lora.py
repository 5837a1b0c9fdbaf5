"""Low-rank adaptation (LoRA; Hu and others, 2021): fine-tuning that trains a small addition to each Dense layer."""

from __future__ import annotations

import math
import re
from typing import Any

from autodiff import initializer, numpy
from autodiff.core.errors import ArgumentError, ArgumentTypeError
from autodiff.core.modes import switched
from autodiff.core.settings import checked
from autodiff.gluon.block import Block, HybridBlock
from autodiff.gluon.nn import Dense, Dropout, options
from autodiff.gluon.parameter import Parameter
from autodiff.gluon.parameter_dict import ParameterDict

__all__ = ["Adapter", "add_adapters", "merge_adapters"]


class Adapter(HybridBlock):
    """`up(down(dropout(x))) * alpha / rank`, which `layer` adds to its product once this is its `adapter`.

    `up` starts at zero, so the layer starts unchanged. `alpha` defaults to `rank`.
    """

    def __init__(self, layer: Dense, rank: int = 8, alpha: float | None = None, dropout: float = 0.0) -> None:
        super().__init__(prefix=f"{layer.prefix}adapter_")
        units, in_units = layer.weight.data(layer.weight.list_ctx()[0]).shape
        rank = options.count(self, "rank", rank)
        self._scale = checked(self, "alpha", rank if alpha is None else alpha, "a finite number", math.isfinite) / rank
        shared: dict[str, Any] = {"use_bias": False, "flatten": layer._flatten, "dtype": layer.weight.dtype}
        spread = initializer.Uniform(1 / math.sqrt(in_units))
        with self.name_scope():
            self.dropout = Dropout(dropout)
            self.down = Dense(rank, weight_initializer=spread, in_units=in_units, prefix="down_", **shared)
            self.up = Dense(units, weight_initializer="zeros", in_units=rank, prefix="up_", **shared)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """What is added to the layer's product."""
        return self.up(self.down(self.dropout(x)) * self._scale)

    def weight_change(self) -> Any:
        """The matrix whose product with the input is this adapter's result."""
        up, down = (layer.weight.list_data()[0] for layer in (self.up, self.down))
        return numpy.matmul(up, down) * self._scale


def _dense_layers(title: str, net: Block) -> dict[str, Dense]:
    if not isinstance(net, Block):
        raise ArgumentTypeError(f"{title}: expected a Block, got {type(net).__name__}. Pass the network itself.")
    return {name: block for name, block in net.named_blocks() if isinstance(block, Dense)}


def _selected(layers: dict[str, Dense], select: str | None) -> dict[str, Dense]:
    try:
        matches = re.compile(select or "").match
    except (re.error, TypeError) as cause:
        raise ArgumentError(f"add_adapters: select must be a regular expression, got {select!r}: {cause}.") from None
    chosen = {name: layer for name, layer in layers.items() if matches(name)}
    if not chosen:
        raise ArgumentError(
            f"add_adapters: no Dense layer has a name that starts with a match of {select!r}. "
            f"The first names are {list(layers)[:6]}; write '.*' before a part of one."
        )
    for name, layer in chosen.items():
        if layer.adapter is not None:
            raise ArgumentError(f"add_adapters: {name!r} has an adapter already. Call merge_adapters first.")
        if type(layer)._entry_points(layer) != [Dense.forward, Dense.hybrid_forward]:
            raise ArgumentError(f"add_adapters: {name!r} has a forward of its own. Leave it out with select.")
    return chosen


def add_adapters(
    net: Block, select: str | None = None, rank: int = 8, alpha: float | None = None, dropout: float = 0.0
) -> ParameterDict:
    """Freeze `net`, and give an `Adapter` to each Dense layer whose name in `named_blocks` matches the regex `select`.

    It returns the adapters' parameters, initialised: give them to a Trainer, and `save` or `load` them by themselves.
    """
    layers = _selected(_dense_layers("add_adapters", net), select)
    adapters = {name: Adapter(layer, rank, alpha, dropout) for name, layer in layers.items()}
    for parameter in _outside_adapters(net):
        parameter.grad_req = "null"
    trained = ParameterDict()
    for name, adapter in adapters.items():
        adapter.initialize(ctx=layers[name].weight.list_ctx())
        layers[name].adapter = adapter
        for path, parameter in adapter._collect_params_with_prefix(f"{name}.adapter".lstrip(".")).items():
            trained.add(path, parameter)
    return trained


def _outside_adapters(net: Block) -> set[Parameter]:
    adapters = [block for _, block in net.named_blocks() if isinstance(block, Adapter)]
    return set(net.collect_params().values()).difference(*[x.collect_params().values() for x in adapters])


def merge_adapters(net: Block) -> None:
    """Add each adapter into its layer's weight and remove it, so that `net` runs and saves as it did before.

    A weight that another layer shares is copied first, so it is no longer tied. The parameters stay frozen.
    """
    layers = [layer for layer in _dense_layers("merge_adapters", net).values() if layer.adapter is not None]
    if not layers:
        raise ArgumentError(f"merge_adapters: this {type(net).__name__} has no adapters. Call add_adapters first.")
    with switched(recording=False, autocast=None):
        for layer in layers:
            weight = layer.weight
            merged = weight.list_data()[0].as_np_ndarray() + layer.adapter.weight_change()
            if weight._holders > 1:
                layer.weight = Parameter(f"{layer.prefix}merged_weight", weight.grad_req, weight.shape, weight.dtype)
                layer.weight.initialize("zeros", weight.list_ctx())
            layer.weight.set_data(merged)
            layer.adapter = None
