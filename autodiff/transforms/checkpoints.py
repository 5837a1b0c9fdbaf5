"""`checkpoint`: a call whose activations are computed again in the backward pass, instead of being saved."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterator, Sequence, Set
from typing import Any

import numpy as np

from autodiff.core.device_arrays import COMPUTED, HOST, moved_to
from autodiff.core.dtypes import float_info
from autodiff.core.errors import AutogradError
from autodiff.core.modes import modes, switched
from autodiff.core.random_keys import keys
from autodiff.core.storage import Storage, storage_of, tick
from autodiff.engine.array import Array
from autodiff.engine.backward import BackwardPass
from autodiff.engine.tape import Cotangents, Entry, Label, Leaf, Link, is_live
from autodiff.gluon.block import Block, HybridBlock
from autodiff.gluon.parameter import Parameter
from autodiff.tracing import transform_operators
from autodiff.tracing.deferred import Deferred
from autodiff.tracing.graph import Output
from autodiff.tracing.tracer import GraphTracer
from autodiff.transforms import trees
from autodiff.transforms.arguments import wrapping

_MODES = ("training", "np_shape", "np_array", "device", "autocast", "parameter_values")


def checkpoint(f: Any) -> Any:
    """`f`, of whose call only the arguments and results are kept: the backward pass runs it again.

    That takes less memory and more time. Random draws repeat, and running statistics move once.
    A call that writes to an argument or to other state keeps its activations.
    For a block it gives a block, whose parameters have the same names.
    """
    if isinstance(f, Block):
        return Checkpointed(f)

    @wrapping(f, "checkpoint")
    def recomputed(*args: Any, **kwargs: Any) -> Any:
        return _call(f, args, kwargs)

    return recomputed


class Checkpointed(HybridBlock):
    """What `checkpoint` makes of a `block`."""

    def __init__(self, block: Block) -> None:
        super().__init__(prefix="")
        self.block = block

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The block's result."""
        return _call(self.block, args, kwargs)

    def _descendants(self, path: str = "") -> Iterator[tuple[str, Block]]:
        yield path, self
        yield from self.block._descendants(path)

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        return self.block._collect_params_with_prefix(prefix)


def _call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    tracer = modes.tracer
    if not modes.recording or (tracer is not None and not isinstance(tracer, GraphTracer)):
        return function(*args, **kwargs)
    if tracer is not None:
        return _traced(tracer, function, (args, kwargs))
    state, start, generation = keys.state, tick(), Parameter._generation
    written = [] if modes.written is None else modes.written
    count = len(written)
    with switched(written=written):
        result = function(*args, **kwargs)
    outputs = _made_since(start, result)
    if not outputs or generation != Parameter._generation:  # initialising drew numbers that a second run would not
        return result
    if _has_lasting_writes(start, _arrays((args, kwargs)), written[count:], outputs):
        return result
    entry = _Recomputed(function, (args, kwargs), state, start, outputs)
    for position, array in enumerate(outputs):
        array._link = (entry, position)
    return result


def _has_lasting_writes(
    start: int, given: Sequence[Array], written: Sequence[weakref.ref[Array]], outputs: Sequence[Array]
) -> bool:
    """Whether a call wrote to an argument or to other state, which a second run would find changed and change again."""
    if any(type(x._held) in COMPUTED and storage_of(x._held).written_at > start for x in given):
        return True
    alive = {id(array) for reference in written if (array := reference()) is not None}
    return bool(alive - ({*map(id, outputs)} - {*map(id, given)}))


def _arrays(tree: Any) -> list[Array]:
    return list({id(x): x for x in trees.leaves(tree) if isinstance(x, Array)}.values())


def _replaced(tree: Any, old: Sequence[Array], new: Sequence[Array]) -> Any:
    by_id = dict(zip(map(id, old), new, strict=True))
    return trees.mapped(lambda x: by_id.get(id(x), x), tree)


def _traced(tracer: GraphTracer, function: Callable[..., Any], arguments: Any) -> Any:
    given = _arrays(arguments)
    own = [tracer.alias(x, x.dialect, linked=True, apart=True) for x in given]
    first = [tracer.deferred(x).output for x in own]
    before = [tracer.deferred(x).writes for x in own]
    args, kwargs = _replaced(arguments, given, own)
    result = function(*args, **kwargs)
    if not tracer.has_ended and _pass_on_writes(tracer, given, own, before):
        return _replaced(result, own, given)
    outputs = [] if tracer.has_ended else [x for x in _arrays(result) if is_live(x._link)]
    if not outputs or not first:
        return result
    node = tracer.add_call(transform_operators.checkpoint, outputs, {"count": len(outputs)}, first)
    sources = [*map(tracer.deferred, outputs)]
    made = [Deferred(tracer, x.spec, Output(node, at), x.memory, x.offset) for at, x in enumerate(sources)]
    tracer.note_step(lambda *arrays: list(arrays), sources, made)
    new = [tracer.new_array(x.dialect, deferred, x._device, True) for x, deferred in zip(outputs, made, strict=True)]
    return _replaced(result, outputs, new)


def _pass_on_writes(tracer: GraphTracer, given: Sequence[Array], own: Sequence[Array], before: Sequence[int]) -> bool:
    """Give each argument the place on the tape that a write gave its alias. True if there was one."""
    found = False
    for array, alias, writes in zip(given, own, before, strict=True):
        if (new := tracer.deferred(alias)).writes != writes:
            found = True
            old = tracer.deferred(array)
            old.output, array._link = new.output, alias._link
            tracer.note_step(_relink, [old, new], [])
    return found


def _relink(array: Array, alias: Array) -> None:
    array._link = alias._link


def _is_since(start: int, link: Link | None) -> bool:
    return link is not None and isinstance(link[0], Entry) and link[0].time > start and is_live(link)


def _made_since(start: int, result: Any) -> list[Array]:
    return [x for x in _arrays(result) if _is_since(start, x._link)]


def _boundary(start: int, outputs: Sequence[Array]) -> tuple[list[Link], set[Storage]]:
    """The variables and the earlier results that the calls since `start` have read, and the memory that they saved."""
    found: dict[Link, None] = {}
    seen: set[Entry] = set()
    pending = [x._link for x in outputs]
    while pending:
        link = pending.pop()
        if link is None or not is_live(link):
            continue
        node = link[0]
        if isinstance(node, Leaf) or node.time <= start:
            found[link] = None
        elif node not in seen:
            seen.add(node)
            pending += node.sources
    return list(found), {storage_of(x) for entry in seen for x in entry.saved if type(x) in COMPUTED}


class _Recomputed(Entry):
    """Stands for all the entries of a call, which it makes again when it is pulled."""

    __slots__ = ("_again", "_given", "_key_state", "_modes", "_read")

    def __init__(self, function: Any, arguments: Any, key_state: int, start: int, outputs: Sequence[Array]) -> None:
        given = _arrays(arguments)
        label = Label("_checkpoint", outputs[0].dialect, "checkpoint")
        sources, read = _boundary(start, outputs)
        super().__init__(label, {}, sources, [x._data for x in (*given, *outputs)])
        self._read = read - {*map(storage_of, self.saved)}  # a write leaves it a copy of those that it saves
        self._given = [(type(x), x._device, x._link) for x in given]
        blanks = [_Slot(position) for position in range(len(given))]
        self._again: Any = functools.partial(_call_again, function, _replaced(arguments, given, blanks))  # type: ignore[arg-type]
        self._key_state = key_state
        self._modes = {name: getattr(modes, name) for name in _MODES}

    def pull(self, cotangents: Cotangents, own: Set[Leaf], create_graph: bool) -> Cotangents:
        if any(storage.written_at > self.time for storage in self._read):
            raise AutogradError(
                "checkpoint: a parameter or another array that the function uses was written to before the backward "
                "pass. Write to it afterwards, or pass it as an argument."
            )
        arrays = [kind(data, device, link) for (kind, device, link), data in zip(self._given, self.saved, strict=False)]
        start, state = tick(), keys.state
        keys.state = self._key_state
        try:
            with switched(recording=True, is_recomputing=True, **self._modes):
                outputs = _made_since(start, self._again(arrays))
        finally:
            keys.state = state
        self._require_same([x._data for x in outputs], self.saved[len(arrays) :])
        heads: Any = [(outputs[at]._link, given) for at, given in cotangents.items()]
        sweep = BackwardPass(heads, self.operator.dialect.addition, create_graph, since=start)
        found = sweep.towards(self.sources, retain_graph=True)  # type: ignore[arg-type]
        return {at: grad for at, grad in enumerate(found) if grad is not None}

    @staticmethod
    def _require_same(again: Sequence[Any], before: Sequence[Any]) -> None:
        if len(again) != len(before) or not all(map(_is_close, again, before)):
            raise AutogradError(
                "checkpoint: the function gave another result when the backward pass ran it again. Leave its "
                "parameters, its Python state and its results as they are until then, and draw only with mx.random."
            )

    def release(self, used: Any) -> None:
        super().release(used)
        self._again, self._given = None, []


def _is_close(again: Any, before: Any) -> bool:
    again, before = moved_to(HOST, again), moved_to(HOST, before)
    if again.shape != before.shape or np.array_equal(again, before):
        return bool(again.shape == before.shape)
    # A hybridized block may have been eager the first time.
    rounding = 100 * float_info(before.dtype).eps * np.abs(before[np.isfinite(before)]).max(initial=0)
    return bool(np.allclose(again, before, 0, rounding, equal_nan=True))


class _Slot:
    """Where an array was among the arguments."""

    def __init__(self, position: int) -> None:
        self.position = position


def _call_again(function: Callable[..., Any], arguments: Any, arrays: Sequence[Array]) -> Any:
    args, kwargs = trees.mapped(lambda x: arrays[x.position] if isinstance(x, _Slot) else x, arguments)
    return function(*args, **kwargs)
