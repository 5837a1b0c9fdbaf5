"""The storage of each value in a graph and of each gradient, which follow from that of its variables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autodiff.core.devices import Device
from autodiff.core.errors import ArgumentError
from autodiff.core.sparse_data import DENSE, STORAGES, STYPES, storage_type
from autodiff.engine.array import Array, Dialect
from autodiff.engine.storage_types import array_over
from autodiff.ir.value import Spec
from autodiff.ndarray.sparse.storage_rules import MATRIX, ROWS, gives_row_gradient, result_stype
from autodiff.tracing.graph import Graph, Node, Output


def declared_stype(variable: Node) -> str:
    """The storage that `sym.var` was given."""
    number = variable.annotations.get("__storage_type__", "0")
    if number not in ("-1", "0", "1", "2"):
        raise ArgumentError(f"the variable {variable.name} has the storage type {number!r}. Use 0, 1 or 2.")
    return STYPES[max(int(number), 0)]


def stypes_of(arrays: Mapping[str, Array]) -> dict[str, str]:
    """The storage of each array, by name."""
    return {name: array.stype for name, array in arrays.items()}


def zeros_in(stype: str, spec: Spec, dialect: Dialect, device: Device) -> Any:
    """A new array of zeros. A result that is no matrix cannot be CSR, and is dense instead."""
    is_dense = stype == DENSE or (stype == MATRIX and len(spec.shape) != 2)
    return array_over(np.zeros(*spec) if is_dense else STORAGES[stype].zeros(*spec), device, dialect=dialect)


class Storages:
    """What the graph of `outputs` keeps sparse. `given` names variables' storages, in place of those they declare."""

    def __init__(self, outputs: Sequence[Output], given: Mapping[str, str] | None = None) -> None:
        self._graph = Graph(outputs)
        self.variables = {
            str(node.name): storage_type((given or {}).get(str(node.name)) or declared_stype(node), "stype_dict")
            for node in self._graph.variables
        }
        self._stypes = {node: self.variables[str(node.name)] for node in self._graph.variables}
        for node in self._graph.nodes:
            assert node.operator
            self._stypes[node] = result_stype(node.operator.name, self._input_stypes(node), node.attrs)
        self.outputs = [self._stypes[output.node] for output in outputs]
        self.are_dense = set(self._stypes.values()) <= {DENSE}

    def _input_stypes(self, node: Node) -> list[str]:
        return [self._stypes[x.node] for x in node.inputs if x is not None]

    def gradients(self) -> dict[str, str]:
        """The storage of each variable's gradient: row-sparse if every use of the variable gives it that."""
        gets_rows = {output.node: self._stypes[output.node] == ROWS for output in self._graph.outputs}
        for node in reversed(self._graph.nodes):
            assert node.operator
            stypes = self._input_stypes(node)
            for position, x in enumerate(filter(None, node.inputs)):
                gives = gives_row_gradient(node.operator.name, position, stypes, node.attrs, gets_rows[node])
                gets_rows[x.node] = gives and gets_rows.get(x.node, True)
        dense = {node.name for node in self._graph.variables if not gets_rows[node]}
        return {name: DENSE if name in dense else ROWS for name in self.variables}
