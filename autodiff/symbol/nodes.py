"""Making, walking and rewriting the nodes of a Symbol, in the order and with the names that MXNet gives them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from autodiff.core.errors import ArgumentError
from autodiff.core.modes import modes
from autodiff.engine.operator import Operator
from autodiff.engine.signature import Attrs
from autodiff.ir.value import Spec
from autodiff.tracing.graph import Node, Output

MOST_OUTPUTS = 100_000  # of one node

_SAME_SHAPES = (
    "elemwise_", "broadcast_", "add_n", "_maximum", "_minimum", "_power", "_hypot", "_mod", "_equal", "_not_equal",
    "_greater", "_lesser", "_logical_", "_npi_add", "_npi_subtract", "_npi_multiply", "_npi_true_divide", "_npi_power",
    "_npi_maximum", "_npi_minimum",
)  # fmt: skip
_OUTPUT_NAMES = {
    "BatchNorm": ("output", "mean", "var"),
    "GroupNorm": ("output", "mean", "std"),
    "LayerNorm": ("output", "mean", "std"),
    "RNN": ("output", "state_output", "statecell_output"),
    "_contrib_MultiProposal": ("output", "score"),
    "_contrib_Proposal": ("output", "score"),
    "_contrib_hawkesll": ("output", "out_state"),
    "make_loss": ("loss",),
}
# How an input that was made automatically starts, where its name does not tell an initializer.
_INITIALIZERS = {
    ("LeakyReLU", "gamma"): '["Constant", {"value": 0.25}]',
    ("UpSampling", "weight"): '["bilinear", {}]',
    ("IdentityAttachKLSparseReg", "moving_avg"): '["zero", {}]',
    ("BatchNorm", "moving_mean"): '["zero", {}]',
    ("BatchNorm", "moving_var"): '["one", {}]',
}


def family(operator: Operator) -> str:
    """The name that an operator shares with its twin in the other dialect."""
    return (operator.legacy_twin or operator).name


def pairs_shapes(node: Node) -> bool:
    """Whether its inputs have one shape, but for broadcasting."""
    name = family(node.operator) if node.operator else ""
    return len(node.inputs) > 1 and name.startswith(_SAME_SHAPES) and "_like" not in name


def result_specs(node: Node, specs: Sequence[Spec | None], attrs: Attrs) -> list[Spec]:
    """The shapes and dtypes of a call's results, for those of its inputs."""
    assert node.operator
    np_shape = modes.np_shape if node.np_shape is None else node.np_shape
    differentiable = node.operator.specialize(tuple(specs), attrs, False, np_shape).differentiable
    return [value.spec for value in differentiable.program.outputs[: differentiable.visible]]


def walk(outputs: Iterable[Output], known: Container[Node] = ()) -> list[Node]:
    """Every node that `outputs` need, depth first, each after its inputs. It stops short of those that are `known`."""
    done: dict[Node, None] = {}
    pending = [(output.node, False) for output in outputs][::-1]
    while pending:
        node, leaving = pending.pop()
        if leaving:
            done[node] = None
        elif node not in done and node not in known:
            pending += [(node, True), *[(x.node, False) for x in reversed(node.inputs) if x]]
    return list(done)


def output_count(node: Node) -> int:
    """How many results a node has."""
    declared = node.operator.traits.outputs if node.operator else 1
    count = declared(**node.attrs) if callable(declared) else declared
    if not 0 < count <= MOST_OUTPUTS:
        raise ArgumentError(f"node {node.name!r} would have {count:,} outputs. It may have 1 to {MOST_OUTPUTS:,}.")
    return count


def outputs_of(node: Node) -> list[Output]:
    """All results of a node."""
    return [Output(node, position) for position in range(output_count(node))]


def output_name(output: Output) -> str:
    """A variable's name, or one such as `fc1_output`."""
    node = output.node
    if not node.operator:
        return str(node.name)
    kind = family(node.operator)
    if kind in _OUTPUT_NAMES:
        return f"{node.name}_{_OUTPUT_NAMES[kind][output.position]}"
    numbered = kind == "SliceChannel" or output.position or output_count(node) > 1
    return f"{node.name}_output{output.position if numbered else ''}"


def named_inputs(node: Node) -> Iterator[tuple[str, Output]]:
    """The inputs that a node has, each with the name of its parameter."""
    signature = node.operator and node.operator.signature
    for position, output in enumerate(node.inputs):
        if output and signature:
            yield signature.inputs[position] if position < len(signature.inputs) else str(signature.variadic), output


def updated_inputs(node: Node) -> list[Output]:
    """The inputs that a node changes in place."""
    return [output for name, output in named_inputs(node) if node.operator and name in node.operator.traits.updates]


def variables_of(outputs: Iterable[Output]) -> tuple[list[Node], list[Node]]:
    """The arguments, and the auxiliary states, which are the variables that operators change in place."""
    nodes = walk(outputs)
    updated = {output.node for node in nodes for output in updated_inputs(node)}
    variables = [node for node in nodes if not node.operator]
    return [node for node in variables if node not in updated], [node for node in variables if node in updated]


def label_names(outputs: Sequence[Output]) -> set[str]:
    """The variables that only output layers read, as their labels. No result depends on them, only gradients."""
    labels: set[str] = set()
    others = {str(output.node.name) for output in outputs if not output.node.operator}
    for node in walk(outputs):
        ends = node.operator and node.operator.name.endswith("Output")
        for role, x in named_inputs(node):
            if not x.node.operator:
                (labels if ends and role == "label" else others).add(str(x.node.name))
    return labels - others


def needed_inputs(operator: Operator, attrs: Attrs) -> list[str]:
    """The named inputs that a call with these attributes must have."""
    signature, optional = operator.signature, operator.traits.optional_inputs
    needed = {*signature.required_inputs, *(optional(**attrs) if optional else ())}
    return [name for name in signature.inputs if name in needed]


def placed_inputs(operator: Operator, attrs: Attrs, given: Sequence[Output]) -> list[Output | None]:
    """Each input in its slot, from a list of only those that are present, as files and the tape have it."""
    roles, needed = operator.signature.inputs, needed_inputs(operator, attrs)
    spare = [role for role in roles if role not in needed][: max(len(given) - len(needed), 0)]
    present = dict(zip([role for role in roles if role in needed + spare], given, strict=False))
    return [*map(present.get, roles), *given[len(present) :]]


def new_call(
    operator: Operator, inputs: Sequence[Output | None], attrs: Attrs, name: str, annotations: dict[str, str]
) -> Node:
    """A node, with a new variable named after it for each input that is needed and missing."""
    inputs = list(inputs)
    for role in needed_inputs(operator, attrs):
        position = operator.signature.inputs.index(role)
        if inputs[position] is None:
            start = _INITIALIZERS.get((family(operator), role))
            notes = annotations | ({"__init__": start} if start else {})
            inputs[position] = Output(Node(None, name=f"{name}_{role}", annotations=notes))
    return Node(operator, inputs, attrs, name, annotations)


def rewritten(outputs: Sequence[Output], rule: Callable[[Node, Node], Sequence[Output] | None]) -> list[Output]:
    """A graph in which `rule(old, new)` gives the outputs that replace a node, or None to keep `new`.

    `new` is a copy of the operator call `old` that reads the rewritten inputs, or is the same variable.
    """
    results: dict[Node, Sequence[Output]] = {}
    for old in sorted(walk(outputs), key=lambda node: node.serial):  # random operators keep their order
        inputs = [x and results[x.node][x.position] for x in old.inputs]
        new = dataclasses.replace(old, inputs=inputs, annotations=dict(old.annotations)) if old.operator else old
        results[old] = rule(old, new) or outputs_of(new)
    return [results[output.node][output.position] for output in outputs]


def substituted(outputs: Sequence[Output], replacements: dict[Node, Output]) -> list[Output]:
    """A graph with other values in place of some variables."""
    return rewritten(outputs, lambda old, _: [replacements[old]] if old in replacements else None)


def attribute_text(value: Any) -> str:
    """An attribute's value as MXNet spells it."""
    return value.name if isinstance(value, np.dtype) else str(value)


def chosen_attrs(node: Node, also: Sequence[str] = ()) -> dict[str, str]:
    """The attributes of a node that are not at their defaults, and `also` those, as text."""
    if not node.operator:
        return {}
    signature = node.operator.signature
    return {
        key: attribute_text(value)
        for key, value in node.attrs.items()
        if key in (*signature.required, *also) or repr(value) != repr(signature.defaults[key])
    }
