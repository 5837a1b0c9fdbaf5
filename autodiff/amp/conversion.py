"""Finished models with their casts written into the graph, so that they run in mixed precision by themselves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from autodiff.amp.policy import Policy, policy_for
from autodiff.core.dtypes import FLOAT32, DType
from autodiff.core.errors import ArgumentError, ArgumentTypeError
from autodiff.formats.params import dtype_code
from autodiff.gluon.block import HybridBlock
from autodiff.gluon.graph_copies import block_like, graph_and_values
from autodiff.gluon.symbol_block import SymbolBlock
from autodiff.symbol import Symbol
from autodiff.symbol.casts import CastWriter
from autodiff.symbol.nodes import family, output_name, outputs_of, rewritten, walk
from autodiff.symbol.subgraph_records import BODIES
from autodiff.tracing.graph import Node, Output


def _declaring(outputs: Sequence[Output], dtypes: Mapping[str, DType]) -> list[Output]:
    """A graph in which the variables of these names declare these dtypes."""

    def declare(old: Node, new: Node) -> list[Output] | None:
        if old.operator or old.name not in dtypes:
            return None
        notes = old.annotations | {"__dtype__": str(dtype_code(dtypes[str(old.name)]))}
        return [Output(Node(None, name=old.name, annotations=notes))]

    return rewritten(outputs, declare)


def _with_casts(sym: Symbol, policy: Policy, excluded: Sequence[str] | None, dtypes: Mapping[str, DType]) -> Symbol:
    """The graph with the casts that `policy` makes. Results that it would narrow are cast back."""
    if not isinstance(sym, Symbol):
        raise ArgumentTypeError(f"amp: expected a Symbol to convert, got {type(sym).__name__}.")
    outputs = _declaring(sym._outputs, dtypes)
    if unknown := set(excluded or ()) - {node.name for node in walk(outputs)}:
        raise ArgumentError(f"amp: excluded_sym_names has {sorted(unknown)}, and no node is so named.")
    writer = CastWriter()

    def cast(old: Node, new: Node) -> list[Output] | None:
        if not old.operator:
            return None
        if old.name in (excluded or ()) or family(old.operator) in BODIES:
            before = {position: writer.dtype(x) for position, x in enumerate(old.inputs) if x}
            return outputs_of(writer.with_dtypes(new, before))
        return outputs_of(writer.with_casts(new, policy))

    pairs = zip(outputs, rewritten(outputs, cast), strict=True)
    return type(sym)(writer.cast(new, writer.dtype(old), output_name(old)) for old, new in pairs)


def _only_ever_narrowed(outputs: Sequence[Output], dtype: DType) -> set[str]:
    """The variables that nothing reads but casts to `dtype`."""
    narrowed: set[str] = set()
    others = {str(output.node.name) for output in outputs if not output.node.operator}
    for node in walk(outputs):
        narrows = node.operator and family(node.operator) == "amp_cast" and node.attrs["dtype"] == dtype
        (narrowed if narrows else others).update(str(x.node.name) for x in node.inputs if x and not x.node.operator)
    return narrowed - others


def convert_symbol(
    sym: Symbol,
    target_dtype: Any = "float16",
    target_dtype_ops: Sequence[str] | None = None,
    fp32_ops: Sequence[str] | None = None,
    conditional_fp32_ops: Sequence[Any] | None = None,
    excluded_sym_names: Sequence[str] | None = None,
    data_names: Sequence[str] | None = None,
    cast_optional_params: bool = False,
) -> Symbol:
    """A graph with the casts of `autocast`, whose results keep their dtypes. The excluded nodes compute as before.

    With `cast_optional_params`, each variable outside `data_names` that is only read in the target dtype declares it.
    """
    policy = policy_for(target_dtype, target_dtype_ops, conditional_fp32_ops, fp32_ops)
    converted = _with_casts(sym, policy, excluded_sym_names, {})
    if not cast_optional_params:
        return converted
    narrow = _only_ever_narrowed(converted._outputs, policy.dtype) - set(data_names or ())
    return type(sym)(_declaring(converted._outputs, dict.fromkeys(narrow, policy.dtype)))


def convert_model(
    sym: Symbol,
    arg_params: Mapping[str, Any],
    aux_params: Mapping[str, Any],
    target_dtype: Any = "float16",
    target_dtype_ops: Sequence[str] | None = None,
    fp32_ops: Sequence[str] | None = None,
    conditional_fp32_ops: Sequence[Any] | None = None,
    excluded_sym_names: Sequence[str] | None = None,
    cast_optional_params: bool = False,
) -> tuple[Symbol, dict[str, Any], dict[str, Any]]:
    """`convert_symbol`, with new dicts of the parameters. `cast_optional_params` stores them narrow where it can."""
    policy = policy_for(target_dtype, target_dtype_ops, conditional_fp32_ops, fp32_ops)
    dtypes = {name: array._data.dtype for name, array in {**arg_params, **aux_params}.items()}
    converted = _with_casts(sym, policy, excluded_sym_names, dtypes)
    narrow = _only_ever_narrowed(converted._outputs, policy.dtype) if cast_optional_params else set()
    changes = {name: policy.dtype for name in narrow if name in dtypes and dtypes[name] == FLOAT32}
    arguments, states = (
        {name: array.astype(changes[name]) if name in changes else array for name, array in part.items()}
        for part in (arg_params, aux_params)
    )
    return type(sym)(_declaring(converted._outputs, changes)), arguments, states


def convert_hybrid_block(
    block: HybridBlock,
    target_dtype: Any = "float16",
    target_dtype_ops: Sequence[str] | None = None,
    fp32_ops: Sequence[str] | None = None,
    conditional_fp32_ops: Sequence[Any] | None = None,
    excluded_sym_names: Sequence[str] | None = None,
    ctx: Any = None,
    cast_optional_params: bool = False,
    *,
    device: Any = None,
) -> SymbolBlock:
    """`convert_model` for a block that was hybridized and called: a `SymbolBlock` with copies of its parameters."""
    if not isinstance(block, HybridBlock):
        raise ArgumentTypeError(f"amp.convert_hybrid_block: expected a HybridBlock, got {type(block).__name__}.")
    lists = (target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded_sym_names)
    graph, values, _ = convert_model(*graph_and_values(block), {}, target_dtype, *lists, cast_optional_params)
    return block_like(block, graph, values, ctx or device)
