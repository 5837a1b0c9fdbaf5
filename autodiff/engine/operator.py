"""`Operator`: a public call, declared once as a typed function of primitives.

That one declaration gives its eager form, its tape entry and gradients, its graph node, its shape
inference and its checks. The body runs once for each combination of shapes, dtypes and attributes.
"""

from __future__ import annotations

import functools
import inspect
import numbers
import types
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from autodiff.core.axes import dense_strides, is_contiguous
from autodiff.core.caches import remember
from autodiff.core.device_arrays import COMPUTED
from autodiff.core.devices import Device, current_device, require_same_memory, usable
from autodiff.core.dtypes import FLOAT32, UINT64, Data, DType, Shape, is_float
from autodiff.core.errors import (
    ArgumentError,
    ArgumentTypeError,
    MXNetError,
    ShapeError,
    UnsupportedError,
)
from autodiff.core.formulas import is_free
from autodiff.core.lazy import cached_property
from autodiff.core.modes import modes, observation, quiet, switched
from autodiff.engine import open_sizes
from autodiff.engine.array import ARRAY_TYPES, LEGACY, NUMPY, Array, Dialect, Operand, from_data
from autodiff.engine.compiled_program import CompiledProgram
from autodiff.engine.differentiable_program import DifferentiableProgram
from autodiff.engine.flattening import same_items
from autodiff.engine.lazy_copies import WITHHELD
from autodiff.engine.lost_writes import note_write
from autodiff.engine.nested_arrays import needs_stacking, nested_dtypes
from autodiff.engine.operator_call import Effects, OperatorCall, Results, is_worth_compiling, only_rearranges
from autodiff.engine.ready_steps import ReadyStep, ready_step
from autodiff.engine.signature import Attrs, Signature
from autodiff.engine.tape import Entry, Label, Saved
from autodiff.engine.unshaped import Unshaped, give_shape
from autodiff.ir.program import Program
from autodiff.ir.sources import placeholder
from autodiff.ir.value import Kind, Value
from autodiff.primitives.promotion import cast
from autodiff.primitives.views import broadcast_to, reshape

Inputs: TypeAlias = Sequence[Array | None]  # in the order of the signature, with None for an absent one
Specs: TypeAlias = tuple[tuple[Shape, DType] | None, ...]  # the same for their shapes and dtypes
Precision: TypeAlias = Literal["low", "full", "widest"]  # under autocast: 16 bits, float32, or the widest input's

OPERATORS: dict[str, Operator] = {}  # by serialised name, aliases included

_PROBE = (2, 3, 5)  # a shape that only an operator that keeps any shape gives back
_MOST_SPECIALIZATIONS = 512  # for each operator
_WITH_VALUES = COMPUTED | WITHHELD
_ndarray = np.ndarray


@dataclass(frozen=True)
class Traits:
    """What a body's signature cannot say. Each callable also gets every attribute by keyword."""

    aliases: tuple[str, ...] = ()  # other serialised names
    outputs: int | Callable[..., int] = 1  # how many results there are, known without shapes
    optional_inputs: Callable[..., Iterable[str]] | None = None  # those that these attributes call for
    weights: Callable[..., dict[str, Shape]] | None = None  # other inputs' shapes, from the first one's
    flexible: tuple[str, ...] = ()  # weights that may have other shapes too, so the body checks them
    updates: tuple[str, ...] = ()  # inputs changed in place; the body returns their new values last
    view: bool = False  # the result shares the first input's memory, if it is one contiguous piece of it
    rearranges: bool = False  # NumPy would give a view, so the copy is lazy, and a write that it loses is reported
    heavy: bool = False  # large eager calls are compiled
    dynamic: bool = False  # the result's shape depends on data: the body gets NumPy arrays, and has no gradient
    is_loss: bool | Callable[..., bool] = False  # it may pass on a gradient of its own, even if it gets zeros
    links: Callable[..., Iterable[int]] | None = None  # the inputs behind a result, given it and a branch's verdict
    precision: Precision | Mapping[str, tuple[str, ...]] | None = None  # or the settings that call for "full"
    sees_graph: bool = False  # in a graph its body gets the very values, and not placeholders for them
    registered: bool = True  # if not, it is one of many that are made at run time under the same name


class Operator(Label):
    """A callable operator. Calls also take `out`, `name`, and `ctx` or `device`."""

    def __init__(self, name: str, dialect: Dialect, body: Callable[..., Any], title: str, traits: Traits) -> None:
        super().__init__(name, dialect, title)
        self.body = body
        self.traits = traits
        self.numpy_twin: Operator | None = None
        self.legacy_twin: Operator | None = None
        self.__name__ = self.__qualname__ = title.rpartition(".")[2]
        self.__doc__ = body.__doc__
        self.__module__ = body.__module__
        self._specializations: dict[Hashable, OperatorCall] = {}
        self._spellings: dict[Hashable, OperatorCall] = {}
        self._steps: dict[Hashable, ReadyStep | None] = {}
        if traits.registered:
            self._register()

    def _register(self) -> None:
        for name in (self.name, *self.traits.aliases):
            if OPERATORS.setdefault(name, self) is not self:
                raise ValueError(f"operator {name!r} is declared twice")

    @cached_property
    def signature(self) -> Signature:
        """Its inputs and attributes."""
        return Signature(self.body)

    @property
    def __signature__(self) -> inspect.Signature:
        shown = [parameter.replace(annotation=parameter.empty) for parameter in self.signature.public]
        common = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in ("out", "name")]
        return inspect.Signature(shown + common)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[object, ...]:
        return _registered, (self.name,)

    def __repr__(self) -> str:
        return f"<{self.dialect} operator {self.name}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Bind the arguments and apply the operator. An eager call that is spelled like an earlier one skips that."""
        spelling: tuple[object, ...] = (modes.training, modes.np_shape, *kwargs)
        arrays: list[Array] = []
        values: list[Data] = []  # of those that NumPy holds
        for item in (*args, *kwargs.values()) if kwargs else args:
            kind = type(item)
            if kind in ARRAY_TYPES and type(data := item._held) in _WITH_VALUES:
                spelling += (kind, data.shape, data.dtype)
                arrays.append(item)
                if type(data) is _ndarray:
                    values.append(data)
            else:
                spelling += (kind, item)
        known = None
        if modes.tracer is None and observation.observer is None and modes.autocast is None:
            try:
                known = self._spellings.get(spelling)
            except TypeError:  # an argument that cannot be hashed
                spelling = ()
        try:
            if known is None:
                return self._call_afresh(args, kwargs, spelling, arrays)
            if len(values) == len(arrays):
                return known.short_path(arrays, values)
            return known.run(arrays, arrays[0]._device)
        except MXNetError as error:
            raise error.within((known.operator if known else self).title) from None

    def _call_afresh(self, args: tuple[Any, ...], kwargs: Attrs, spelling: Hashable, arrays: list[Array]) -> Any:
        out, name, ctx, device = (kwargs.pop(option, None) for option in ("out", "name", "ctx", "device"))
        device = ctx or device
        settings = [x for x in (*args, *kwargs.values()) if type(x) not in ARRAY_TYPES]
        by_name = not ARRAY_TYPES.isdisjoint(map(type, kwargs.values()))
        inputs, attrs = self.signature.bind(args, kwargs)
        call = functools.partial(self.apply, device=usable(device) if device else None, name=name)
        result = open_sizes.applied(call, inputs, attrs)
        if out is not None:
            return write_out(out, result, inputs)
        is_creation = not inputs and self.dialect is LEGACY and not modes.np_shape and 0 in (attrs.get("shape") or ())
        if is_creation or any(map(open_sizes.is_open, inputs)):
            open_sizes.leave_open(result, call, inputs, attrs)
            return result
        is_eager = not (modes.tracer or observation.observer or modes.autocast or self.traits.dynamic)
        # An array that is given twice, and by name, does not show which place goes to which input.
        is_ordered = not by_name or len({*map(id, arrays)}) == len(arrays)
        is_plain = spelling and not device and all(map(_is_plain, settings))
        if is_eager and is_plain and is_ordered and _are_the_inputs(arrays, inputs):
            chosen = self._for_dialect(arrays)
            remember(self._spellings, spelling, chosen.specialize_call(inputs, attrs), _MOST_SPECIALIZATIONS)
        return result

    def _for_dialect(self, inputs: Sequence[object]) -> Operator:
        """Its twin, if the first input that is no plain data is an `np` array."""
        if self.numpy_twin:
            for x in inputs:
                if isinstance(x, Operand):
                    return self.numpy_twin if x.dialect is NUMPY else self
        return self

    def apply(self, inputs: list[Any], attrs: Attrs, device: Device | None = None, name: str | None = None) -> Any:
        """Call with bound arguments: run it now, or hand it to the tracer or to a symbolic input."""
        if (twin := self._for_dialect(inputs)) is not self:
            return twin.apply(inputs, attrs, device, name)
        try:
            if not all(map(_is_ready, inputs)):
                for x in inputs:
                    if isinstance(x, Operand) and not isinstance(x, Array):
                        return x._compose(self, inputs, attrs, name)
                if self._keeps_unknown_shape(inputs, attrs):
                    return _postponed(self, inputs, attrs)
                inputs = self._as_arrays(inputs, attrs)
                for x in inputs:
                    if x is not None and x.stype != "default":
                        return x._apply_sparsely(self, inputs, attrs, device)
            if device is not None:  # as in `copyto`, the inputs follow the device that the call names
                inputs = [None if x is None else x._beside(device) for x in inputs]
            if modes.autocast is not None:
                inputs = modes.autocast.cast_inputs(self, attrs, inputs)
            if modes.tracer is not None:
                return modes.tracer.record(self, inputs, attrs, device, name)
            return self.execute(inputs, attrs, device)
        except MXNetError as error:
            raise error.within(self.title) from None

    def _keeps_unknown_shape(self, inputs: list[Any], attrs: Attrs) -> bool:
        """Whether no input has a shape yet, and the one result would have the shape that they all get."""
        present = [x for x in inputs if x is not None]
        if not all(isinstance(x, Array) and isinstance(x._held, Unshaped) for x in present):
            return False
        specs = tuple([None if x is None else (_PROBE, x._data.dtype) for x in inputs])
        try:
            call = self.specialize(specs, attrs, modes.training, modes.np_shape)
        except MXNetError:
            return False
        return not call.listed and call.differentiable.result_specs[0].shape == _PROBE

    def _as_arrays(self, inputs: list[Any], attrs: Attrs) -> list[Any]:
        """Make arrays of plain data, and give parameters that have no shape yet the one they need here."""
        given = [x for x in inputs if isinstance(x, Array)]
        floats = [x._held.dtype for x in given if is_float(x._held.dtype)]
        device = given[0]._device if given else None
        arrays = list(inputs)
        for position, x in enumerate(inputs):
            if x is not None and not isinstance(x, Array):
                arrays[position] = _plain_input(x, floats, self.dialect, device)
        for position, array in enumerate(arrays):
            if array is None:
                continue
            if isinstance(array._held, Unshaped):
                arrays[position] = self._shaped(array, position, arrays[0], attrs)
            elif modes.tracer is None and not _is_ready(array):
                array._buffer()  # which raises if it is a trace's
        return arrays

    def _shaped(self, weight: Array, position: int, first: Array, attrs: Attrs) -> Array:
        """The array of a parameter, in the shape that the `first` input calls for."""
        unshaped = weight._data
        assert isinstance(unshaped, Unshaped)
        names = self.signature.inputs
        if self.traits.weights and 0 < position < len(names):
            shape = self.traits.weights(first.shape, **attrs).get(names[position])
            if shape is not None:
                return give_shape(weight, shape)
        if (inferred := unshaped.infer()) is None:
            raise unshaped.unavailable()
        return give_shape(weight, inferred)

    def execute(self, inputs: Inputs, attrs: Attrs, device: Device | None, key: Data | None = None) -> Results:
        """Run now, on real arrays."""
        arrays = [x for x in inputs if x is not None]
        device = device_of_call(arrays, device)
        if self.traits.dynamic:
            return self._execute_in_numpy(inputs, attrs, device)
        call = self.specialize_call(inputs, attrs)
        if observation.observer is None:
            return call.run(arrays, device, key)
        with observation.observer.operator(self.title):
            results = call.run(arrays, device, key)
        if (checker := observation.checker) is not None:
            checker.check_call(self, attrs, arrays, results, call.differentiable.program)
        return results

    def _execute_in_numpy(self, inputs: Inputs, attrs: Attrs, device: Device) -> Results:
        for array in inputs:
            if array is not None:
                require_same_memory(device, array._device)
        values = [None if x is None else x._read() for x in inputs]
        found = quiet().run(self.signature.call, self.body, values, attrs)
        make = self.dialect.array_type
        if isinstance(found, list):
            return [make(np.array(x, order="C"), device) for x in found]
        return make(np.array(found, order="C"), device)

    def specialize_call(self, inputs: Inputs, attrs: Attrs) -> OperatorCall:
        """The call for these arrays, real or deferred, in this thread's modes."""
        specs = tuple([None if x is None else (x._held.shape, x._held.dtype) for x in inputs])
        return self.specialize(specs, attrs, modes.training, modes.np_shape)

    def specialize_for(self, values: Saved, attrs: Attrs) -> DifferentiableProgram:
        """The program of a call that was recorded without one."""
        specs = tuple([(x.shape, x.dtype) for x in values])
        return self.specialize(specs, attrs, training=False, np_shape=True).differentiable

    def step_for(self, entry: Entry) -> ReadyStep | None:
        """The backward step of one of its entries from the first result's cotangent, if that needs no bookkeeping."""
        sources = entry.sources
        wanted = (True,) if len(sources) == 1 and sources[0] else tuple(map(bool, sources))
        if entry.differentiable is not None:
            key: tuple[object, ...] = (entry.differentiable, wanted)
        else:  # an elementwise call, on one or two arrays of one dtype
            first, second = entry.saved[:2]
            number = entry.attrs.get("scalar", 1)
            key = (first.shape, second.shape, first.dtype, type(number), number or repr(number), wanted)
        try:
            return self._steps[key]
        except KeyError:
            differentiable = entry.differentiable or self.specialize_for(entry.saved[: len(sources)], entry.attrs)
            return remember(self._steps, key, ready_step(differentiable, wanted), _MOST_SPECIALIZATIONS)

    def specialize(self, specs: Specs, attrs: Attrs, training: bool, np_shape: bool) -> OperatorCall:
        """Check a call and build its program, unless that was done before."""
        # Equal numbers such as 1, 1.0 and True, or 0.0 and -0.0, mean different things.
        settings = [repr(value) if issubclass(type(value), int | float) else value for value in attrs.values()]
        key = (specs, training and self.signature.training, np_shape, *settings)
        call = self._specializations.get(key)
        if call is None:
            call = self._build(specs, attrs, training, np_shape)
            remember(self._specializations, key, call, _MOST_SPECIALIZATIONS)
        return call

    def _build(self, specs: Specs, attrs: Attrs, training: bool, np_shape: bool) -> OperatorCall:
        signature, traits = self.signature, self.traits
        if traits.dynamic:
            message = "its shape depends on values, so it cannot be inferred or compiled. Call it outside any loop."
            raise UnsupportedError(message).within(self.title)
        slots = [placeholder(*spec) if spec else None for spec in specs]
        named = dict(zip(signature.inputs, slots, strict=False))
        self._check_inputs(named, attrs)
        key = placeholder((), UINT64)
        supplied = {name: value for name, value in ((signature.key, key), (signature.training, training)) if name}
        returned = signature.call(self.body, slots, attrs | supplied)

        effects = returned if isinstance(returned, Effects) else Effects([], {}, None, 0)
        if effects is returned:
            returned = effects.results
        outputs = [returned] if isinstance(returned, Value) else list(returned)
        visible = len(outputs) - len(traits.updates)
        listed = not isinstance(returned, Value) and not (traits.updates and visible == 1)
        results = outputs[:visible]
        if self.dialect is LEGACY and not np_shape:  # where there are no 0-d arrays
            results = [x if x.shape else reshape(x, (1,)) for x in results]

        inputs = [x for x in slots if x is not None]
        updated = []
        declared = zip([named[name] for name in traits.updates], outputs[visible:], strict=True)
        for old, new in [*declared, *effects.updates.items()]:
            if old is not None and new is not old:
                updated.append(inputs.index(old))
                results.append(broadcast_to(cast(new, old.dtype), old.shape))

        program = Program([*inputs, key], results if effects.draws is None else [*results, effects.draws])
        random = effects.draws is not None or (bool(signature.key) and program.used_inputs()[-1])
        if not random:
            program.inputs = program.inputs[:-1]
        offset = _view_offset(program) if traits.view else None
        rearranges = traits.rearranges and only_rearranges(program)
        has_work = offset is None and not rearranges
        compiles = has_work and not is_free((specs, *attrs.values())) and is_worth_compiling(program, traits.heavy)
        kind = CompiledProgram if compiles else DifferentiableProgram
        differentiable = kind(program, visible)
        if isinstance(differentiable, CompiledProgram) and traits.weights and not updated:
            differentiable.steady = tuple(range(1, len(inputs)))
        if self.is_loss(attrs):
            differentiable.losses = {at for at in range(visible) if is_float(results[at].dtype)}
        return OperatorCall(
            self, attrs, differentiable, listed, random, tuple(updated), offset, effects.most_draws, rearranges
        )

    def is_loss(self, attrs: Attrs) -> bool:
        """Whether a call may pass on a gradient of its own."""
        trait = self.traits.is_loss
        return trait(**attrs) if callable(trait) else trait

    def _check_inputs(self, inputs: dict[str, Value | None], attrs: Attrs) -> None:
        traits = self.traits
        if traits.optional_inputs:
            for name in traits.optional_inputs(**attrs):
                if inputs[name] is None:
                    raise ArgumentTypeError(f"the input {name} is missing, and these attributes need it.")
        if not traits.weights:
            return
        first, data = next(iter(inputs.items()))
        assert data is not None
        for name, shape in traits.weights(data.shape, **attrs).items():
            weight = inputs[name]
            if weight is not None and weight.shape != shape and name not in traits.flexible:
                raise ShapeError(
                    f"{name} has shape {weight.shape}, but {first} of shape {data.shape} needs {shape}. "
                    "Change one of them."
                )


def device_of_call(arrays: Sequence[Array], named: Device | None) -> Device:
    """Where a call's results go: to the device that it names, or its first input's, or the default one."""
    if named is not None:
        return named
    return arrays[0]._device if arrays else current_device()


def _is_ready(x: object) -> bool:
    """Whether an input is absent, or an array that has its values."""
    return x is None or (isinstance(x, Array) and type(x._held) in _WITH_VALUES)


def _are_the_inputs(arrays: list[Array], inputs: Inputs) -> bool:
    """Whether the arrays among a call's arguments are its inputs, in order."""
    present = [x for x in inputs if x is not None]
    return bool(arrays) and same_items(present, arrays)


def _is_plain(setting: object) -> bool:
    """Whether an argument is equal only to ones that mean the same; 0.0 is equal to -0.0."""
    if type(setting) is tuple:
        return all(map(_is_plain, setting))
    if type(setting) is float:
        return setting != 0
    return type(setting) in (int, bool, str, types.NoneType)


def _view_offset(program: Program) -> int | None:
    """Where the result starts in the first input, if it is one contiguous, non-empty piece of it."""
    result = program.outputs[0]
    offset = 0
    strides = dense_strides(program.inputs[0].shape)
    for step in program.steps:
        if step.primitive.kind is not Kind.VIEW:
            return None
        moved = step.primitive.kernel(step.inputs[0].shape, strides, **step.params)
        if not moved:
            return None
        offset += moved[0]
        strides = moved[1]
    if result.size and is_contiguous(result.shape, strides):
        return offset
    return None


def _postponed(operator: Operator, inputs: list[Any], attrs: Attrs) -> Array:
    """The result of a call on parameters that have no shape yet. It is made when an operator says what it needs."""
    switches = {"recording": modes.recording, "training": modes.training}

    @functools.cache
    def resolve(shape: Shape) -> Array:
        shaped = [None if x is None else give_shape(x, shape) for x in inputs]
        with switched(**switches):
            result: Array = operator.apply(shaped, attrs)
        return result

    first = next(x for x in inputs if x is not None)
    specs = tuple([None if x is None else (_PROBE, x._data.dtype) for x in inputs])
    (spec,) = operator.specialize(specs, attrs, modes.training, modes.np_shape).differentiable.result_specs
    unshaped = Unshaped(first._data.name, spec.dtype, resolve)
    unshaped.infer = first._data.infer
    return operator.dialect.array_type(unshaped, first._device)


def _plain_input(data: object, floats: list[DType], dialect: Dialect, device: Device | None) -> Array:
    if isinstance(data, np.ndarray | np.generic):
        return from_data(data, data.dtype, dialect, device)
    if not isinstance(data, numbers.Real | list | tuple | range):
        raise ArgumentTypeError(f"expected an array, got {type(data).__name__}. Make one with array().")
    of_arrays, of_numbers = nested_dtypes(data)
    if all(dtype.kind in "biu" for dtype in of_arrays + of_numbers):
        dtype = np.result_type(*of_arrays, *of_numbers)
    else:
        dtype = np.result_type(*([*floats, *filter(is_float, of_arrays)] or [FLOAT32]))
    if needs_stacking(data):
        stacked: Array = dialect.array(data, dtype=dtype, ctx=device)
        return stacked
    return from_data(data, dtype, dialect, device)


def _registered(name: str) -> Operator:
    return OPERATORS[name]


def write_out(out: Any, result: Any, inputs: Sequence[object] = ()) -> Any:
    """Copy a call's results into the arrays that its caller gave as `out`."""
    targets = out if isinstance(out, list | tuple) else [out]
    results = result if isinstance(result, list) else [result]
    if len(targets) != len(results) or not all(isinstance(x, Array) for x in [*targets, *results]):
        raise ArgumentTypeError(
            f"out must be {len(results)} array(s), and so must the inputs; got {type(out).__name__}."
        )
    for target, value in zip(targets, results, strict=True):
        if target._is_copied_slice() and not any(x is target for x in inputs):
            raise ArgumentError(
                "out is a slice that is not contiguous, and so a copy: the result would not reach its array. "
                "Assign to the slice, as in `x[:, 0] = result`."
            )
        have, want = value._spec, target._spec
        if have.shape != want.shape:
            raise ShapeError(f"a result of shape {have.shape} cannot be written to an array of shape {want.shape}.")
        if have.dtype != want.dtype and not np.can_cast(have.dtype, want.dtype, "same_kind"):
            raise ArgumentTypeError(f"a {have.dtype} result cannot be written to a {want.dtype} array. Cast it first.")
        target._assign(value if have.dtype == want.dtype else value.astype(want.dtype))
        note_write(target)
    return out if isinstance(result, list) else targets[0]


_NAMESPACES = {"operators": "nd", "ndarray": "nd", "numpy": "np", "numpy_extension": "npx"}
_SUBSPACES = ("random", "linalg", "contrib", "image")


def title_for(body: Callable[..., Any], function: str | None = None) -> str:
    """The name by which users call `body`, such as `np.random.normal`, from the module it is declared in."""
    _, package, module, *_ = [*body.__module__.split("."), "", ""]
    spaces = []
    if package in _NAMESPACES:
        spaces.append(_NAMESPACES[package])
        if module in _SUBSPACES:
            spaces.append(module)
    return ".".join([*spaces, function or body.__name__])


def operator(name: str, dialect: Dialect, title: str | None = None, **traits: Any) -> Callable[[Any], Operator]:
    """Declare the decorated function as the body of the operator that MXNet serialises as `name`.

    `traits` are the fields of `Traits`. The body returns a value, or a list if callers get a list.
    """
    return lambda body: Operator(name, dialect, body, title or title_for(body), Traits(**traits))


def numpy_twin(legacy: Operator, function: str, name: str | None = None, **traits: Any) -> Operator:
    """`npx.<function>`: the NumPy-mode operator with the body of a legacy one.

    The legacy operator hands it the calls whose first input is an `np` array, so one line serves both dialects.
    """
    changed = replace(legacy.traits, **{"aliases": (), **traits})
    twin = Operator(name or f"_npx_{function.replace('.', '_')}", NUMPY, legacy.body, f"npx.{function}", changed)
    legacy.numpy_twin = twin
    twin.legacy_twin = legacy
    return twin
