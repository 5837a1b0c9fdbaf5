"""`Primitive`, the declaration of one dialect-free operation, and `Value`, one use of it."""

from __future__ import annotations

import enum
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from autodiff.core.bindings import Binding
from autodiff.core.dtypes import DType, Scalar, Shape
from autodiff.core.errors import ShapeError

MAX_ELEMENTS = 2**59  # so that every size in bytes fits an int64
MAX_DIMENSIONS = 32


class Spec(NamedTuple):
    """What is known of an array before it is computed."""

    shape: Shape
    dtype: DType


class Kind(enum.IntEnum):
    """How the compiler treats a primitive. Passes ask for this, never for a name."""

    SOURCE = enum.auto()  # an input, a constant or a position
    ELEMENTWISE = enum.auto()
    VIEW = enum.auto()  # the same memory under other strides
    PLACEMENT = enum.auto()  # writes its inputs into views of its result
    REDUCTION = enum.auto()
    CONTRACTION = enum.auto()
    CONVOLUTION = enum.auto()
    GATHER = enum.auto()
    SCATTER = enum.auto()
    CHECK = enum.auto()  # passes its first input on, or raises
    MARK = enum.auto()  # passes its first input on, and matters only to gradients
    COMPOSITE = enum.auto()  # compiles as other primitives
    LOOP = enum.auto()
    PART = enum.auto()  # one result of a primitive that has several
    LAYOUT = enum.auto()  # passes its input on, and says how it lies in memory
    BACKEND = enum.auto()  # made by one back end, whose rule for scheduling it is its kernel form
    HOST = enum.auto()  # runs in NumPy, even when hybridized


PRIMITIVES: dict[str, Primitive] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Primitive:
    """An operation's meaning, shape rule, gradient and compiled form, in one place.

    `evaluate(*arrays, **params)` is its NumPy meaning; it never writes to its inputs.
    `infer(*values, **params)` checks the call and gives a `Spec`, or a list for several results.
    `vjp(grad, out, *inputs, **params)` gives a gradient or None for each input, written with
    primitives so that higher orders follow. They are symbolic, so unwanted ones cost nothing, and
    the caller undoes broadcasting and promotion. With several results, `grad` and `out` are lists.
    A primitive without a `vjp` has a zero gradient.
    `kernel` is its compiled form, whose signature depends on `kind`.
    """

    name: str
    kind: Kind
    evaluate: Callable[..., Any]
    infer: Callable[..., Spec | list[Spec]]
    vjp: Callable[..., Sequence[Value | None]] | None = None
    kernel: Any = None
    cost: int = 1  # rough instructions for each vector of results
    exact: bool = field(default=False, kw_only=True)  # elementwise, and its result never needs rounding
    repeatable: bool = field(default=True, kw_only=True)  # not so for users' code, which runs once for each call

    def __post_init__(self) -> None:
        if PRIMITIVES.setdefault(self.name, self) is not self:
            raise ValueError(f"primitive {self.name!r} is declared twice")

    def __call__(self, *inputs: Any, **params: Any) -> Value:
        """Apply the primitive. Index the result, or call its `parts()`, if there are several."""
        spec = self.infer(*inputs, **params)
        if isinstance(spec, list):
            return Value(self, inputs, params, spec[0], tuple(spec))
        if len(spec.shape) > MAX_DIMENSIONS or math.prod(filter(None, spec.shape)) > MAX_ELEMENTS:
            raise ShapeError(f"shape {spec.shape} is past the limit of {MAX_DIMENSIONS} axes or 2**59 elements.")
        return Value(self, inputs, params, spec)

    def __repr__(self) -> str:
        return self.name


_serials = itertools.count()


def _binary(name: str, reflected: bool = False) -> Callable[[Value, Term], Value]:
    if reflected:
        return lambda self, other: PRIMITIVES[name](other, self)
    return lambda self, other: PRIMITIVES[name](self, other)


class Value:
    """An array that is described but not computed: a primitive applied to other values.

    Arithmetic, `<`, `>`, `&`, `|` and `~` work as in NumPy. `==` is identity; use `equal`.
    """

    __slots__ = ("dtype", "inputs", "origin", "params", "primitive", "results", "serial", "shape", "size", "spec")
    __array_ufunc__ = None

    def __init__(
        self,
        primitive: Primitive,
        inputs: tuple[Value, ...],
        params: dict[str, Any],
        spec: Spec,
        results: tuple[Spec, ...] = (),
    ) -> None:
        self.primitive = primitive
        self.inputs = inputs
        self.params = params
        self.spec = spec
        self.size = math.prod(spec.shape)
        self.shape, self.dtype = spec
        self.results = results  # set when the primitive has several
        self.serial = next(_serials)  # inputs are older, so sorting by it orders a program
        self.origin: Any = inputs[-1].origin if inputs else None  # the operator call it came from

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def parts(self) -> list[Value]:
        """Each result of a primitive that has several."""
        return [PRIMITIVES["part"](self, index=index) for index in range(len(self.results))]

    def with_inputs(self, inputs: Sequence[Value]) -> Value:
        """The same operation on other inputs of the same shapes and dtypes."""
        value = Value(self.primitive, tuple(inputs), self.params, self.spec, self.results)
        value.origin = self.origin
        return value

    def _bound(self, binding: Binding) -> Value:
        """The same operation without formulas. Its inputs still have theirs."""
        value = Value(self.primitive, self.inputs, binding(self.params), binding(self.spec), binding(self.results))
        value.origin = self.origin
        return value

    def __bool__(self) -> bool:
        raise TypeError("a Value has no truth value: it is not computed yet")

    def __repr__(self) -> str:
        return f"<{self.primitive.name} {self.dtype}{list(self.shape)}>"

    def __neg__(self) -> Value:
        return PRIMITIVES["negative"](self)

    def __invert__(self) -> Value:
        return PRIMITIVES["invert"](self)

    __add__ = _binary("add")
    __radd__ = _binary("add", True)
    __sub__ = _binary("subtract")
    __rsub__ = _binary("subtract", True)
    __mul__ = _binary("multiply")
    __rmul__ = _binary("multiply", True)
    __truediv__ = _binary("divide")
    __rtruediv__ = _binary("divide", True)
    __floordiv__ = _binary("floor_divide")
    __mod__ = _binary("remainder")
    __and__ = _binary("bitwise_and")
    __or__ = _binary("bitwise_or")
    __xor__ = _binary("bitwise_xor")
    __lshift__ = _binary("left_shift")
    __rshift__ = _binary("right_shift")
    __lt__ = _binary("less")
    __gt__ = _binary("less", True)
    __le__ = _binary("less_equal")
    __ge__ = _binary("less_equal", True)


Term: TypeAlias = Value | Scalar

Primitive("part", Kind.PART, lambda results, index: results[index], lambda whole, index: whole.results[index])
