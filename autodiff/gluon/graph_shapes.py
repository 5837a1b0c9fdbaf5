"""The shapes of deferred parameters that no layer states, from the graph of their block's `hybrid_forward`."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from autodiff.core import names
from autodiff.core.dtypes import Shape
from autodiff.core.modes import switched
from autodiff.engine.array import Array
from autodiff.engine.flattening import leaves, replaced
from autodiff.engine.unshaped import Unshaped
from autodiff.gluon.on_symbols import BlockComposer, hybrid_forward_on_symbols
from autodiff.symbol import Symbol
from autodiff.symbol.composer import SYMBOL_TYPES
from autodiff.symbol.inference import Shapes
from autodiff.symbol.nodes import walk
from autodiff.tracing.graph import Node, Output
from autodiff.tracing.reachable_state import ReachableState
from autodiff.tracing.snapshot import Snapshot
from autodiff.tracing.tracer import outside_trace


class _ShapeComposer(BlockComposer):
    """Takes any array for a variable of its shape."""

    def __init__(self, block: Any) -> None:
        super().__init__(block)
        self.arrays: dict[Node, Array] = {}

    def variable_for(self, array: Array) -> Node:
        node = Node(None, name=f"array{len(self.arrays)}")
        self.arrays[node] = array
        return node


def _own_shapes(block: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Shape]:
    """The shapes that the graph gives the block's own parameters."""
    composer = _ShapeComposer(block)
    arrays = [x for x in leaves((args, kwargs)) if isinstance(x, Array)]
    symbols = {id(x): SYMBOL_TYPES[x.dialect]([Output(composer.variable_for(x))]) for x in arrays}
    arguments: Any = replaced((args, kwargs), symbols)
    with switched(tracer=composer):
        results = hybrid_forward_on_symbols(block, arrays[0], *arguments)
    outputs = [output for x in leaves(results) if isinstance(x, Symbol) for output in x._outputs]
    used = set(walk(outputs))
    given = {node: array for node, array in composer.arrays.items() if node in used}
    shapes = Shapes(outputs, {k: x.shape for k, x in given.items()}, {k: x._data.dtype for k, x in given.items()})
    variables = {name: composer.variable(parameter) for name, parameter in block._reg_params.items()}
    return {
        name: spec.shape for name, node in variables.items() if node in used and (spec := shapes.spec(Output(node)))
    }


def infer_when_needed(block: Any, params: Mapping[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Let the stand-ins among `params` ask the graph, if they meet an operator that does not say what it needs.

    That calls `hybrid_forward` once on Symbols, as Gluon 1.x always does. Its changes to the block are undone.
    """

    @functools.cache
    def shapes() -> dict[str, Shape]:
        with outside_trace(), Snapshot(ReachableState(block), variables=False), names.NameManager():
            try:
                return _own_shapes(block, args, kwargs)
            except Exception:  # it needs arrays; the caller says which parameter has no shape
                return {}

    for name, array in params.items():
        if isinstance(array._data, Unshaped):
            array._data.infer = functools.partial(lambda name: shapes().get(name), name)
