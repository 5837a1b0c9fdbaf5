"""Writing the casts of mixed precision into a graph, as `amp_cast` nodes."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Callable

from autodiff.core.dtypes import FLOAT32, DType
from autodiff.core.modes import Autocast
from autodiff.engine.array import NUMPY
from autodiff.ndarray.creation import amp_cast
from autodiff.symbol.dtype_inference import declared_dtype, result_dtypes
from autodiff.symbol.nodes import outputs_of, walk
from autodiff.tracing.graph import Node, Output

# Symbols grow by one call at a time, and each call would otherwise walk all the earlier ones.
_result_dtypes: weakref.WeakKeyDictionary[Node, list[DType]] = weakref.WeakKeyDictionary()


class CastWriter:
    """Follows a graph's dtypes, so as to cast only what needs it. A variable without a dtype is taken for float32."""

    def __init__(self, of_variable: Callable[[Node], DType | None] = declared_dtype) -> None:
        self._of_variable = of_variable

    def dtype(self, output: Output) -> DType:
        """The dtype of a value."""
        for node in walk([output], known=_result_dtypes):
            if node.operator:
                found = result_dtypes(node, {x: self._known(x) for x in node.inputs if x})
                _result_dtypes[node] = found + [FLOAT32] * (len(outputs_of(node)) - len(found))
        return self._known(output)

    def _known(self, output: Output) -> DType:
        if output.node.operator:
            return _result_dtypes[output.node][output.position]
        return self._of_variable(output.node) or FLOAT32

    def cast(self, output: Output, dtype: DType, reader: str) -> Output:
        """A value in `dtype`. Each reader has a cast of its own, so that their gradients add up in the old dtype."""
        if self.dtype(output) == dtype:
            return output
        source = output.node
        np_shape = True if source.operator and source.operator.dialect is NUMPY else source.np_shape
        return Output(Node(amp_cast, [output], {"dtype": dtype}, f"{reader}_amp_cast", np_shape=np_shape))

    def with_dtypes(self, node: Node, dtypes: dict[int, DType]) -> Node:
        """The same call on inputs of these dtypes, by position."""
        inputs = [
            self.cast(x, dtypes[position], f"{node.name}_input{position}") if x and position in dtypes else x
            for position, x in enumerate(node.inputs)
        ]
        return dataclasses.replace(node, inputs=inputs)  # a node must be newer than its inputs

    def with_casts(self, node: Node, policy: Autocast) -> Node:
        """The same call, after the casts that `policy` wants."""
        assert node.operator
        dtypes = [None if x is None else self.dtype(x) for x in node.inputs]
        return self.with_dtypes(node, policy.casts(node.operator, node.attrs, dtypes))
