"""Exporting a HybridBlock as a graph and its parameters.

The block is first called on Symbols, which gives a graph for inputs of any size. If it cannot be, or that graph
disagrees with eager execution, its trace is exported instead, and serves only the shapes that it was traced for.
"""

from __future__ import annotations

import collections
import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from autodiff import name as names
from autodiff.core.errors import ArgumentError, HybridizeError, MXNetError, UnsupportedError
from autodiff.core.modes import modes, switched
from autodiff.core.random_keys import keys
from autodiff.engine.array import Array
from autodiff.engine.graph import Graph, Node, Output
from autodiff.engine.nesting import unflatten
from autodiff.engine.trace_cache import TraceCache
from autodiff.formats.atomic import Path
from autodiff.gluon.on_symbols import BlockComposer, new_variable
from autodiff.gluon.parameter import Parameter
from autodiff.primitives.value import Spec
from autodiff.symbol import Symbol, var
from autodiff.symbol.checkpoints import with_roles, write_checkpoint
from autodiff.symbol.composer import SYMBOL_TYPES
from autodiff.symbol.inference import FIXED_SHAPE, Shapes
from autodiff.symbol.nodes import rewritten, substituted, variables_of, walk
from autodiff.symbol.portable import SpecOf
from autodiff.symbol.writing import portable_json


class _Exporter(BlockComposer):
    """Has a value for every variable: example inputs, parameters, and constants for the other arrays in reach."""

    def __init__(self, block: Any, examples: Sequence[Array]) -> None:
        super().__init__(block)
        self.names |= {parameter: key for key, parameter in block.collect_params().items()}
        self.inputs = [Node(None, name="data" if len(examples) == 1 else f"data{at}") for at in range(len(examples))]
        self.values: dict[Node, Any] = dict(zip(self.inputs, examples, strict=True))
        self._nodes: dict[Any, Node] = {}

    def variable(self, parameter: Parameter) -> Node:
        if parameter not in self._nodes:
            node = new_variable(parameter, self.names.get(parameter, parameter.name))._outputs[0].node
            self._nodes[parameter], self.values[node] = node, parameter.list_data()[0]
        return self._nodes[parameter]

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

    def shapes(self, outputs: Sequence[Output]) -> Shapes:
        arrays = self.values.items()
        return Shapes(outputs, {node: x.shape for node, x in arrays}, {node: x._data.dtype for node, x in arrays})

    def spec(self, output: Output) -> Spec | None:
        return self.shapes([output]).spec(output)


def _leaves(result: Any) -> Iterator[Any]:
    if isinstance(result, list | tuple | dict):
        for item in result.values() if isinstance(result, dict) else result:
            yield from _leaves(item)
    elif result is not None:
        yield result


@contextlib.contextmanager
def _rehearsal(recording: bool) -> Iterator[None]:
    """Run in prediction mode, and leave the random generator where it was."""
    state = keys.state
    try:
        with switched(recording=recording, training=False):
            yield
    finally:
        keys.state = state


def _examples(block: Any, description: Any, kinds: Sequence[Any]) -> tuple[list[Array], list[Any] | None]:
    """Made-up inputs like those of the latest call, and the eager results for them if the block accepts them."""
    for low in (1, 0):  # small numbers can also serve as indexes and lengths
        draw = np.random.default_rng(0).uniform
        arrays = [kind(np.asarray(draw(low, low + 0.99, x.shape), x.dtype), device) for kind, x, device in kinds]
        args, kwargs = unflatten(description, iter([array.copy() for array in arrays]))
        with contextlib.suppress(MXNetError), _rehearsal(recording=False):
            return arrays, list(_leaves(block._run(*args, **kwargs)))
    return arrays, None


def _agrees(exporter: _Exporter, outputs: list[Output], expected: Sequence[Any]) -> bool:
    graph = Graph(exporter.shapes(outputs).closed())
    with _rehearsal(recording=False):
        found = graph.evaluate([exporter.values[node] for node in graph.variables])
    for ours, eager in zip(map(np.asarray, found), map(np.asarray, expected), strict=False):
        tolerance = 10 * np.sqrt(np.finfo(eager.dtype).eps) if eager.dtype.kind == "f" else 0
        scale = np.abs(eager[np.isfinite(eager)].astype(float)).max(initial=0)
        if (ours.shape, ours.dtype) != (eager.shape, eager.dtype):
            return False
        if not np.allclose(ours, eager, rtol=0, atol=tolerance * scale, equal_nan=True):
            return False
    return len(found) == len(expected)


def _composed(block: Any, exporter: _Exporter, description: Any, expected: Sequence[Any]) -> list[Output] | None:
    """The graph that the block builds from Symbols, if it builds the right one."""
    symbols = [SYMBOL_TYPES[exporter.values[node].dialect]([Output(node)]) for node in exporter.inputs]
    args, kwargs = unflatten(description, iter(symbols))
    try:
        with _rehearsal(recording=True), switched(tracer=exporter):
            results = _leaves(block._run(*args, **kwargs))
            outputs = [
                exporter.output(part, x.dialect) for x in results for part in (x if isinstance(x, Symbol) else [x])
            ]
        return outputs if _agrees(exporter, outputs, expected) else None
    except Exception:  # whatever `forward` does with arrays that Symbols cannot, the trace can
        return None


def _traced(block: Any, exporter: _Exporter, description: Any) -> list[Output]:
    """The graph of one call on arrays, whose inputs are marked as having fixed shapes."""
    examples = [exporter.values[node].copy() for node in exporter.inputs]
    for node, array in zip(exporter.inputs, examples, strict=True):
        node.annotations = {"__shape__": str(array.shape), FIXED_SHAPE: str(array.shape)}
        if array._data.dtype.kind == "f":
            array.attach_grad()  # so that only `pause` and `detach` leave a call unrecorded
    cache = TraceCache(type(block).__name__, strict=True, source=block._source())
    try:
        with _rehearsal(recording=True):
            cache.call(
                lambda *args, **kwargs: _copies(block._run(*args, **kwargs)), *unflatten(description, iter(examples))
            )
    except HybridizeError as error:
        reason = str(error).rpartition(". ")[0].replace("cannot be compiled", "cannot be exported")
        raise HybridizeError(f"{reason}. A file holds only operators, so write that step with them.") from None
    if cache.latest is None:
        return _traced(block, exporter, description)  # the block set an attribute, which it may do once
    graph, variables = cache.latest.graph, exporter.inputs + list(map(exporter.variable_for, cache.latest.captured))

    def follow_each_run(old: Node, new: Node) -> None:
        if old.operator and old.training and old.operator.signature.training:
            if "mode" not in old.attrs or old.attrs["mode"] not in ("training", "always"):
                raise UnsupportedError(f"export: {old.title} is called in train_mode, which a file cannot say.")
            new.attrs = old.attrs | {"mode": "always"}
        if old.operator:
            new.training, new.name = None, "_".join(filter(None, [old.path.rpartition("/")[2], old.name or "node"]))

    outputs = substituted(graph.outputs, dict(zip(graph.variables, map(Output, variables), strict=True)))
    return rewritten(outputs, follow_each_run)


def _copies(result: Any) -> list[Any]:
    """Each array of a result as an output of its own, even one that is an input, a view or there twice."""
    return [x.copy() if isinstance(x, Array) else x for x in _leaves(result)]


def _make_names_unique(outputs: Sequence[Output], inputs: Sequence[Node]) -> None:
    taken: collections.Counter[str] = collections.Counter()
    for node in dict.fromkeys([*inputs, *sorted(walk(outputs), key=lambda node: node.operator is not None)]):
        stem = name = str(node.name)
        while name in taken:
            name, taken[stem] = f"{stem}_{taken[stem]}", taken[stem] + 1
        node.name, taken[name] = name, 1


def export(block: Any, path: Path, epoch: int, remove_amp_cast: bool) -> tuple[str, str]:
    """Write a block's graph, for arguments like those of its latest call, and its parameters."""
    if block._cache is None or block._cache.example is None:
        raise ArgumentError(
            f"export: the inputs of this {type(block).__name__} are not known. Call hybridize(), then call it once."
        )
    description, kinds, switches = block._cache.example
    with switched(**switches), names.NameManager(), kinds[0][2] if kinds else contextlib.nullcontext():
        examples, expected = _examples(block, description, kinds)
        exporter = _Exporter(block, examples)
        outputs = _composed(block, exporter, description, expected) if expected else None
        if outputs is None:
            outputs = _traced(block, exporter, description)
            shapes = ", ".join(str(array.shape) for array in examples)
            warnings.warn(
                f"export: {type(block).__name__} uses its inputs in a way that Symbols do not allow, such as reading "
                f"a shape, so the file serves only inputs of shape {shapes}.",
                stacklevel=3,
            )
        _make_names_unique(outputs, exporter.inputs)
        values = {node: x for node, x in exporter.values.items() if node not in exporter.inputs}
        return write_model(path, epoch, outputs, values, remove_amp_cast, exporter.shapes(outputs).spec)


def write_model(
    path: Path,
    epoch: int,
    outputs: Sequence[Output],
    values: Mapping[Node, Any],
    remove_amp_cast: bool,
    spec_of: SpecOf = lambda output: None,
) -> tuple[str, str]:
    """Write a graph, and the values that some of its variables have."""
    arrays = ({str(node.name): values[node] for node in part if node in values} for part in variables_of(outputs))
    return write_checkpoint(path, epoch, portable_json(outputs, remove_amp_cast, spec_of), with_roles(*arrays))
