"""`Composer`: turns operator calls into nodes, and names them as MXNet 1.x does."""

from __future__ import annotations

import contextlib
import numbers
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autodiff import ndarray, numpy
from autodiff.core import names
from autodiff.core.devices import Device
from autodiff.core.dtypes import FLOAT32, DType, is_float, kind_of
from autodiff.core.errors import ArgumentError, ArgumentTypeError
from autodiff.core.modes import modes, switched
from autodiff.engine.array import NUMPY, Array, Dialect, Operand, from_data
from autodiff.engine.operator import Operator
from autodiff.engine.signature import Attrs
from autodiff.ir.value import Spec
from autodiff.symbol.attributes import scoped
from autodiff.symbol.casts import CastWriter
from autodiff.symbol.dtype_inference import declared_dtype
from autodiff.symbol.nodes import new_call, outputs_of
from autodiff.symbol.once_only import OnceOnlyTracer
from autodiff.tracing.graph import Node, Output

SYMBOL_TYPES: dict[Dialect, Any] = {}  # filled in where the classes are defined

_SHORT_STEMS = ("plus", "minus", "rminus", "mul", "div", "rdiv", "mod", "rmod", "power", "maximum", "minimum", "hypot")
_STEMS = ("mul", "div", "mod", "power", "maximum", "minimum", "hypot", "equal", "not_equal", "greater", "lesser")
# What a node's automatic name starts with when a Python operator or a method made it.
_HINTS = {
    **{f"_{stem}_scalar": f"_{stem}scalar" for stem in _SHORT_STEMS},
    **{f"broadcast_{stem}": f"_{stem}" for stem in (*_STEMS, "greater_equal", "lesser_equal")},
    "broadcast_add": "_plus",
    "broadcast_sub": "_minus",
    "negative": "_mulscalar",
    "SliceChannel": "split",
    "SwapAxis": "swapaxes",
    "reverse": "flip",
    "_reshape_view": "reshape",
}


@dataclass
class Request:
    """What a call of a `sym` function asks of the nodes that it makes."""

    name: str | None = None
    hint: str | None = None
    annotations: dict[str, str] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)


class Composer(OnceOnlyTracer):
    """The `Tracer` while Symbols are built, so that it also gets the calls that have no Symbol input."""

    def __init__(self, known_array: Callable[[Array], Node | None] = lambda array: None) -> None:
        self.known_array = known_array  # the variable that stands for a real array, if one does
        self.request = Request()

    def record(
        self, operator: Operator, inputs: Sequence[Any], attrs: Attrs, device: Device | None, name: str | None
    ) -> Any:
        """The Symbol of a call; for a NumPy-mode operator with several results, a list of them."""
        given = [None if x is None else self.output(x, operator.dialect) for x in inputs]
        default = operator.__name__ if operator.dialect is NUMPY else _HINTS.get(operator.name, operator.name)
        name = names.current().get(name or self.request.name, (self.request.hint or default).lower())
        node = new_call(operator, given, attrs, name, scoped(self.request.annotations))
        if modes.autocast is not None:
            node = CastWriter(self._dtype_of).with_casts(node, modes.autocast)
        node = self.adjusted(node)
        self.request.nodes.append(node)
        outputs, kind = outputs_of(node), SYMBOL_TYPES[operator.dialect]
        if operator.dialect is NUMPY and (len(outputs) > 1 or "split" in operator.name):
            return [kind([output]) for output in outputs]
        return kind(outputs)

    def _dtype_of(self, variable: Node) -> DType | None:
        spec = self.spec(Output(variable))
        return spec.dtype if spec else declared_dtype(variable)

    def adjusted(self, node: Node) -> Node:
        """A new node, after whatever a subclass notes on it."""
        return node

    def output(self, x: Any, dialect: Dialect) -> Output:
        """The graph's value for an input of a call."""
        if isinstance(x, numbers.Real):
            with switched(tracer=self), self.requesting(Request()):
                x = numpy.full((), x) if dialect is NUMPY else ndarray.full((1,), x)
        elif isinstance(x, list | tuple | range | np.ndarray) and kind_of(np.asarray(x).dtype) in "biuf":
            exact = isinstance(x, np.ndarray) or not is_float(np.asarray(x).dtype)
            x = from_data(x, np.asarray(x).dtype if exact else FLOAT32, dialect)
        if isinstance(x, Array):
            return Output(self.variable_for(x))
        if not isinstance(x, Operand):
            raise ArgumentTypeError(f"expected a Symbol, got {type(x).__name__}. Make one with sym.var.")
        outputs: list[Output] = x._outputs  # type: ignore[attr-defined]
        if len(outputs) != 1:
            raise ArgumentError(f"{x} has {len(outputs)} outputs, so it cannot be one input. Choose one by its index.")
        return outputs[0]

    def variable_for(self, array: Array) -> Node:
        """The variable that stands for a real array."""
        node = self.known_array(array)
        if node is None:
            raise ArgumentTypeError(
                f"a Symbol cannot hold values, and got an array of shape {array.shape}. "
                "Put a sym.var or a Constant parameter in its place."
            )
        return node

    def spec(self, output: Output) -> Spec | None:
        """The shape and dtype that a value has for example inputs, if there are any."""
        return None

    @contextlib.contextmanager
    def requesting(self, request: Request) -> Iterator[None]:
        """Apply `request` to the nodes made inside the block."""
        outer, self.request = self.request, request
        try:
            yield
        finally:
            self.request = outer

    def alias(self, array: Array, dialect: Dialect, linked: bool) -> Any:
        """`detach` or a change of dialect."""
        symbol = SYMBOL_TYPES[dialect]([Output(self.variable_for(array))])
        return symbol if linked else symbol.detach()

    def write(self, target: Array, value: Array) -> bool:
        """Let a write between real arrays go ahead."""
        return False


def current_composer() -> Composer:
    """The composer that is under way in this thread, or else a new one."""
    return modes.tracer if isinstance(modes.tracer, Composer) else Composer()
