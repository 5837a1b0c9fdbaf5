"""`Executor`: a Symbol bound to arrays. It is traced and compiled as a hybridized block is."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from autodiff.core.devices import as_devices, require_same_memory, usable
from autodiff.core.dtypes import is_float
from autodiff.core.errors import ArgumentError, ArgumentTypeError, MXNetError, ShapeError
from autodiff.core.modes import switched
from autodiff.engine.array import GRAD_REQUESTS, Array, backward, mark_variable
from autodiff.ir.value import Spec
from autodiff.symbol.inference import Shapes
from autodiff.symbol.monitoring import Monitored
from autodiff.symbol.nodes import named_inputs, output_name, variables_of
from autodiff.symbol.storage import Storages, stypes_of, zeros_in
from autodiff.tracing.graph import Graph, Node, Output
from autodiff.tracing.trace_cache import TraceCache

__all__ = ["Executor"]


def can_compile(graph: Graph) -> bool:
    """Whether every shape in a graph follows from those of its variables."""
    return not any(node.operator and node.operator.traits.dynamic for node in graph.nodes)


def _by_name(role: str, given: Any, variables: Sequence[Node]) -> dict[str, Any]:
    names = [str(node.name) for node in variables]
    if isinstance(given, Mapping):
        return {name: given.get(name) for name in names}
    if not isinstance(given, list | tuple | None):
        raise ArgumentTypeError(f"bind: {role} must be a list or a dict, got {type(given).__name__}.")
    if given and len(given) != len(names):
        raise ArgumentError(f"bind: {role} has {len(given)} items. Give one for each of {', '.join(names)}.")
    return dict(zip(names, given or [None] * len(names), strict=True))


def _arrays(role: str, given: Any, variables: Sequence[Node]) -> dict[str, Any]:
    found = _by_name(role, given, variables)
    missing = [name for name, array in found.items() if not isinstance(array, Array)]
    if missing:
        raise ArgumentError(f"bind: {role} has no array for {', '.join(missing)}. Add them, or use simple_bind.")
    return found


def _requests(given: Any, variables: Sequence[Node]) -> dict[str, str]:
    found = _by_name("grad_req", [given] * len(variables) if isinstance(given, str) else given, variables)
    for request in found.values():
        if request not in (*GRAD_REQUESTS, None):
            raise ArgumentError(f"bind: grad_req must be 'write', 'add' or 'null', got {request!r}.")
    return {name: request or "null" for name, request in found.items()}


def _weights(graph: Graph) -> set[str]:
    """The names of the variables that layers take as their parameters."""
    found = set()
    for node in graph.nodes:
        if node.operator and node.operator.traits.weights:
            found |= {str(x.node.name) for role, x in list(named_inputs(node))[1:] if role not in ("label", "state")}
    return found


class Executor(Monitored):
    """Runs a Symbol forwards and backwards over fixed arrays. Make one with `bind` or `simple_bind`.

    `arg_dict`, `grad_dict`, `aux_dict` and `outputs` hold the same arrays for its whole life: write into them.
    """

    def __init__(
        self,
        symbol: Any,
        ctx: Any,
        args: Any,
        args_grad: Any = None,
        grad_req: Any = "write",
        aux_states: Any = None,
        group2ctx: Any = None,
    ) -> None:
        self._symbol, self._device = symbol, usable(ctx)
        for device in (group2ctx or {}).values():
            require_same_memory(self._device, usable(device))  # within one memory, any placement is the same
        self._arguments, self._states = variables_of(symbol._outputs)
        self.arg_dict = _arrays("args", args, self._arguments)
        self.aux_dict = _arrays("aux_states", aux_states, self._states)
        self.grad_dict = _by_name("args_grad", args_grad, self._arguments)
        requests = _requests(grad_req, self._arguments)
        self._requests = {name: "null" if grad is None else requests[name] for name, grad in self.grad_dict.items()}

        # Arrays of our own over the same memory keep the caller's off our tape.
        given = self.arg_dict | self.aux_dict
        for array in given.values():
            require_same_memory(self._device, array._device)
        self._values = {name: type(x)(x._buffer(), self._device) for name, x in given.items()}
        self._converted: list[str] = []  # the arguments whose gradients are wanted in another dtype
        for name, request in self._requests.items():
            if request != "null" and is_float(self._values[name]._data.dtype):
                try:
                    self._attach_gradient(name, request)
                except MXNetError as error:
                    raise error.within(f"bind: {name}") from None
        bound = {node: self._values[str(node.name)]._data for node in self._arguments + self._states}
        shapes = Shapes(symbol._outputs, {k: x.shape for k, x in bound.items()}, {k: x.dtype for k, x in bound.items()})
        self._graph = Graph(shapes.closed())
        storages = Storages(symbol._outputs, stypes_of(given))
        specs = [shapes.spec(x) or Spec((0,), np.dtype("f4")) for x in symbol._outputs]
        self.outputs = [_zeros(symbol, spec, ctx, stype) for spec, stype in zip(specs, storages.outputs, strict=True)]

        # A trace captures the weights, so that work on them alone is kept between calls.
        steady = _weights(self._graph)
        self._inputs = {name: array for name, array in self._values.items() if name not in steady}
        compiles = can_compile(self._graph) and not shapes.masked and storages.are_dense
        self._cache = TraceCache("Executor", strict=False) if compiles else None
        self._trained: bool | None = None  # the mode of the latest forward pass
        self._heads: list[Any] | None = None  # its results, if they were recorded

    def _attach_gradient(self, name: str, request: str) -> None:
        value, grad = self._values[name], self.grad_dict[name]
        if grad.shape == value.shape and is_float(grad._data.dtype) and grad._data.dtype != value._data.dtype:
            require_same_memory(self._device, grad._device)
            self._converted.append(name)
            grad, request = _zeros(self._symbol, value._spec, self._device), "write"
        mark_variable(value, grad, request)

    def _deliver_converted(self) -> None:
        for name in self._converted:
            target = self.grad_dict[name]
            grad = self._values[name].grad.astype(target.dtype)
            target[...] = target + grad if self._requests[name] == "add" else grad

    @property
    def arg_arrays(self) -> list[Any]:
        """The arguments, in the order of `list_arguments`."""
        return [self.arg_dict[str(node.name)] for node in self._arguments]

    @property
    def grad_arrays(self) -> list[Any]:
        """The gradient of each argument, or None."""
        return [self.grad_dict[str(node.name)] for node in self._arguments]

    @property
    def aux_arrays(self) -> list[Any]:
        """The auxiliary states, in the order of `list_auxiliary_states`."""
        return [self.aux_dict[str(node.name)] for node in self._states]

    @property
    def output_dict(self) -> dict[str, Any]:
        """The outputs by name."""
        return dict(zip(map(output_name, self._symbol._outputs), self.outputs, strict=True))

    def get_optimized_symbol(self) -> Any:
        """The Symbol that it runs. That is optimised below the level of operators, so it is the one that was bound."""
        return self._symbol

    def debug_str(self) -> str:
        """The graph as text, one call a line."""
        return str(self._graph)

    def _run(self, recording: bool) -> list[Any]:
        def evaluate(*inputs: Array) -> list[Any]:
            values = self._values | dict(zip(self._inputs, inputs, strict=True))
            return self._graph.evaluate([values[str(node.name)] for node in self._graph.variables])

        inputs = tuple(self._inputs.values())
        with switched(recording=recording, training=self._trained), self._device:
            return self._cache.call(evaluate, inputs, {}) if self._cache else evaluate(*inputs)

    def forward(self, is_train: bool = False, **kwargs: Any) -> list[Any]:
        """Copy the given values into the arguments of those names, then compute `outputs` and return them."""
        _copy_into(self.arg_dict, kwargs, "forward")
        self._trained, self._heads = bool(is_train), None
        recording = self._trained and any(request != "null" for request in self._requests.values())
        self._report_values(self._graph, self._values, self._trained)
        results = self._run(recording)
        self._heads = results if recording else None
        with switched(recording=False):
            for position, result in enumerate(results):
                spec = Spec(result.shape, result._data.dtype)
                if spec != (self.outputs[position].shape, self.outputs[position]._data.dtype):
                    self.outputs[position] = _zeros(self._symbol, spec, self._device)  # it depends on the values
                self.outputs[position]._assign(result)
        return self.outputs

    def backward(self, out_grads: Any = None, is_train: bool = True) -> None:
        """Fill the gradients. `out_grads` is an array, a list or a dict; outputs that it leaves out get ones.

        If there has been no forward pass, it makes one.
        """
        if self._trained is None:
            self.forward(is_train)
        if isinstance(out_grads, Mapping):
            out_grads = [out_grads.get(name) for name in self.output_dict]
        seeds = list(out_grads) if isinstance(out_grads, list | tuple) else [out_grads]
        if len(seeds) > len(self.outputs):
            raise ArgumentError(f"Executor.backward: got {len(seeds)} head gradients for {len(self.outputs)} outputs.")
        seeds += [None] * (len(self.outputs) - len(seeds))
        self._report_gradients(seeds, is_train)
        self._heads = self._heads or self._run(recording=True)
        linked = [(x, seed) for x, seed in zip(self._heads, seeds, strict=True) if x._link and is_float(x._data.dtype)]
        leaves = [array._leaf for array in self._values.values() if array._leaf]
        for leaf in leaves:
            leaf.fresh = False
        if linked:
            backward([x for x, _ in linked], [seed for _, seed in linked], retain_graph=True, train_mode=is_train)
        with switched(recording=False):
            for leaf in leaves:
                if leaf.request == "write" and not leaf.fresh:
                    leaf.grad[...] = 0
            self._deliver_converted()

    def copy_params_from(
        self,
        arg_params: Mapping[str, Any],
        aux_params: Mapping[str, Any] | None = None,
        allow_extra_params: bool = False,
    ) -> None:
        """Copy values into the arguments and the auxiliary states of those names. If one does not fit, none is."""
        targets = self.arg_dict | self.aux_dict
        given = {**arg_params, **(aux_params or {})}
        known = {name: value for name, value in given.items() if name in targets or not allow_extra_params}
        _copy_into(targets, known, "copy_params_from")

    def reshape(self, partial_shaping: bool = False, allow_up_sizing: bool = False, **kwargs: Any) -> Executor:
        """An Executor for other shapes of the named arguments, which shares each array whose shape stays.

        `partial_shaping` lets the shapes of other arguments change too, and `allow_up_sizing` lets arrays grow.
        """
        old = self.arg_dict | self.aux_dict
        shapes = self._symbol._inferred((), kwargs, {name: array.dtype for name, array in old.items()})
        kept = []
        for node in self._arguments + self._states:
            name, spec = str(node.name), shapes.spec(Output(node))
            if spec is None or spec.shape == old[name].shape:
                kept.append(name)
            elif name not in kwargs and not partial_shaping:
                raise ShapeError(
                    f"Executor.reshape: {name} would change from {old[name].shape} to {spec.shape}. "
                    "Name it too, or pass partial_shaping=True."
                )
            elif np.prod(spec.shape) > old[name].size and not allow_up_sizing:
                raise ShapeError(
                    f"Executor.reshape: {name} would grow from {old[name].shape} to {spec.shape}. "
                    "Pass allow_up_sizing=True."
                )
        return allocate(self._symbol, self._device, shapes, self._requests, self, kept, stypes=stypes_of(old))


def _zeros(symbol: Any, spec: Spec, device: Any, stype: str = "default") -> Any:
    return zeros_in(stype, spec, symbol.dialect, usable(device))


def _copy_into(targets: Mapping[str, Any], given: Mapping[str, Any], caller: str) -> None:
    for name, value in given.items():
        if name not in targets:
            raise ArgumentError(f"Executor.{caller}: there is no argument {name!r}. See list_arguments().")
        if not isinstance(value, Array | np.ndarray):
            raise ArgumentTypeError(f"Executor.{caller}: {name} must be an array, got {type(value).__name__}.")
        if value.shape != targets[name].shape:
            raise ShapeError(
                f"Executor.{caller}: {name} has shape {value.shape}, and was bound with {targets[name].shape}. "
                "Bind again, or use reshape."
            )
    with switched(recording=False):
        for name, value in given.items():
            targets[name][...] = value


def allocate(
    symbol: Any,
    ctx: Any,
    shapes: Shapes,
    grad_req: Any,
    donor: Executor | None = None,
    shared: Iterable[str] = (),
    group2ctx: Any = None,
    pool: dict[str, Any] | None = None,
    stypes: Mapping[str, str] | None = None,
) -> Executor:
    """An Executor over new arrays of the inferred shapes, but for those that it shares with `donor` or `pool`."""
    pool = {} if pool is None else pool
    storages = Storages(symbol._outputs, stypes)
    grad_stypes = storages.gradients()

    def pooled(key: str, spec: Spec, stype: str) -> Any:
        if key not in pool or (pool[key]._spec, pool[key].stype, pool[key].device) != (spec, stype, as_devices(ctx)[0]):
            pool[key] = _zeros(symbol, spec, ctx, stype)
        return pool[key]

    arguments, states = variables_of(symbol._outputs)
    specs: dict[str, Any] = {str(node.name): shapes.spec(Output(node)) for node in arguments + states}
    taken = {name: (donor.arg_dict | donor.aux_dict)[name] for name in shared} if donor else {}
    unknown = [name for name, spec in specs.items() if spec is None and name not in taken]
    if unknown:
        raise ShapeError(f"simple_bind: the shape of {', '.join(unknown[:10])} cannot be inferred. Give it by keyword.")
    arrays = dict(taken)
    state_names = {node.name for node in states}
    for name, spec in specs.items():
        if name not in taken:
            arrays[name] = (
                _zeros(symbol, spec, ctx) if name in state_names else pooled(name, spec, storages.variables[name])
            )
    grads = {name: donor.grad_dict.get(name) for name in taken} if donor else {}
    for name, request in _requests(grad_req, arguments).items():
        if request != "null" and grads.get(name) is None:
            grads[name] = pooled(f"grad of {name}", arrays[name]._spec, grad_stypes[name])
    return Executor(symbol, ctx, arrays, grads, grad_req, arrays, group2ctx)
