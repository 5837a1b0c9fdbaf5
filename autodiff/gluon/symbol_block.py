"""`SymbolBlock`: a Symbol as a block."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, Self

from autodiff import initializer, symbol
from autodiff.core.caches import remember
from autodiff.core.dtypes import FLOAT32, as_dtype, is_half
from autodiff.core.errors import ArgumentError, ArgumentTypeError, AutogradError, ShapeError
from autodiff.core.lazy import cached_property
from autodiff.core.modes import modes, switched
from autodiff.core.names import common_start
from autodiff.engine.array import NUMPY, Array
from autodiff.formats import kinds
from autodiff.formats.array_files import load_named_arrays
from autodiff.formats.atomic import Path
from autodiff.gluon.block import HybridBlock
from autodiff.gluon.call_formats import _regroup
from autodiff.gluon.exporting import write_model
from autodiff.gluon.on_symbols import parameter_symbol
from autodiff.gluon.parameter import Parameter
from autodiff.gluon.parameter_files import assign, without_roles
from autodiff.ir.value import Spec
from autodiff.numpy import zeros
from autodiff.symbol.composer import current_composer
from autodiff.symbol.dtype_inference import declared_dtype
from autodiff.symbol.executor import can_compile
from autodiff.symbol.inference import Shapes, declared_shape
from autodiff.symbol.nodes import label_names, substituted, variables_of, walk
from autodiff.tracing.graph import Graph, Node, Output
from autodiff.tracing.tracer import unwatched

__all__ = ["SymbolBlock"]


def _grouped(given: Any) -> symbol.Symbol:
    return symbol.Group(map(_grouped, given) if isinstance(given, list | tuple) else [given])


def _initializer(node: Node) -> Any:
    """The initializer that a variable declares, if it is one that is known here, or else the one its name implies."""
    with contextlib.suppress(KeyError, TypeError, ValueError):
        return initializer.create(node.annotations["__init__"])
    name = str(node.name)
    return "zeros" if name.endswith(("bias", "beta", "_mean")) else "ones" if name.endswith(("gamma", "_var")) else None


def _new_parameter(node: Node, trainable: bool) -> Parameter:
    notes = node.annotations
    try:
        lr_mult, wd_mult = (float(notes.get(key, 1)) for key in ("__lr_mult__", "__wd_mult__"))
    except ValueError as cause:
        raise ArgumentError(f"variable {node.name!r} has a multiplier that is no number: {cause}.") from None
    request = "write" if trainable else "null"
    shape, dtype = declared_shape(node), declared_dtype(node)
    parameter = Parameter(str(node.name), request, shape, dtype, lr_mult, wd_mult, _initializer(node), True)
    parameter._is_prefixed = True
    return parameter


def _batch_norm_inputs(outputs: Sequence[Output]) -> set[str]:
    """The names of the scales, shifts and running statistics."""
    layers = [node for node in walk(outputs) if node.operator and "moving_var" in node.operator.traits.updates]
    return {str(x.node.name) for node in layers for x in node.inputs[1:] if x}


def _zeros(spec: Spec, like: Array) -> Any:
    with switched(np_shape=True):
        made = zeros(*spec, device=like._device)
    return made if like.dialect is NUMPY else made.as_nd_ndarray()


class SymbolBlock(HybridBlock):
    """A block that computes the Symbols `outputs` from the variables `inputs`. It is hybridized from the start.

    Each other variable is a parameter, taken from `params` if that has one of its name. The label of an
    output layer such as `SoftmaxOutput` need not be among the inputs, unless gradients are wanted.
    """

    _origin: Path | None = None  # the file that its values came from

    def __init__(self, outputs: Any, inputs: Any, params: Mapping[str, Parameter] | None = None) -> None:
        super().__init__(prefix="")
        self._symbol, given = _grouped(outputs), _grouped(inputs)
        if any(output.node.operator for output in given._outputs):
            raise ArgumentError(f"SymbolBlock: the inputs must be variables, got {given.list_outputs()}. Use sym.var.")
        self._input_names = given.list_outputs()
        self._labels = label_names(self._symbol._outputs) - set(self._input_names)
        shared = {x._var.name: x for x in (params or {}).values() if x._var is not None}
        self._variables: dict[str, Parameter] = {}
        arguments, states = variables_of(self._symbol._outputs)
        for node in arguments + states:
            if (name := str(node.name)) not in (*self._input_names, *self._labels):
                found = shared.get(name) or (params[name] if params and name in params else None)
                self._variables[name] = self._scope.params[name] = found or _new_parameter(node, node not in states)
        # Gluon 1.x's files name these parameters without what all their names start with.
        common = "" if modes.np_array else common_start(self._variables)
        self._reg_params.update({name.removeprefix(common): x for name, x in self._variables.items()})
        self._hold_parameters()
        self.hybridize(can_compile(Graph(self._symbol._outputs)))

    @classmethod
    def imports(
        cls,
        symbol_file: Path,
        input_names: str | Sequence[str],
        param_file: Path | None = None,
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        *,
        device: Any = None,
    ) -> Self:
        """The model that `export` or `save_checkpoint` wrote. Its parameters take the dtypes that were saved."""
        graph, names = symbol.load(symbol_file), [input_names] if isinstance(input_names, str) else list(input_names)
        with kinds.naming(symbol_file):
            if not set(names) & set(graph.list_inputs()):
                raise ArgumentError(f"it has no input named {names}. Its first variable is {graph.list_inputs()[:1]}.")
            block = cls(graph, list(map(symbol.var, names)))
        if param_file is not None:
            stored = load_named_arrays(param_file)
            with kinds.naming(param_file):
                block._take_values(stored, ctx or device, allow_missing, ignore_extra)
            block._origin = param_file
        return block

    def _take_values(
        self, values: Mapping[str, Any], ctx: Any, allow_missing: bool = False, ignore_extra: bool = False
    ) -> None:
        """Give the parameters these values, with their dtypes."""
        stored = without_roles(values)
        for name in (*self._input_names, *self._labels):
            stored.pop(name, None)  # some converters save a value for every variable
        assign(self._variables, stored, ctx, allow_missing, ignore_extra, True, "saved")

    def cast(self, dtype: Any) -> None:
        """Convert the parameters; for a 16-bit float those of batch normalisation stay float32, as in the layer."""
        statistics = _batch_norm_inputs(self._symbol._outputs) if is_half(as_dtype(dtype)) else set()
        for name, parameter in self._variables.items():
            parameter.cast(FLOAT32 if name in statistics else dtype)
        self._graphs.clear()

    @cached_property
    def _graphs(self) -> dict[Any, tuple[Graph, dict[str, Any]]]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_graphs"}

    def _named(self, args: Sequence[Any]) -> dict[str, Any]:
        flat = [x for item in args for x in (item if isinstance(item, list | tuple) else [item])]
        if len(flat) != len(self._input_names) or not all(isinstance(x, Array | symbol.Symbol) for x in flat):
            got = [type(x).__name__ for x in flat]
            raise ArgumentTypeError(f"SymbolBlock: expected an array for each of {self._input_names}, got {got}.")
        return dict(zip(self._input_names, flat, strict=True))

    def _shapes(self, inputs: Mapping[str, Array]) -> Shapes:
        shapes, dtypes = {}, {}
        for node in walk(self._symbol._outputs):
            if not node.operator and (array := inputs.get(str(node.name))) is not None:
                shapes[node], dtypes[node] = array.shape, array._data.dtype
            elif not node.operator and (parameter := self._variables.get(str(node.name))):
                dtypes[node] = parameter.dtype
                if parameter._shape is not None:
                    shapes[node] = parameter._shape
        with kinds.naming(self._origin):
            return Shapes(self._symbol._outputs, shapes, dtypes)

    def infer_shape(self, *args: Any) -> None:
        """Give the deferred parameters the shapes that the graph's operators need for these inputs."""
        shapes = self._shapes(self._named(args))
        for node in walk(self._symbol._outputs):
            if not node.operator and node.name in self._variables and (shape := shapes.shape(Output(node))) is not None:
                self._variables[node.name]._learn_shape(shape)

    def _graph_for(self, inputs: Mapping[str, Array]) -> tuple[Graph, dict[str, Any]]:
        """The checked graph for these inputs, and the shape and dtype of each label that it lacks."""
        key = (modes.np_shape, *[(x.shape, x._data.dtype) for x in inputs.values()])
        found = self._graphs.get(key)
        if found is None:
            shapes = self._shapes(inputs)
            graph = Graph(shapes.closed())
            labels = {str(x.name): shapes.spec(Output(x)) for x in graph.variables if x.name in self._labels}
            if None in labels.values():
                raise ShapeError(f"SymbolBlock: the shapes of {list(labels)} are unknown. List them among the inputs.")
            found = remember(self._graphs, key, (graph, labels), most=1)
        return found

    def forward(self, *args: Any) -> Any:
        """The graph's output, or a list if it has several, as the kind of array that the first input is."""
        inputs = self._named(args)
        first = inputs[self._input_names[0]]
        results = self._evaluate(inputs, first) if isinstance(first, Array) else self._compose(inputs, first)
        if self._out_format is not None:
            return _regroup(results, self._out_format, with_nones=False)
        return results if len(results) > 1 else results[0]

    def _evaluate(self, inputs: dict[str, Any], first: Array) -> list[Any]:
        if self._labels and modes.recording:
            raise AutogradError(
                f"SymbolBlock: an output layer takes its gradient from {sorted(self._labels)}. List that among the "
                "inputs, or train with a loss of your own on an earlier output, from get_internals()."
            )
        values = inputs | {name: parameter.data(first._device) for name, parameter in self._variables.items()}
        with unwatched():
            graph, labels = self._graph_for(inputs)
        values |= {name: _zeros(spec, first) for name, spec in labels.items()}
        results = graph.evaluate([values[str(node.name)] for node in graph.variables])
        return [x.as_np_ndarray() if first.dialect is NUMPY else x.as_nd_ndarray() for x in results]

    def _compose(self, inputs: dict[str, Any], first: Any) -> list[Any]:
        given = inputs | {name: parameter_symbol(x, first.dialect) for name, x in self._variables.items()}
        variables = [node for node in walk(self._symbol._outputs) if not node.operator and node.name in given]
        replacements = {node: current_composer().output(given[str(node.name)], first.dialect) for node in variables}
        return [type(first)([output]) for output in substituted(self._symbol._outputs, replacements)]

    def export(self, path: Path, epoch: int = 0, remove_amp_cast: bool = True) -> tuple[str, str]:
        """Write the graph, whose inputs keep their names, and the parameters; give both paths."""
        variables = [node for node in walk(self._symbol._outputs) if not node.operator and node.name in self._variables]
        values = {node: self._variables[str(node.name)]._merged() for node in variables}
        return write_model(path, epoch, self._symbol._outputs, values, remove_amp_cast)

    def _repr_settings(self) -> str:
        return f"{self._symbol} : {len(self._input_names)} -> {len(self._symbol)}"
