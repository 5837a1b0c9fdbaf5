"""`Operator`: a public call, declared once as a typed function of primitives.

That one declaration gives its eager form, its tape entry and gradients, its graph node, its shape
inference and its checks. The body runs once for each combination of shapes, dtypes and attributes.
"""

from __future__ import annotations

import inspect
import numbers
import types
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autodiff.core.axes import dense_strides, is_contiguous
from autodiff.core.device_arrays import COMPUTED
from autodiff.core.devices import Device, current_device, require_same_memory, usable
from autodiff.core.dtypes import FLOAT32, UINT64, Data, Shape
from autodiff.core.errors import (
    ArgumentTypeError,
    DeferredInitializationError,
    MXNetError,
    ShapeError,
    UnsupportedError,
)
from autodiff.core.lazy import cached_property
from autodiff.core.modes import modes, quiet
from autodiff.engine.array import ARRAY_TYPES, LEGACY, NUMPY, Array, Dialect, Operand, from_data
from autodiff.engine.nesting import same_items
from autodiff.engine.routine import CompiledRoutine, Routine
from autodiff.engine.signature import Attrs, Signature
from autodiff.engine.specialization import Specialization, is_worth_compiling
from autodiff.engine.tape import Label
from autodiff.primitives.program import Program
from autodiff.primitives.promotion import cast
from autodiff.primitives.sources import placeholder
from autodiff.primitives.value import Kind, Spec, Value
from autodiff.primitives.views import broadcast_to, reshape

OPERATORS: dict[str, Operator] = {}  # by serialised name, aliases included

_MOST_SPECIALIZATIONS = 512  # for each operator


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
    heavy: bool = False  # large eager calls are compiled
    dynamic: bool = False  # the result's shape depends on data: the body gets NumPy arrays, and has no gradient
    registered: bool = True  # if not, it is one of many that are made at run time under the same name


class Operator(Label):
    """A callable operator. Calls also take `out`, `name`, and `ctx` or `device`."""

    def __init__(self, name: str, dialect: Dialect, body: Callable[..., Any], title: str, traits: Traits) -> None:
        super().__init__(name, dialect, title)
        self.body, self.traits = body, traits
        self.numpy_twin: Operator | None = None
        self.legacy_twin: Operator | None = None
        self.__name__ = self.__qualname__ = title.rpartition(".")[2]
        self.__doc__, self.__module__ = body.__doc__, body.__module__
        self._specializations: dict[Any, Specialization] = {}
        self._spellings: dict[Any, Specialization] = {}
        for spelling in (name, *traits.aliases) if traits.registered else ():
            if OPERATORS.setdefault(spelling, self) is not self:
                raise ValueError(f"operator {spelling!r} is declared twice")

    @cached_property
    def signature(self) -> Signature:
        """Its inputs and attributes."""
        return Signature(self.body)

    @property
    def __signature__(self) -> inspect.Signature:
        shown = [parameter.replace(annotation=parameter.empty) for parameter in self.signature.public]
        common = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in ("out", "name")]
        return inspect.Signature(shown + common)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return _registered, (self.name,)

    def __repr__(self) -> str:
        return f"<{self.dialect} operator {self.name}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Bind the arguments and apply the operator. An eager call that is spelled like an earlier one skips that."""
        spelling: Any = (modes.training, modes.np_shape, *kwargs)
        arrays = []
        try:
            for item in (*args, *kwargs.values()) if kwargs else args:
                kind = type(item)
                if kind in ARRAY_TYPES and type(data := item._data) in COMPUTED:
                    spelling += (kind, data.shape, data.dtype)
                    arrays.append(item)
                else:
                    spelling += (kind, item)
            known = self._spellings.get(spelling) if modes.tracer is None else None
        except TypeError:  # an argument that cannot be hashed
            spelling = known = None
        try:
            return known.run(arrays, arrays[0]._device) if known else self._call_afresh(args, kwargs, spelling, arrays)
        except MXNetError as error:
            raise error.within((known.operator if known else self).title) from None

    def _call_afresh(self, args: tuple[Any, ...], kwargs: Attrs, spelling: Any, arrays: list[Array]) -> Any:
        out, name, ctx, device = (kwargs.pop(option, None) for option in ("out", "name", "ctx", "device"))
        settings = [x for x in (*args, *kwargs.values()) if type(x) not in ARRAY_TYPES]
        inputs, attrs = self.signature.bind(args, kwargs)
        result = self.apply(inputs, attrs, usable(ctx or device) if ctx or device else None, name)
        if out is not None:
            return write_out(out, result)
        in_order = (
            arrays
            and same_items([x for x in inputs if x is not None], arrays)
            and len({*map(id, arrays)}) == len(arrays)
        )
        if in_order and spelling and not (ctx or device or modes.tracer or self.traits.dynamic) and _is_plain(settings):
            if len(self._spellings) >= _MOST_SPECIALIZATIONS:
                self._spellings.clear()
            chosen = self.numpy_twin if self.numpy_twin and arrays[0].dialect is NUMPY else self
            self._spellings[spelling] = chosen.specialize_call(inputs, attrs)
        return result

    def apply(self, inputs: list[Any], attrs: Attrs, device: Device | None = None, name: str | None = None) -> Any:
        """Call with bound arguments: run it now, or hand it to the tracer or to a symbolic input."""
        if self.numpy_twin and inputs and getattr(inputs[0], "dialect", None) is NUMPY:
            return self.numpy_twin.apply(inputs, attrs, device, name)
        try:
            for x in inputs:
                if not (x is None or (isinstance(x, Array) and type(x._data) in COMPUTED)):
                    for symbol in inputs:
                        if isinstance(symbol, Operand) and not isinstance(symbol, Array):
                            return symbol._compose(self, inputs, attrs, name)
                    inputs = self._as_arrays(inputs, attrs)
                    break
            if device is not None:  # as in `copyto`, the inputs follow the device that the call names
                inputs = [None if x is None else x._beside(device) for x in inputs]
            if modes.tracer is not None:
                return modes.tracer.record(self, inputs, attrs, device, name)
            return self.execute(inputs, attrs, device)
        except MXNetError as error:
            raise error.within(self.title) from None

    def _as_arrays(self, inputs: list[Any], attrs: Attrs) -> list[Any]:
        """Make arrays of plain data, and give parameters that have no shape yet the one they need here."""
        floats = [x._data.dtype for x in inputs if isinstance(x, Array) and x._data.dtype.kind == "f"]
        device = next((x._device for x in inputs if isinstance(x, Array)), None)
        arrays: list[Any] = [
            x if x is None or isinstance(x, Array) else _plain_input(x, floats, self.dialect, device) for x in inputs
        ]
        for position, array in enumerate(arrays):
            if array is not None and isinstance(array._data, Unshaped):
                shapes = self.traits.weights(arrays[0].shape, **attrs) if self.traits.weights and position else {}
                names = self.signature.inputs
                if position >= len(names) or names[position] not in shapes:
                    raise array._data.unavailable()
                arrays[position] = array._data.resolve(shapes[names[position]])
                array._data, array._link = arrays[position]._data, arrays[position]._link
            elif array is not None and modes.tracer is None:
                array._buffer()
        return arrays

    def execute(self, inputs: Sequence[Any], attrs: Attrs, device: Device | None, key: Data | None = None) -> Any:
        """Run now, on real arrays."""
        arrays = [x for x in inputs if x is not None]
        device = device or (arrays[0]._device if arrays else current_device())
        if not self.traits.dynamic:
            return self.specialize_call(inputs, attrs).run(arrays, device, key)
        for array in arrays:
            require_same_memory(device, array._device)
        found = quiet().run(self.signature.call, self.body, [x if x is None else x._read() for x in inputs], attrs)
        made = [
            self.dialect.array_type(np.array(x, order="C"), device)
            for x in (found if isinstance(found, list) else [found])
        ]
        return made if isinstance(found, list) else made[0]

    def specialize_call(self, inputs: Sequence[Any], attrs: Attrs) -> Specialization:
        """The specialization for these arrays, real or deferred, in this thread's modes."""
        specs = tuple([None if x is None else (x._data.shape, x._data.dtype) for x in inputs])
        return self.specialize(specs, attrs, modes.training, modes.np_shape)

    def specialize_for(self, values: Sequence[Any], attrs: Attrs) -> Routine:
        """The routine of a call that was recorded without one."""
        return self.specialize(tuple([(x.shape, x.dtype) for x in values]), attrs, False, True).routine

    def specialize(self, specs: tuple[Any, ...], attrs: Attrs, training: bool, np_shape: bool) -> Specialization:
        """Check a call and build its routine. `specs` has a (shape, dtype) for each input, or None."""
        # Equal numbers such as 1, 1.0 and True, or 0.0 and -0.0, mean different things.
        settings = [repr(value) if isinstance(value, int | float) else value for value in attrs.values()]
        key = (specs, training and self.signature.training, np_shape, *settings)
        found = self._specializations.get(key)
        if found is None:
            if len(self._specializations) >= _MOST_SPECIALIZATIONS:
                self._specializations.clear()
            found = self._specializations[key] = self._build(specs, attrs, training, np_shape)
        return found

    def _build(self, specs: tuple[Any, ...], attrs: Attrs, training: bool, np_shape: bool) -> Specialization:
        signature, traits = self.signature, self.traits
        if traits.dynamic:
            message = "its shape depends on values, so it cannot be inferred or compiled. Call it outside any loop."
            raise UnsupportedError(message).within(self.title)
        slots = [spec and placeholder(*spec) for spec in specs]
        inputs, key = [x for x in slots if x is not None], placeholder((), UINT64)
        self._check_inputs(dict(zip(signature.inputs, specs, strict=False)), attrs)
        supplied = {name: value for name, value in ((signature.key, key), (signature.training, training)) if name}
        returned = signature.call(self.body, slots, attrs | supplied)

        outputs = [returned] if isinstance(returned, Value) else list(returned)
        visible = len(outputs) - len(traits.updates)
        listed = not isinstance(returned, Value) and not (traits.updates and visible == 1)
        targets = [slots[signature.inputs.index(name)] for name in traits.updates]
        changes = {old: new for old, new in zip(targets, outputs[visible:], strict=True) if new is not old}
        scalars_are_vectors = self.dialect is LEGACY and not np_shape
        outputs = [reshape(x, (1,)) if scalars_are_vectors and not x.shape else x for x in outputs[:visible]]
        outputs += [broadcast_to(cast(new, old.dtype), old.shape) for old, new in changes.items()]

        program = Program([*inputs, key], outputs)
        random = bool(signature.key) and program.used_inputs()[-1]
        program.inputs = program.inputs[: len(inputs) + random]
        offset = _view_offset(program) if traits.view else None
        compiles = offset is None and is_worth_compiling(program, traits.heavy)
        routine = CompiledRoutine(program, visible) if compiles else Routine(program, visible)
        return Specialization(self, attrs, routine, listed, random, tuple(map(inputs.index, changes)), offset)

    def _check_inputs(self, specs: dict[str, Any], attrs: Attrs) -> None:
        traits = self.traits
        for name in traits.optional_inputs(**attrs) if traits.optional_inputs else ():
            if specs[name] is None:
                raise ArgumentTypeError(f"the input {name} is missing, and these attributes need it.")
        if traits.weights:
            first, (data_shape, _) = next(iter(specs.items()))
            for name, shape in traits.weights(data_shape, **attrs).items():
                if specs[name] is not None and specs[name][0] != shape and name not in traits.flexible:
                    raise ShapeError(
                        f"{name} has shape {specs[name][0]}, but {first} of shape {data_shape} needs {shape}. "
                        "Change one of them."
                    )


def _is_plain(settings: Sequence[Any]) -> bool:
    """Whether these arguments are equal only to ones that mean the same; 0.0 is equal to -0.0."""
    return all(
        _is_plain(x)
        if type(x) is tuple
        else type(x) in (int, bool, str, types.NoneType) or (type(x) is float and x != 0)
        for x in settings
    )


def _view_offset(program: Program) -> int | None:
    """Where the result starts in the first input, if it is one contiguous, non-empty piece of it."""
    source, result = program.inputs[0], program.outputs[0]
    offset, strides = 0, dense_strides(source.shape)
    for step in program.steps:
        moved = step.primitive.kind is Kind.VIEW and step.primitive.kernel(step.inputs[0].shape, strides, **step.params)
        if not moved:
            return None
        offset, strides = offset + moved[0], moved[1]
    return offset if result.size and is_contiguous(result.shape, strides) else None


class Unshaped:
    """Stands in for the data of a parameter until an operator says what shape it needs."""

    def __init__(self, name: str, dtype: Any, resolve: Callable[[Shape], Array]) -> None:
        self.name, self.dtype, self.resolve = name, dtype, resolve

    @property
    def shape(self) -> Shape:
        """Not known yet."""
        raise self.unavailable()

    def unavailable(self) -> MXNetError:
        """The error for any use that does not tell the shape."""
        return DeferredInitializationError(
            f"the shape of parameter {self.name!r} is unknown, and cannot be inferred from this use of it. "
            "Give the shape when you create it, or define infer_shape on its block."
        )


def _plain_input(data: Any, floats: list[Any], dialect: Dialect, device: Device | None) -> Any:
    if isinstance(data, np.ndarray | np.generic):
        return from_data(data, data.dtype, dialect, device)
    if not isinstance(data, numbers.Real | list | tuple | range):
        raise ArgumentTypeError(f"expected an array, got {type(data).__name__}. Make one with array().")
    try:
        dtype = np.asarray(data).dtype
    except ValueError:
        dtype = FLOAT32  # ragged, which `from_data` explains
    return from_data(data, dtype if dtype.kind in "biu" else np.result_type(*floats or [FLOAT32]), dialect, device)


def _registered(name: str) -> Operator:
    return OPERATORS[name]


def write_out(out: Any, result: Any) -> Any:
    """Copy a call's results into the arrays that its caller gave as `out`."""
    targets = out if isinstance(out, list | tuple) else [out]
    results = result if isinstance(result, list) else [result]
    if len(targets) != len(results) or not all(isinstance(x, Array) for x in [*targets, *results]):
        raise ArgumentTypeError(
            f"out must be {len(results)} array(s), and so must the inputs; got {type(out).__name__}."
        )
    for target, value in zip(targets, results, strict=True):
        have, want = Spec(value.shape, value._data.dtype), Spec(target.shape, target._data.dtype)
        if have.shape != want.shape:
            raise ShapeError(f"a result of shape {have.shape} cannot be written to an array of shape {want.shape}.")
        if have.dtype != want.dtype and not np.can_cast(have.dtype, want.dtype, "same_kind"):
            raise ArgumentTypeError(f"a {have.dtype} result cannot be written to a {want.dtype} array. Cast it first.")
        target._assign(value if have.dtype == want.dtype else value.astype(want.dtype))
    return out if isinstance(result, list) else targets[0]


_NAMESPACES = {"ndarray": "nd", "numpy": "np", "numpy_extension": "npx"}
_SUBSPACES = ("random", "linalg", "contrib", "image")


def title_for(body: Callable[..., Any], function: str | None = None) -> str:
    """The name by which users call `body`, such as `np.random.normal`, from the module it is declared in."""
    _, package, *rest = [*body.__module__.split("."), ""]
    spaces = (
        [_NAMESPACES[package], *[part for part in rest[:1] if part in _SUBSPACES]] if package in _NAMESPACES else []
    )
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
    legacy.numpy_twin, twin.legacy_twin = twin, legacy
    return twin
