"""Recording computations and differentiating them. The modes belong to the calling thread."""

from __future__ import annotations

import copy
from collections.abc import Collection, Sequence, Set
from typing import Any

from autodiff.core.device_arrays import moved_to
from autodiff.core.errors import ArgumentError, ArgumentTypeError, AutogradError
from autodiff.core.modes import modes, switched
from autodiff.core.random_keys import keys
from autodiff.engine import array as arrays
from autodiff.engine.array import Array, Operand
from autodiff.engine.flattening import leaves, replaced
from autodiff.engine.tape import ZERO, Cotangent, Entry, Label, Leaf
from autodiff.engine.variables import gradient, temporary
from autodiff.ndarray import NDArray
from autodiff.tracing.anomalies import detect_anomaly
from autodiff.tracing.custom_gradients import checked_gradients, traced_call, wanted_specs
from autodiff.tracing.maps import run_traced
from autodiff.tracing.state import Variable
from autodiff.tracing.tracer import GraphTracer, Irregular

__all__ = [
    "Function", "NDArray", "backward", "detect_anomaly", "get_symbol", "grad", "is_recording", "is_training",
    "mark_variables", "pause", "predict_mode", "record", "set_recording", "set_training", "train_mode",
]  # fmt: skip


def record(train_mode: bool = True) -> switched:
    """A `with` block whose operators go on the tape, in training mode by default."""
    return switched(recording=True, training=bool(train_mode))


def pause(train_mode: bool = False) -> switched:
    """A `with` block whose operators stay off the tape, in prediction mode by default."""
    return switched(recording=False, training=bool(train_mode))


def train_mode() -> switched:
    """A `with` block in which layers such as Dropout train."""
    return switched(training=True)


def predict_mode() -> switched:
    """A `with` block in which layers such as Dropout predict."""
    return switched(training=False)


def is_recording() -> bool:
    """Whether operators go on the tape."""
    return modes.recording


def is_training() -> bool:
    """Whether layers are in training mode."""
    return modes.training


def set_recording(is_recording: bool) -> bool:
    """Switch recording, and return the previous setting."""
    before, modes.recording = modes.recording, bool(is_recording)
    return before


def set_training(train_mode: bool) -> bool:
    """Switch training mode, and return the previous setting."""
    before, modes.training = modes.training, bool(train_mode)
    return before


def _listed(given: Any, role: str) -> list[Any]:
    items = list(given) if isinstance(given, list | tuple) else [given]
    if not items:
        raise ArgumentTypeError(f"autograd: {role} must hold at least one array.")
    for item in items:
        if not isinstance(item, Array):
            remedy = " Pass its data()." if isinstance(item, Variable) else ""
            raise ArgumentTypeError(f"autograd: {role} must be arrays, got a {type(item).__name__}.{remedy}")
    return items


def _one_each(given: Any, count: int, role: str) -> list[Any]:
    items = list(given) if isinstance(given, list | tuple) else [given] * (1 if isinstance(given, Array) else count)
    if len(items) != count:
        raise ArgumentError(f"autograd: got {len(items)} {role} for {count} arrays. Give one for each.")
    return items


def mark_variables(variables: Any, gradients: Any, grad_reqs: str | Sequence[str] = "write") -> None:
    """Make arrays variables whose gradients go to buffers that you own."""
    marked = _listed(variables, "variables")
    buffers = _one_each(_listed(gradients, "gradients"), len(marked), "gradients")
    for variable, buffer, request in zip(marked, buffers, _one_each(grad_reqs, len(marked), "grad_reqs"), strict=True):
        arrays.mark_variable(variable, buffer, request)


def backward(heads: Any, head_grads: Any = None, retain_graph: bool = False, train_mode: bool = True) -> None:
    """Fill the `grad` of every variable that `heads` depend on. Head gradients default to ones."""
    heads = _listed(heads, "heads")
    arrays.backward(heads, _one_each(head_grads, len(heads), "head gradients"), retain_graph, train_mode)


def grad(
    heads: Any,
    variables: Any,
    head_grads: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> list[Any]:
    """Return a list with the gradient of `heads` for each of `variables`, and leave their `grad` alone.

    With `create_graph` the results are on the tape too, so they can be differentiated again.
    """
    heads, wanted = _listed(heads, "heads"), _listed(variables, "variables")
    seeds = _one_each(head_grads, len(heads), "head gradients")
    retained = create_graph if retain_graph is None else retain_graph
    results = gradient(heads, wanted, seeds, retained, create_graph, train_mode)
    for position, result in enumerate(results):
        if result is None:
            raise AutogradError(f"autograd.grad: the heads were not computed from variable {position}. Leave it out.")
    return results


def get_symbol(x: Any) -> Any:
    """The recorded operator calls that computed the array `x`, as a Symbol."""
    from autodiff.symbol.from_tape import symbol_of

    return symbol_of(x)


class Function:
    """An operation with your own gradient: define `forward` and `backward` on arrays, and call an instance once.

    >>> from autodiff import autograd, np
    >>> class Round(autograd.Function):
    ...     def forward(self, x):
    ...         return x // 1
    ...     def backward(self, grad):
    ...         return grad
    >>> x = np.array([1.5])
    >>> x.attach_grad()
    >>> with autograd.record():
    ...     y = 3 * Round()(x)
    >>> y.backward()
    >>> x.grad
    array([3.])
    """

    saved_tensors: tuple[Any, ...] = ()
    _used = False

    def forward(self, *inputs: Any) -> Any:
        """Compute one array, or a tuple of them. Nothing is recorded in here."""
        raise NotImplementedError(f"{type(self).__name__} must define forward.")

    def backward(self, *output_grads: Any) -> Any:
        """Given a gradient for each output, return one for each input."""
        raise NotImplementedError(f"{type(self).__name__} must define backward.")

    def save_for_backward(self, *args: Any) -> None:
        """Keep values for `backward`, which finds them in `saved_tensors`."""
        self.saved_tensors = args

    def __call__(self, *inputs: Any) -> Any:
        """Run `forward`, and put the call on the tape if recording."""
        title = type(self).__name__
        if self._used:
            raise AutogradError(f"{title}: a Function keeps the state of one call. Make a new instance for each.")
        self._used = True
        recorded = modes.recording and any(wanted_specs(inputs))
        tracer = modes.tracer
        start = tracer.position() if isinstance(tracer, GraphTracer) else None
        unused = (copy.copy(self), keys.state) if recorded and tracer is None else None
        spare = copy.copy(self) if any(map(_is_symbol, inputs)) else None
        with switched(recording=False):
            returned = self.forward(*inputs)
        is_exported = isinstance(tracer, GraphTracer) and not (tracer.minds_effects or modes.recording)
        if is_exported or any(map(_is_symbol, leaves(returned))):
            from autodiff.symbol.functions import backward_graph, marked

            return marked(returned, inputs, title, None if spare is None else backward_graph(spare, inputs))
        if not recorded:
            return returned
        outputs = _listed(returned, f"the result of {title}.forward")
        results = traced_call(self, inputs, outputs, start) if modes.tracer and start else None
        if results is None:
            if modes.tracer:
                modes.tracer.materialize(f"calls the autograd.Function {title}, which holds a mutable object")
            results = self._record(inputs, outputs, unused)
        return results[0] if isinstance(returned, Array) else getattr(returned, "_make", type(returned))(results)

    def _record(self, inputs: Sequence[Any], outputs: Sequence[Array], unused: _Unused | None) -> list[Array]:
        label = Label("_CustomFunction", outputs[0].dialect, type(self).__name__)
        entry = _FunctionEntry(self, label, inputs, outputs, unused)
        # New arrays, since `forward` may have kept or been given these: the entry must not be reachable from itself.
        return [type(x)(x._buffer().copy(), x._device, (entry, position)) for position, x in enumerate(outputs)]


def _is_symbol(x: object) -> bool:
    return isinstance(x, Operand) and not isinstance(x, Array)


_Unused = tuple[Function, int]  # a copy of an instance from before its call, and the state of the keys then


class _FunctionEntry(Entry):
    __slots__ = ("arguments", "devices", "function", "inputs", "kept", "outputs", "unused")

    def __init__(self, function: Function, label: Label, inputs: Any, outputs: Any, unused: _Unused | None) -> None:
        sources = [x._link if isinstance(x, Array) else None for x in inputs]
        # Other attributes may be meant to change, as a shared counter does.
        operands = {*map(id, [*inputs, *outputs, *function.saved_tensors])}
        self.kept = [x for x in leaves(vars(function)) if isinstance(x, Array) and id(x) in operands]
        super().__init__(label, {}, sources, [x._buffer() for x in [*self.kept, *inputs] if isinstance(x, Array)])
        self.unused = unused
        self.arguments = [type(x) if isinstance(x, Array) else x for x in inputs]
        self.function: Any = function
        self.inputs = wanted_specs(inputs)
        self.devices = {position: x._device for position, x in enumerate(inputs) if isinstance(x, Array)}
        self.outputs = [(type(x), x._device, x.shape, x._data.dtype) for x in outputs]

    def pull(self, cotangents: dict[int, Cotangent], own: Set[Leaf], create_graph: bool) -> dict[int, Cotangent]:
        if create_graph:
            return self._pull_recorded(cotangents)
        self._restore_kept()
        seeds = []
        for position, (kind, device, shape, dtype) in enumerate(self.outputs):
            given = cotangents.get(position, ZERO)
            seeds.append(kind(device._full(shape, dtype, 0) if given is ZERO else given[0].copy(), device))
        grads = checked_gradients(self.function, seeds, self.inputs)
        return {
            position: ZERO if grad is None else (moved_to(self.devices[position]._backend, grad), None)
            for position, grad in enumerate(grads)
        }

    def _pull_recorded(self, cotangents: dict[int, Cotangent]) -> dict[int, Cotangent]:
        """The call is traced again with its gradient, so that what `forward` saved has derivatives too."""
        saved = iter(self.saved[len(self.kept) :])
        inputs: list[Any] = [
            x(next(saved), self.devices[at], self.sources[at]) if at in self.devices else x
            for at, x in enumerate(self.arguments)
        ]
        present = {at: given for at, given in cotangents.items() if given is not ZERO}
        seeds = [self.outputs[at][0](data, self.outputs[at][1], link) for at, (data, link) in present.items()]
        wanted = [at for at, spec in enumerate(self.inputs) if spec]

        def differentiate(tracer: GraphTracer) -> list[Any]:
            if self.unused is None:
                raise Irregular("holds a mutable object")
            function = copy.copy(self.unused[0])
            function._used = False
            own = [temporary(x) if at in wanted else x for at, x in enumerate(inputs)]
            outputs = _listed(function(*own), "the results")
            tracer.tape.require_operators()
            return gradient([outputs[at] for at in present], [own[at] for at in wanted], seeds, True, True)

        state = keys.state
        keys.state = self.unused[1] if self.unused else state
        try:
            with switched(recording=True, is_recomputing=True):
                grads = run_traced(differentiate, self.operator.title) if present else [None] * len(wanted)
        except Irregular as obstacle:
            raise AutogradError(
                f"{self.operator.title}: this Function has no higher derivatives, since it {obstacle}. "
                "Write its forward and backward with operators alone."
            ) from None
        finally:
            keys.state = state
        return {at: ZERO if x is None else (x._data, x._link) for at, x in zip(wanted, grads, strict=True)}

    def _restore_kept(self) -> None:
        """Give the function, for each array that was overwritten since, one with the old values."""
        pairs = zip(self.kept, self.saved, strict=False)
        copies = {id(x): type(x)(data, x._device) for x, data in pairs if data is not x._data}
        attributes = vars(self.function)
        for name, value in attributes.items() if copies else ():
            if name == "saved_tensors":  # which may hold anything beside arrays
                attributes[name] = tuple([copies.get(id(x), x) for x in value])
            else:
                attributes[name] = replaced(value, copies)
        self.kept = [copies.get(id(x), x) for x in self.kept]

    def release(self, used: Collection[int]) -> None:
        super().release(used)
        self.function = self.unused = None
        self.kept = []
