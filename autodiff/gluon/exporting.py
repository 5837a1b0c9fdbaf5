"""Exporting a HybridBlock as a graph and its parameters.

The block is first called on Symbols, which gives a graph for inputs of any size. If it cannot be, or that graph
disagrees with eager execution, a trace is exported instead: for any batch size, or failing that for the traced shapes.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autodiff.core import names
from autodiff.core.bindings import Binding
from autodiff.core.devices import CPU
from autodiff.core.dtypes import Data, float_info, is_float
from autodiff.core.errors import ArgumentError, HybridizeError, MXNetError, UnsupportedError
from autodiff.core.formulas import LEAST_FREE_SIZE, Scope, is_free
from autodiff.core.modes import modes, switched
from autodiff.engine.array import Array
from autodiff.engine.flattening import leaves, unflatten
from autodiff.formats.atomic import Path
from autodiff.gluon.export_calls import Prediction, made_up_inputs, predicting, trace_prediction, why_not_exported
from autodiff.gluon.on_symbols import BlockComposer, new_variable
from autodiff.gluon.parameter import Parameter
from autodiff.ir.value import Spec
from autodiff.ndarray import NDArray
from autodiff.operators.exported_function import exported_function
from autodiff.symbol import Symbol, var
from autodiff.symbol.any_batch import without_batch_size
from autodiff.symbol.checkpoints import with_roles, write_checkpoint
from autodiff.symbol.composer import SYMBOL_TYPES
from autodiff.symbol.inference import FIXED_SHAPE, Shapes
from autodiff.symbol.mxnet_rewrites import SpecOf
from autodiff.symbol.nodes import outputs_of, rewritten, substituted, variables_of, walk
from autodiff.symbol.writing import portable_json, uses_numpy_shapes
from autodiff.tracing import transform_operators
from autodiff.tracing.compiled_trace import CompiledTrace
from autodiff.tracing.deferred import write_back
from autodiff.tracing.dry_trace import dry_trace
from autodiff.tracing.free_axes import numbered
from autodiff.tracing.free_traces import FreeTracer
from autodiff.tracing.graph import Graph, Node, Output
from autodiff.tracing.reachable_state import ReachableState
from autodiff.tracing.size_limits import limits
from autodiff.tracing.snapshot import Snapshot
from autodiff.tracing.trace import Arguments
from autodiff.tracing.tracer import dry_run


class _Exporter(BlockComposer):
    """Has a value for every variable: example inputs, parameters, and constants for the other arrays in reach."""

    stands_for_arrays = True  # so a Symbol refuses what would mean something else for an array

    def __init__(self, block: Any, examples: Sequence[Array]) -> None:
        super().__init__(block)
        self.names |= {parameter: key for key, parameter in block.collect_params().items()}
        self.inputs = [Node(None, name=name) for name in numbered("data", len(examples))]
        self.values: dict[Node, Any] = dict(zip(self.inputs, examples, strict=True))
        self._nodes: dict[Any, Node] = {}

    def variable(self, parameter: Parameter) -> Node:
        if parameter not in self._nodes:
            node = new_variable(parameter, self.names.get(parameter, parameter.name))._outputs[0].node
            self._nodes[parameter], self.values[node] = node, parameter._merged()
        return self._nodes[parameter]

    def values_in_use(self) -> dict[Node, Any]:
        """What the block itself computes with: this device's running statistics, where the file gets their mean."""
        return self.values | {node: key.data() for key, node in self._nodes.items() if isinstance(key, Parameter)}

    def variable_for(self, array: Array) -> Node:
        if id(array) in self._owners:
            return super().variable_for(array)
        if id(array) not in self._nodes:
            with switched(np_shape=True):
                constant = var(
                    f"constant{len(self._nodes)}", shape=array.shape, dtype=array.dtype, lr_mult=0, wd_mult=0
                )
            self._nodes[id(array)], self.values[constant._outputs[0].node] = constant._outputs[0].node, array
        return self._nodes[id(array)]

    def adjusted(self, node: Node) -> Node:
        node.recorded = modes.recording
        return node

    def spec(self, output: Output) -> Spec | None:
        return _shapes([output], self.values).spec(output)


def _shapes(outputs: Sequence[Output], values: Mapping[Node, Array]) -> Shapes:
    return Shapes(outputs, {k: x.shape for k, x in values.items()}, {k: x._data.dtype for k, x in values.items()})


def _eager(function: Callable[[], Any]) -> list[tuple[Spec, Data | None]]:
    """The results of uncompiled code, without their values if an operator refuses the numbers."""
    with predicting(recording=False), dry_run():
        results = list(leaves(function()))
        specs = [Spec(x.shape, x._data.dtype) for x in results]
        try:
            return [(spec, x._read()) for spec, x in zip(specs, results, strict=True)]
        except MXNetError:
            return [(spec, None) for spec in specs]


def _close(found: Data | None, expected: Data | None) -> bool:
    if found is None or expected is None:
        return found is expected
    tolerance = 10 * np.sqrt(float_info(expected.dtype).eps) if is_float(expected.dtype) else 0
    scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0)
    return np.allclose(found, expected, rtol=0, atol=tolerance * scale, equal_nan=True)


def _agrees(block: Any, description: Any, outputs: list[Output], inputs: Any, others: Mapping[Node, Any]) -> bool:
    """Whether the graph gives what the block does, for arrays in place of its input variables."""
    args, kwargs = unflatten(description, iter([array.copy() for array in inputs.values()]))
    try:
        expected = _eager(lambda: block._run_forward(*args, **kwargs))
    except Exception:  # the block itself does not take these shapes
        return True
    values = {**others, **inputs}
    graph = Graph(_shapes(outputs, values).closed())
    found = _eager(lambda: graph.evaluate([values[node] for node in graph.variables]))
    same_specs = [spec for spec, _ in found] == [spec for spec, _ in expected]
    return same_specs and all(_close(x, y) for (_, x), (_, y) in zip(found, expected, strict=True))


def _composed(block: Any, exporter: _Exporter, description: Any, kinds: Sequence[Any]) -> list[Output]:
    """The graph that the block builds from Symbols. It must be right for two batch sizes."""
    symbols = [SYMBOL_TYPES[exporter.values[node].dialect]([Output(node)]) for node in exporter.inputs]
    args, kwargs = unflatten(description, iter(symbols))
    with predicting(recording=True), switched(tracer=exporter):
        parts = [x if isinstance(x, Symbol) else [x] for x in leaves(block._run_forward(*args, **kwargs))]
        outputs = [exporter.output(x, x.dialect) for part in parts for x in part]
    for more_rows in (0, 1):
        inputs = dict(zip(exporter.inputs, made_up_inputs(kinds, more_rows), strict=True))
        if not _agrees(block, description, outputs, inputs, exporter.values_in_use()):
            raise HybridizeError("it computes something else than on arrays")
    return outputs


def _trace(block: Any, description: Any, examples: list[Array], recording: bool) -> CompiledTrace:
    def forward(*args: Any, **kwargs: Any) -> list[Any]:
        # Copies make an output of each result, even of one that is an input, a view or there twice.
        return [copy.copy(x) for x in leaves(block._run_forward(*args, **kwargs)) if isinstance(x, Array)]

    arguments = Arguments(*unflatten(description, iter(examples)))
    with predicting(recording):
        traced = dry_trace(forward, arguments, type(block).__name__, block._forward_source(), minds_effects=False)
    if any(node.operator is write_back for node in traced.graph.nodes):
        raise HybridizeError(f"{type(block).__name__} cannot be exported: it writes to an input or a captured array.")
    return traced


def _fixed(block: Any, exporter: _Exporter, description: Any) -> list[Output]:
    """The graph of one call on arrays, whose inputs are marked as having fixed shapes."""
    examples = _variables_like(exporter)
    for node, array in zip(exporter.inputs, examples, strict=True):
        node.annotations = {"__shape__": str(array.shape), FIXED_SHAPE: str(array.shape)}
    try:
        call, recorded = _trace(block, description, examples, recording=True), True
    except MXNetError:  # as when it writes to an array in place
        try:
            call, recorded = _trace(block, description, examples, recording=False), False
        except HybridizeError as error:
            reason = why_not_exported(error)
            raise HybridizeError(f"{reason}. A file holds only operators, so write that step with them.") from None
    return _in_file(call.graph, call.captured, exporter, recorded)


def _variables_like(exporter: _Exporter) -> list[Array]:
    examples = [exporter.values[node].copy() for node in exporter.inputs]
    for array in examples:
        if is_float(array._data.dtype):
            array.attach_grad()  # so that only `pause` and `detach` leave a call unrecorded
    return examples


def _for_any_batch(block: Any, exporter: _Exporter, description: Any, kinds: Sequence[Any]) -> list[Output]:
    """The graph of a call on arrays, in which the first input's first size is free wherever an input starts with it."""
    rows = kinds[0][1].shape[0]
    examples = _variables_like(exporter)
    scope = Scope()
    batch = scope.size(max(rows, LEAST_FREE_SIZE), least=1)
    shapes: list[Any] = [(batch, *x.shape[1:]) if x.shape[:1] == (rows,) else x.shape for x in examples]

    def forward(arrays: Sequence[Array]) -> list[Array]:
        args, kwargs = unflatten(description, iter(arrays))
        return [copy.copy(x) for x in leaves(block._run_forward(*args, **kwargs)) if isinstance(x, Array)]

    def traced(recording: bool) -> Prediction:
        with Snapshot(ReachableState(block), variables=False):
            tracer = FreeTracer(type(block).__name__, scope, shapes, None, minds_effects=False)
            return trace_prediction(forward, examples, tracer, recording)

    try:
        prediction, recorded = traced(recording=True), True
    except MXNetError:
        prediction, recorded = traced(recording=False), False
    for guard, _, witness in limits(scope):
        if guard.is_users or (guard.relation == "==" and witness):
            raise UnsupportedError(f"{guard.source} depends on the batch size")
    results = prediction.graph.result_specs(prediction.specs)
    data = Output(prediction.graph.variables[0])

    def for_any_batch(old: Node, new: Node) -> list[Output] | None:
        if not is_free([*old.attrs.values()]):
            return None
        return [without_batch_size(new, results[Output(old)], batch, data)]

    graph = Graph(rewritten(prediction.graph.outputs, for_any_batch), prediction.graph.variables)
    outputs = _in_file(graph, prediction.arrays[len(examples) :], exporter, recorded)
    for size in {1, rows, rows + 3}:
        sized = [
            (kind, Spec(Binding(scope, [size])(shape), spec.dtype), at)
            for (kind, spec, at), shape in zip(kinds, shapes, strict=True)
        ]
        inputs = dict(zip(exporter.inputs, made_up_inputs(sized), strict=True))
        if not _agrees(block, description, outputs, inputs, exporter.values_in_use()):
            raise UnsupportedError(f"it does something else for a batch of {size}")
    return outputs


def _in_file(graph: Graph, captured: Sequence[Array], exporter: _Exporter, recorded: bool) -> list[Output]:
    """A traced graph with the exporter's variables, whose nodes follow the modes of each run."""
    variables = exporter.inputs + list(map(exporter.variable_for, captured))

    def follow_each_run(old: Node, new: Node) -> list[Output] | None:
        if old.operator and old.operator.name == "_CustomFunction":
            # Its `backward` was traced for these shapes alone. Its first inputs are what its `forward` gave.
            sources, attrs = [new.inputs[at] for at in old.linked_inputs(0)], {"function": old.title, "backward": None}
            results = new.inputs[: len(outputs_of(old))]
            return [Output(Node(exported_function, [x, *sources], attrs, "function")) for x in results]
        if old.operator is transform_operators.checkpoint:
            return list(filter(None, new.inputs[-old.attrs["count"] :]))
        if old.operator and inspect.getmodule(old.operator.body) is transform_operators:
            raise UnsupportedError(f"export: MXNet's files cannot hold {old.title}. Export to ONNX instead.")
        if old.operator and old.training and old.operator.signature.training:
            if "mode" not in old.attrs or old.attrs["mode"] not in ("training", "always"):
                raise UnsupportedError(f"export: {old.title} is called in train_mode, which a file cannot say.")
            new.attrs = old.attrs | {"mode": "always"}
        if old.operator:
            new.recorded = old.recorded or not (recorded or old.operator.name == "_alias")
            new.training, new.name = None, "_".join(filter(None, [old.path.rpartition("/")[2], old.name or "node"]))
        return None

    outputs = substituted(graph.outputs, dict(zip(graph.variables, map(Output, variables), strict=True)))
    return rewritten(outputs, follow_each_run)


def _graph_of(block: Any, exporter: _Exporter, description: Any, kinds: Sequence[Any]) -> list[Output]:
    """The graph for any shapes, or else for any batch size, or else for the example's shapes."""
    with contextlib.suppress(Exception):  # whatever `forward` does with arrays that Symbols cannot, a trace can
        return _composed(block, exporter, description, kinds)
    try:
        return _for_any_batch(block, exporter, description, kinds)
    except Exception as obstacle:
        outputs = _fixed(block, exporter, description)
        shapes = ", ".join(str(spec.shape) for _, spec, _ in kinds)
        warnings.warn(
            f"export: the file serves only inputs of shape {shapes}, because {type(block).__name__} works neither on "
            f"Symbols nor for any batch size ({str(obstacle).rstrip('.')}).",
            stacklevel=4,
        )
        return outputs


def _make_names_unique(outputs: Sequence[Output], inputs: Sequence[Node]) -> None:
    taken: collections.Counter[str] = collections.Counter()
    for node in dict.fromkeys([*inputs, *sorted(walk(outputs), key=lambda node: node.operator is not None)]):
        stem = name = str(node.name)
        while name in taken:
            name, taken[stem] = f"{stem}_{taken[stem]}", taken[stem] + 1
        node.name, taken[name] = name, 1


def export(block: Any, path: Path, epoch: int, remove_amp_cast: bool) -> tuple[str, str]:
    """Write a block's graph, for arguments like those of its latest call, and its parameters."""
    if block._trace_cache is None or block._trace_cache.example is None:
        raise ArgumentError(
            f"export: the inputs of this {type(block).__name__} are not known. Call hybridize(), then call it once."
        )
    description, kinds, switches = block._trace_cache.example
    device = kinds[0][2] if kinds else contextlib.nullcontext()
    with Snapshot(ReachableState(block), variables=False), switched(**switches), names.NameManager(), device:
        examples = made_up_inputs(kinds)
        exporter = _Exporter(block, examples)
        outputs = _graph_of(block, exporter, description, kinds)
        if not outputs:
            raise ArgumentError(f"export: {type(block).__name__} returns no arrays, so there is nothing to export.")
        _make_names_unique(outputs, exporter.inputs)
        values = {node: x for node, x in exporter.values.items() if node not in exporter.inputs}
        return write_model(path, epoch, outputs, values, remove_amp_cast, _shapes(outputs, exporter.values).spec)


def write_model(
    path: Path,
    epoch: int,
    outputs: Sequence[Output],
    values: Mapping[Node, Any],
    remove_amp_cast: bool,
    spec_of: SpecOf = lambda output: None,
) -> tuple[str, str]:
    """Write a graph, and the values that some of its variables have."""
    # MXNet reads the arrays in the graph's mode, whatever their own kind, and outside NumPy mode none is 0-d.
    np_shape = modes.np_shape or uses_numpy_shapes(walk(outputs))
    stored = {k: NDArray(x._read() if np_shape else np.atleast_1d(x._read()), CPU) for k, x in values.items()}
    arrays = ({str(node.name): stored[node] for node in part if node in stored} for part in variables_of(outputs))
    with switched(np_shape=np_shape):
        return write_checkpoint(path, epoch, portable_json(outputs, remove_amp_cast, spec_of), with_roles(*arrays))
