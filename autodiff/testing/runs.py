"""Running a block eagerly or hybridized from one starting state, and collecting all that it gives."""

from __future__ import annotations

import contextlib
import numbers
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from autodiff import autograd
from autodiff.core.dtypes import Data
from autodiff.core.errors import HybridizeWarning
from autodiff.core.modes import modes, switched
from autodiff.core.random_keys import keys
from autodiff.engine.array import Array
from autodiff.engine.flattening import Opaque, is_immutable
from autodiff.gluon.block import Block, HybridBlock
from autodiff.gluon.eager import eagerly
from autodiff.testing.differences import Nudge, Results, tolerance_of, untouched
from autodiff.testing.examples import Example, arrays_in, holds_floats, like, mapped, named_leaves, weighted_heads
from autodiff.tracing.compiled_trace import CompiledTrace
from autodiff.tracing.reachable_state import ReachableState
from autodiff.tracing.snapshot import Snapshot
from autodiff.tracing.trace_cache import TraceCache, signature_of

KINDS = OUTPUTS, STATISTICS, INPUT_GRADIENTS, PARAMETER_GRADIENTS = (
    "outputs",
    "statistics",
    "input gradients",
    "parameter gradients",
)
_CALLS = 2  # the first traces, and the second replays


class Case(NamedTuple):
    """One way to call a block."""

    title: str
    training: bool = False
    recording: bool = False
    input_gradients: bool = False


class Name(NamedTuple):
    """What a result is."""

    call: int
    kind: str
    place: str

    def __str__(self) -> str:
        gradient = "the gradient of " if self.kind in (INPUT_GRADIENTS, PARAMETER_GRADIENTS) else ""
        return f"{gradient}{self.place}{' on the second call' if self.call else ''}"


@dataclass
class Replay:
    """A call that went through a block's cache of traces."""

    function: Callable[..., Any]
    example: Example
    switches: dict[str, Any]
    key_state: int
    trace: CompiledTrace | None  # the one that serves such a call


class _LoggedCache(TraceCache):
    """Shares all its state with a block's cache, and notes the calls that it serves."""

    __slots__ = ("_log",)

    def __init__(self, cache: TraceCache, log: list[Replay]) -> None:
        self.__dict__ = vars(cache)
        self._log = log

    def call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = Example(args, kwargs)
        example, key_state = given.copy(), keys.state
        for array, original in zip(example.arrays().values(), given.arrays().values(), strict=True):
            if original._link is not None and holds_floats(array):
                array.attach_grad()
        switches = {
            name: getattr(modes, name)
            for name in ("recording", "training", "np_shape", "np_array", "device", "autocast")
        }
        result = super().call(function, args, kwargs)
        trace = None
        with contextlib.suppress(Opaque):
            trace = self.find(*signature_of(args, kwargs))
        self._log.append(Replay(function, example, switches, key_state, trace))
        return result


@contextmanager
def collected_warnings(category: type[Warning]) -> Iterator[list[str]]:
    """Keep from the user the warnings of this category, and list them at the end."""
    texts: list[str] = []
    with warnings.catch_warnings():
        show = warnings.showwarning

        def collect(message: Any, kind: Any, *place: Any) -> None:
            if issubclass(kind, category):
                texts.append(str(message))
            else:
                show(message, kind, *place)

        warnings.simplefilter("always", category)
        warnings.showwarning = collect  # type: ignore[assignment]
        yield texts


class Runner:
    """Runs a block again and again from the state that it has now."""

    def __init__(self, block: Block) -> None:
        self.block, self.reachable = block, ReachableState(block)
        self.start = Snapshot(self.reachable)
        self.replays: list[Replay] = []  # of the latest hybridized run
        self.fallbacks: list[str] = []  # why blocks ran eagerly in it

    def initialized(self, training: bool, example: Example) -> Runner:
        """A runner that starts after a first call, when the deferred parameters have their values."""
        with self.nudged(untouched), switched(recording=False, training=training):
            example.copy().call(self.block)
        return Runner(self.block)

    def tolerance(self, example: Example, outputs: Iterable[Any]) -> float:
        """That of the coarsest float among the inputs, the block's parameters and the outputs."""
        weights = [x for parameter in self.block.collect_params().values() for x in parameter._data or ()]
        return tolerance_of([*[x._read() for x in [*example.arrays().values(), *weights]], *outputs])

    @contextmanager
    def nudged(self, nudge: Nudge) -> Iterator[None]:
        """Go back to the start, with no block hybridized and each array in reach nudged."""
        self.start.restore()
        for array in self.reachable.arrays().values():
            array._data = like(array, nudge(array._read()))._data
        with eagerly(self.reachable):
            yield

    def eager(self, case: Case, example: Example, nudge: Nudge = untouched) -> Results:
        """The results with no block hybridized."""
        with self.nudged(nudge):
            return self._results(case, example.copy(lambda array: nudge(array._read())))

    def hybridized(self, case: Case, example: Example) -> Results:
        """The results as after `hybridize()`. A block that has traces already uses them, stale or not."""
        self.start.restore()
        self.replays = []
        family = {id(block) for _, block in self.block._descendants()}
        for block in self.reachable.owners:
            if isinstance(block, HybridBlock) and (block._trace_cache or id(block) in family):
                cache = block._trace_cache or block._new_cache(strict=False)
                cache.strict = False
                cache.eager.clear()  # so that a fall-back that the user was told of is told again
                cache._warned.clear()
                vars(block)["_trace_cache"] = _LoggedCache(cache, self.replays)
        with collected_warnings(HybridizeWarning) as texts:
            results = self._results(case, example.copy())
        self.fallbacks = [text.removesuffix(" It runs eagerly instead.") for text in texts]
        return results

    def _results(self, case: Case, example: Example) -> Results:
        for array in self.reachable.arrays().values() if case.recording else ():
            if array._leaf:
                array.grad[...] = 0  # what "add" has gathered so far would drown an error
        results: dict[Name, Any] = {}
        for call in range(_CALLS):
            results |= {Name(call, *name): value for name, value in self._one_call(case, example.copy())}
        return results

    def _one_call(self, case: Case, example: Example) -> Iterator[tuple[tuple[str, str], Any]]:
        inputs = example.arrays()
        variables = {name: x for name, x in inputs.items() if case.input_gradients and holds_floats(x)}
        for array in variables.values():
            array.attach_grad()
        with switched(recording=case.recording, training=case.training):
            output = example.call(self.block)
        yield (OUTPUTS, "the structure of the output"), repr(mapped(output, _outline))
        for name, leaf in named_leaves(output, "output"):
            if isinstance(leaf, Array | np.ndarray | numbers.Real):
                yield (OUTPUTS, name), np.array(leaf)

        heads, weights = weighted_heads(arrays_in(output).values())
        if case.recording and heads:
            self.start.keep_gradients_behind(heads)
            # The tape is retained, since an array that the block captured may be part of the user's own.
            autograd.backward(heads, weights, True, case.training)
        for name, array in variables.items():
            yield (INPUT_GRADIENTS, name), _gradient(array)
        for name, array in self.reachable.arrays().items():
            if array._leaf is None:
                yield (STATISTICS, name), array.asnumpy()
            elif case.recording:
                yield (PARAMETER_GRADIENTS, name), _gradient(array)


def _gradient(array: Array) -> Data | None:
    return array.grad.asnumpy() if array._leaf else None


def _outline(leaf: Any) -> Any:
    """What must be equal in a result, besides its numbers."""
    if isinstance(leaf, Array):
        return f"{leaf.dialect} array on {leaf.device}"
    return leaf if is_immutable(leaf) and not isinstance(leaf, numbers.Real) else type(leaf).__name__
