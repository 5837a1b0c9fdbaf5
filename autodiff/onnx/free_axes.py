"""One graph for every size of the free axes, from the drafts for several sizes.

Shapes are concrete here, and a `forward` may compute with them in Python. So the block is drafted for several sets of
sizes, near the example's and far from it. The drafts must have the same nodes, and each constant that differs must
follow a law, which two of them fix and the others confirm. The graph then computes it from the shapes of its inputs.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from autodiff.core.dtypes import FLOAT64, INT64, Data, is_float
from autodiff.core.errors import ArgumentError, UnsupportedError
from autodiff.onnx.drafts import Draft, Node, Port, describe
from autodiff.onnx.size_laws import Law, Sizes, fit

BATCH = "batch"
FreeAxes: TypeAlias = Sequence[Mapping[int, str]]  # for each input, the names of its free axes
_Probed: TypeAlias = tuple[Sizes, Draft]

# The small ones come first, so that a loop over the batch is noticed before it gets long. A size of 1 is no
# probe, since reductions and broadcasts over it vanish.
_SMALL_BATCHES = (2, 3, 5, 8)
_LARGE_BATCHES = (64, 10007)  # a network may have a largest batch, and then need not take these
_GROWTHS = (0, 1, 2, 5, 7, 12)  # other axes stay near the example's size, which a kernel or a table may need
_FAR_SIZE = 100_003  # each axis is also tried alone up to this size, so that a cap such as min(size, 512) shows
_LEAST_SIZE = 4  # and down to this one
_MOST_VARYING = 64  # elements in a constant that depends on the sizes


class FixedSizeError(UnsupportedError):
    """A size that should be free is built into the network."""


def batch_axes(shapes: Sequence[Sequence[int]], batch_axis: int | Sequence[int | None] | None) -> list[dict[int, str]]:
    """The free axes that `batch_axis` asks for. One number serves the inputs that have the first one's size there."""
    if batch_axis is None:
        return [{} for _ in shapes]
    if isinstance(batch_axis, int | np.integer):
        cuts = [tuple(shape[batch_axis:][:1]) for shape in shapes]
        batch_axis = [batch_axis if cut == cuts[0] else None for cut in cuts]
    listed = list(batch_axis) if isinstance(batch_axis, Sequence) else [batch_axis]
    pairs = zip(listed, shapes, strict=False)
    if len(listed) != len(shapes) or any(axis not in (None, *range(len(shape))) for axis, shape in pairs):
        raise ArgumentError(
            f"batch axes {listed} do not fit inputs of shapes {list(shapes)}. "
            "Give each input an axis that it has, counted from 0, or None."
        )
    return [{} if axis is None else {int(axis): BATCH} for axis in listed]


def _probes(example: Sizes) -> list[Sizes]:
    probes: list[Sizes] = [
        {
            name: batch if name == BATCH else max(size, 2) + _GROWTHS[(number + shift) % len(_GROWTHS)]
            for shift, (name, size) in enumerate(example.items())
        }
        for number, batch in enumerate(_SMALL_BATCHES + _LARGE_BATCHES)
    ]
    nearest = {name: max(size, 2) for name, size in example.items()}
    return probes if nearest in probes else [*probes, nearest]


def _spelled(sizes: Sizes) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())


def _reader(draft: Draft, name: str) -> str:
    return describe(next(node.origin for node in draft.all_nodes() if name in node.inputs))


def _difference(first: Draft, other: Draft) -> str | None:
    """What differs between two drafts, other than the numbers in small constants."""
    for one, two in itertools.zip_longest(first.nodes, other.nodes):
        if one != two:
            return f"the calls differ, from {describe((one and one.origin) or (two and two.origin))} on"
    for name, data in first.constants.items():
        theirs = other.constants[name]
        comparable = (data.shape, data.dtype) == (theirs.shape, theirs.dtype)
        if not comparable or (data.size > _MOST_VARYING and not _same(data, theirs)):
            return f"{_reader(first, name)} reads an array that was made for one size"
    return None


def _same(first: Data, second: Data) -> bool:
    return first is second or first.tobytes() == second.tobytes()


class _Prologue:
    """The nodes that compute constants from the shapes of the inputs."""

    def __init__(self, draft: Draft, axes: FreeAxes) -> None:
        self.nodes: list[Node] = []
        self._constants, self._numbers = draft.constants, itertools.count()
        self._sizes: dict[str, str] = {}
        for port, named in zip(draft.inputs, axes, strict=True):
            for axis, name in named.items():
                if name not in self._sizes:
                    self._sizes[name] = self._call("Shape", port.name, start=axis, end=axis + 1)

    def _call(self, op: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(Node(op, list(inputs), [f"/sizes/{op}{next(self._numbers)}"], attributes))
        return self.nodes[-1].outputs[0]

    def _vector(self, numbers: Any, dtype: Any) -> str:
        self._constants[name := f"/sizes/constant{next(self._numbers)}"] = np.array(numbers, dtype)
        return name

    def _element(self, law: Law, dtype: Any) -> str:
        factors = [self._vector([law.scale], dtype)] if law.scale != 1 else []
        for axis, power in law.powers.items():
            size = self._sizes[axis] if dtype == INT64 else self._call("Cast", self._sizes[axis], to=dtype)
            factors.append(size if power == 1 else self._call("Pow", size, self._vector([power], dtype)))
        product = factors[0]
        for factor in factors[1:]:
            product = self._call("Mul", product, factor)
        return self._call("Add", product, self._vector([law.offset], dtype)) if law.offset else product

    def compute(self, name: str, laws: Sequence[Law]) -> None:
        """Replace a constant by nodes that give each of its elements by its law."""
        like = self._constants.pop(name)
        dtype = FLOAT64 if is_float(like.dtype) else INT64
        parts = [self._element(law, dtype) if law.powers else self._vector([law.offset], dtype) for law in laws]
        result = self._call("Concat", *parts, axis=0)
        if like.ndim != 1:
            result = self._call("Reshape", result, self._vector(like.shape, INT64))
        if like.dtype != dtype:
            self._call("Cast", result, to=like.dtype)
        self.nodes[-1].outputs = [name]


def _free_output(ports: Sequence[Port], probes: Sequence[Sizes]) -> Port:
    def size(found: Sequence[Any]) -> int | str | None:
        names = [name for name in probes[0] if list(found) == [sizes[name] for sizes in probes]]
        return found[0] if len(set(found)) == 1 else names[0] if names else None

    return ports[0]._replace(shape=tuple(map(size, zip(*[port.shape for port in ports], strict=True))))


def _merged(drafts: Sequence[Draft], probes: Sequence[Sizes], axes: FreeAxes) -> Draft:
    draft = drafts[0]
    readers = collections.defaultdict(set)
    for node in draft.all_nodes():
        for position, name in enumerate(node.inputs):
            readers[name].add((node.op, position))
    varying = [name for name, x in draft.constants.items() if not all(_same(x, d.constants[name]) for d in drafts[1:])]
    prologue = _Prologue(draft, axes)
    for name in varying:
        columns = np.stack([each.constants[name].reshape(-1) for each in drafts], axis=1)
        changes = (columns != columns[:, :1]).any(axis=1)
        if readers[name] == {("Reshape", 1)} and changes.sum() == 1:  # a runtime works out one size by itself
            draft.constants[name] = np.where(changes, -1, columns[:, 0])
            continue
        laws = [law for numbers in columns if (law := fit(numbers, probes))]
        if len(laws) < len(columns):
            raise FixedSizeError(f"{_reader(draft, name)} uses a number that is no simple function of the sizes")
        prologue.compute(name, laws)
    draft.nodes[:0] = prologue.nodes
    draft.inputs = [
        port._replace(shape=tuple(named.get(axis, size) for axis, size in enumerate(port.shape)))
        for port, named in zip(draft.inputs, axes, strict=True)
    ]
    draft.outputs = [_free_output(ports, probes) for ports in zip(*[each.outputs for each in drafts], strict=True)]
    draft.prune()
    return draft


def _draft_towards(draft_for: Callable[[Sizes], Draft], near: Sizes, name: str, goal: int) -> _Probed | None:
    """The draft with one axis at `goal`, or else just within the limit that, say, a table of positions sets."""

    def attempt(size: int) -> _Probed | None:
        sizes = {**near, name: size}
        try:
            return sizes, draft_for(sizes)
        except Exception:  # whatever `forward` raises for a size that it does not take
            return None

    if found := attempt(goal):
        return found
    works, fails = near[name], goal
    while abs(works - fails) > 1:
        middle = (works + fails) // 2
        works, fails = (middle, fails) if attempt(middle) else (works, middle)
    # At the limit itself, a slice takes the whole table and so vanishes.
    return attempt(works - (fails - works)) if works != near[name] else None


def _far_probes(draft_for: Callable[[Sizes], Draft], near: Sizes, first: Draft) -> Iterator[_Probed]:
    """For each axis, the drafts of the largest and of a small size that the network takes."""
    for name, size in near.items():
        if largest := _draft_towards(draft_for, near, name, max(_FAR_SIZE, 4 * size)):
            yield largest
        if name == BATCH or size <= _LEAST_SIZE:
            continue
        smallest = _draft_towards(draft_for, near, name, _LEAST_SIZE)
        # At the very least size some window has just one place, and a size of 1 is no probe.
        if smallest and smallest[1].unit_axes <= first.unit_axes:
            yield smallest


def generalized(draft_for: Callable[[Sizes], Draft], example: Sizes, axes: FreeAxes) -> Draft:
    """The draft for any sizes of the free axes, or a FixedSizeError that says what stands in its way."""
    probes, drafts = [], []
    for sizes in _probes(example):
        try:
            drafts.append(draft_for(sizes))
        except Exception as cause:  # whatever `forward` raises, since it worked for the example
            if sizes.get(BATCH) in _LARGE_BATCHES:
                continue
            raise FixedSizeError(f"with {_spelled(sizes)} it fails ({str(cause).rstrip('.')})") from cause
        probes.append(sizes)
        _require_alike(drafts, probes)
    for sizes, draft in _far_probes(draft_for, probes[0], drafts[0]):
        probes.append(sizes)
        drafts.append(draft)
        _require_alike(drafts, probes)
    return _merged(drafts, probes, axes)


def _require_alike(drafts: Sequence[Draft], probes: Sequence[Sizes]) -> None:
    if difference := _difference(drafts[0], drafts[-1]):
        raise FixedSizeError(f"between {_spelled(probes[0])} and {_spelled(probes[-1])}, {difference}")
