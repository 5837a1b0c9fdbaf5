"""How `np` operators are declared: NumPy's calling conventions over the attributes that MXNet serialises."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Callable, Hashable, Iterable
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import numpy as onp

from autodiff import primitives as P
from autodiff.core.dtypes import Data
from autodiff.core.errors import ArgumentTypeError, UnsupportedError
from autodiff.core.lazy import cached_property
from autodiff.engine.array import ARRAY_TYPES, NUMPY, Array, Operand
from autodiff.engine.attributes import Number, Parsed, literal, parser_for
from autodiff.engine.operator import Operator, Traits
from autodiff.engine.signature import Attrs
from autodiff.operators.input_checks import flat_unless
from autodiff.primitives import Value

_Axis = TypeVar("_Axis")
_OF_EVERY_CALL = ("out", "ctx")
_SYNONYMS = {"correction": "ddof"}
# Options that NumPy has and MXNet does not serialise, with the values that ask for nothing. The first is the default.
_FIXED: dict[str, tuple[Any, ...]] = {
    "order": ("C", "K", "A", None),
    "where": (None, True),
    "prepend": (None,),
    "append": (None,),
}


class ComplexOperand(Operand):
    """The two real arrays of a `ComplexArray`, for the code that it is built on."""

    real: Any
    imag: Any

    def __init__(self, real: Any, imag: Any) -> None:
        raise NotImplementedError


def is_complex(x: object) -> bool:
    """Whether `x` is a complex number, or one of our arrays of them."""
    return isinstance(x, (ComplexOperand, complex, onp.complexfloating))


def joined(real: Data, imag: Data) -> Data:
    """The complex NumPy array with these parts. Arithmetic would turn infinities into NaN."""
    values = onp.empty(real.shape, onp.result_type(real, onp.complex64))
    values.real = real
    values.imag = imag
    return values


class Function(Operator):
    """An operator whose public parameters, in the order of `parameters`, are not just its inputs and attributes."""

    def __init__(self, name: str, body: Callable[..., Any], title: str, traits: Traits, parameters: str) -> None:
        super().__init__(name, NUMPY, body, title, traits)
        self.parameters = parameters.split()
        self._fixed = [name for name in self.parameters if name in _FIXED]

    @property
    def __signature__(self) -> inspect.Signature:
        defaults = {name: values[0] for name, values in _FIXED.items()} | dict.fromkeys(_OF_EVERY_CALL)
        defaults |= {parameter.name: parameter.default for parameter in self.signature.public}
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([inspect.Parameter(name, kind, default=defaults[name]) for name in self.parameters])

    @cached_property
    def _shared(self) -> int:
        """How many leading parameters the body has in the same places."""
        pairs = zip(self.parameters, [*self.signature.positional, None], strict=False)
        return next((at for at, (public, own) in enumerate(pairs) if public != own), len(self.parameters))

    def _call_afresh(self, args: tuple[Any, ...], kwargs: Attrs, spelling: Hashable, arrays: list[Array]) -> Any:
        """Name the arguments that the body has elsewhere or not at all, and call the operator."""
        if len(args) > len(self.parameters):
            raise ArgumentTypeError(f"takes {', '.join(self.parameters)}; got {len(args)} arguments.")
        named = list(zip(self.parameters[self._shared :], args[self._shared :], strict=False))
        named += [(name, kwargs.pop(old)) for old, name in _SYNONYMS.items() if old in kwargs]
        for name, value in named:
            if name == "out" and isinstance(value, bool):  # MXNet 1.x has keepdims before out
                name = "keepdims"
            elif name == "keepdims" and name in kwargs and not isinstance(value, int):
                name = "out"
            if name in kwargs:
                raise ArgumentTypeError(f"{name} is given twice.")
            kwargs[name] = value
        for name in self._fixed:
            require_default(self.title, name, kwargs.pop(name, _FIXED[name][0]))
        return super()._call_afresh(args[: self._shared], kwargs, spelling, arrays)


def require_default(title: str, name: str, value: Any) -> None:
    """Refuse a value of one of NumPy's options that would ask for something."""
    if not isinstance(value, str | bool | None) or value not in _FIXED[name]:
        shown = repr(value) if isinstance(value, str | numbers.Real) else f"<{type(value).__name__}>"
        raise UnsupportedError(f"{name}={shown} is not supported. Leave {name} out.").within(title)


def np_operator(
    parameters: str | None = None, *, name: str | None = None, title: str | None = None, **traits: Any
) -> Callable[[Any], Operator]:
    """Declare the body `f`, or `_f`, as `np.f`, serialised as `_npi_f`. `traits` are the fields of `Traits`."""

    def declare(body: Callable[..., Any]) -> Operator:
        own = body.__name__.lstrip("_")
        serialised, public = name or f"_npi_{own}", f"np.{title or own}"
        if parameters:
            return Function(serialised, body, public, Traits(**traits), parameters)
        return Operator(serialised, NUMPY, body, public, Traits(**traits))

    return declare


def _nested(value: Any, depth: int = 2) -> Any:
    value = literal(value) if isinstance(value, str) and value.lstrip().startswith(("(", "[")) else value
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple) and depth:
        return tuple(_nested(item, depth - 1) for item in value)
    return parser_for(Number).convert(value)


Numbers: TypeAlias = Annotated[Any, Parsed(_nested, "a number, or numbers in tuples")]
Unused: TypeAlias = Literal[None]  # an attribute that MXNet's files carry, always as None
Off: TypeAlias = Literal[0, False]  # likewise a flag that is never set


def call_on_all(operator: Operator, arrays: Any, **options: Any) -> Any:
    """Call an operator of any number of inputs on a sequence of arrays, or on the rows of one."""
    if type(arrays) in (list, tuple) and arrays and ARRAY_TYPES.issuperset(map(type, arrays)):
        return operator(*arrays, **options)  # a spelling that it can remember
    inputs = list(arrays) if isinstance(arrays, Iterable) else None
    if inputs is None or any(x is None for x in inputs):
        given = type(arrays).__name__ if inputs is None else "None among them"
        raise ArgumentTypeError(f"{operator.title}: expected a sequence of arrays, got {given}.")
    return operator(inputs, **options)


def rows_of(title: str, stacked: Any) -> tuple[Any, ...]:
    """An index with an array for each axis of some array, from those arrays stacked."""
    if not isinstance(stacked, Array):
        raise UnsupportedError(f"{title}: a Symbol does not know how many axes it has. Call it on an array.")
    return tuple(stacked)


def flat(x: Value) -> Value:
    """`x` with one axis."""
    return P.reshape(x, [x.size])


def lenient_axis(x: Value, axis: _Axis) -> _Axis | None:
    """`axis`, or None where NumPy lets 0 or -1 stand for the whole of a 0-d array."""
    return None if not x.ndim and axis in (0, -1, (0,), (-1,)) else axis


def along_or_flat(x: Value, axis: int | None) -> tuple[Value, int]:
    """An array and an axis counted from the front, where None means that of the flattened array."""
    return flat_unless(x, lenient_axis(x, axis))
