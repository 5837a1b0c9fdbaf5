"""What a trace knows of an array that is not computed yet, and the operators by which a graph follows shared memory."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field

from autodiff.core.errors import HybridizeError, MXNetError
from autodiff.core.spans import Span
from autodiff.engine.array import LEGACY, NUMPY, Array, StandIn
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import operator
from autodiff.engine.tape import Entry, Label
from autodiff.ir.value import Spec, Value
from autodiff.primitives import views
from autodiff.tracing.graph import Output

RECORDED = (Entry(Label("deferred", NUMPY), {}, (), ()), 0)  # the link of a deferred array that eager would record


@operator("_alias", NUMPY, title="alias")
def identity(data: Value) -> Value:
    """The input itself; unrecorded, it is how a graph says `detach`."""
    return data


IDENTITIES = {NUMPY: identity, LEGACY: operator("_legacy_alias", LEGACY, title="alias")(identity.body)}


@operator("_read_window", NUMPY, title="view")
def read_window(data: Value, offset: int, shape: Ints) -> Value:
    """A view of `data` again, after a write to their shared memory."""
    flat = views.reshape(data, [-1])
    return views.reshape(views.slice_axis(flat, 0, offset, offset + math.prod(shape)), shape)


@operator("_write_window", NUMPY, title="view")
def write_window(data: Value, view: Value, offset: int) -> Value:
    """`data` after a write to a view of it."""
    region = views.region([Span(offset, view.size)])
    written = views.place(views.reshape(data, [-1]), [(views.reshape(view, [-1]), region)])
    return views.reshape(written, data.shape)


@operator("_write_back", NUMPY, title="write", updates=("data",))
def write_back(data: Value, contents: Value) -> list[Value]:
    """What the traced code's writes left in an input or a captured array."""
    return [contents, contents]


next_memory = itertools.count().__next__


@dataclass(eq=False)
class Memory:
    """The storage that a deferred array and its views will share. Each write gives it new `contents`."""

    contents: Output
    spec: Spec
    owner: Array | None = None  # set if it is an input or a captured array
    position: int = 0  # then among the variables
    writes: int = 0
    serial: int = field(default_factory=next_memory)


class Deferred(StandIn):
    """Stands in for the data of an array that is not computed yet."""

    __slots__ = ("array", "dtype", "memory", "offset", "output", "shape", "tracer", "writes")

    def __init__(self, tracer: object, spec: Spec, output: Output, memory: Memory | None, offset: int = 0) -> None:
        self.tracer = weakref.ref(tracer)
        self.shape = spec.shape
        self.dtype = spec.dtype
        self.output = output
        self.memory = memory or Memory(output, spec)
        self.offset = offset  # in the memory, counted in elements
        self.writes = self.memory.writes  # how many of the memory's writes `output` reflects
        self.array: Callable[[], Array | None] = lambda: None

    @property
    def spec(self) -> Spec:
        """Its shape and dtype."""
        return Spec(self.shape, self.dtype)

    def unavailable(self) -> MXNetError:
        """The error for a use outside the trace."""
        return HybridizeError(
            "this array belongs to a hybridized forward that is being traced in another thread, or that failed. "
            "Use only the arrays that the block returns."
        )
