"""A block that was hybridized and called as a Symbol and its values, and a block again once those are changed."""

from __future__ import annotations

import os
import tempfile
import warnings
from collections.abc import Mapping
from typing import Any

from autodiff import ndarray, symbol
from autodiff.core.devices import Device
from autodiff.core.modes import switched
from autodiff.gluon.block import HybridBlock
from autodiff.gluon.symbol_block import SymbolBlock
from autodiff.symbol import Symbol
from autodiff.tracing.free_axes import numbered


def graph_and_values(block: HybridBlock) -> tuple[Symbol, dict[str, Any]]:
    """A block's graph, and copies of its parameters."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(), switched(autocast=None):
        warnings.filterwarnings("ignore", ".*only (in )?autodiff")  # no other library gets these files
        graph, values = block.export(os.path.join(folder, "model"), remove_amp_cast=False)
        stored = ndarray.load(values, keep_bfloat16=True) or {}
        return symbol.load(graph), {key.partition(":")[2]: array for key, array in stored.items()}


def home_of(block: HybridBlock) -> Device | None:
    """The first device of its parameters, where a copy goes unless it is told otherwise."""
    return next((x._data[0].device for x in block.collect_params().values() if x._data), None)


def input_names(block: HybridBlock) -> list[str]:
    """The variables of its graph that are no parameters."""
    if isinstance(block, SymbolBlock):
        return block._input_names
    assert block._trace_cache and block._trace_cache.example
    return numbered("data", len(block._trace_cache.example.kinds))


def block_like(block: HybridBlock, graph: Symbol, values: Mapping[str, Any], device: Any) -> SymbolBlock:
    """A block of a changed graph, which is called as `block` is."""
    changed = SymbolBlock(graph, list(map(symbol.var, input_names(block))))
    changed._take_values(values, device or home_of(block))
    changed._out_format = block._out_format
    return changed
