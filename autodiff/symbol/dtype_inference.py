"""The dtypes of a graph's values, which need no shapes."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence

from autodiff.core.dtypes import FLOAT32, INT32, DType, computed_in, is_float
from autodiff.core.errors import MXNetError
from autodiff.formats.params import coded_dtype
from autodiff.ir.value import Spec
from autodiff.symbol.nodes import family, named_inputs, outputs_of, pairs_shapes, result_specs, walk
from autodiff.tracing.graph import Node, Output


def declared_dtype(variable: Node) -> DType | None:
    """A variable's `__dtype__`."""
    return coded_dtype(variable.annotations.get("__dtype__", ""))


def usual_dtype(node: Node, role: str, others: Sequence[DType]) -> DType:
    """The dtype of an input that has none declared, beside inputs that have `others`."""
    assert node.operator
    if role == "length":
        return INT32
    if family(node.operator) == "Embedding":
        return node.attrs["dtype"] if role == "weight" else FLOAT32
    like = next((dtype for dtype in others if is_float(dtype) or pairs_shapes(node)), FLOAT32)
    return computed_in(like) if family(node.operator) == "BatchNorm" else like


def infer_dtypes(outputs: Sequence[Output], given: Mapping[Node, DType]) -> dict[Output, DType]:
    """The dtypes that follow from the given ones and from those that variables declare."""
    nodes = walk(outputs)
    found = {Output(x): dtype for x in nodes if not x.operator and (dtype := given.get(x) or declared_dtype(x))}
    for node in nodes:
        inputs = list(named_inputs(node))
        known = [found[output] for _, output in inputs if output in found]
        if node.operator and (known or not inputs or node.operator.name == "amp_cast"):
            for role, output in inputs:
                if output not in found and not output.node.operator:
                    found[output] = usual_dtype(node, role, known)
            if all(output in found for _, output in inputs):
                found.update(zip(outputs_of(node), result_dtypes(node, found), strict=False))
    return found


def result_dtypes(node: Node, found: Mapping[Output, DType]) -> list[DType]:
    """Dtypes do not depend on sizes, so any shapes that the operator accepts tell them."""
    assert node.operator
    weights, roles = node.operator.traits.weights, {output: role for role, output in named_inputs(node)}
    for shape in () if node.operator.traits.dynamic else [(24,) * rank for rank in (2, 4, 3, 1, 5)]:
        with contextlib.suppress(MXNetError):
            shapes = weights(shape, **node.attrs) if weights else {}
            specs = [x and Spec(shapes.get(roles[x], shape), found[x]) for x in node.inputs]
            return [spec.dtype for spec in result_specs(node, specs, node.attrs)]
    return [node.attrs.get("dtype") or next((found[x] for x in node.inputs if x), FLOAT32)] * len(outputs_of(node))
