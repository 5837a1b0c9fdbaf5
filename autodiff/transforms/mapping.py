"""`vmap`: a function of one example as a function of a batch."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from autodiff import numpy as np
from autodiff.core.errors import ArgumentError, ArgumentTypeError, AxisError, ShapeError
from autodiff.core.modes import modes, observation, switched
from autodiff.engine.array import LEGACY, NUMPY, Array
from autodiff.tracing.maps import OnlyFirst, Unmapped, examples_at, run_traced, trace_map
from autodiff.tracing.tracer import GraphTracer, Irregular, dry_run
from autodiff.transforms import trees
from autodiff.transforms.arguments import as_array, wrapping

Row = tuple[list[Array], list[Array]]  # the results to stack, and those that all examples share


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """The function that applies `f` to each slice of its arguments along `in_axes`, stacking results on `out_axes`.

    Either is an axis, None for what all examples share, or a structure of those that follows the arguments or the
    result. Arguments that are passed by name are mapped along their first axis. Random draws differ between examples.
    `f` is traced once. If it reads values or updates arrays, it is called for each example instead.

    >>> from autodiff import np, vmap
    >>> vmap(np.dot, in_axes=(0, None))(np.ones((2, 3)), np.array([1, 2, 3]))
    array([6., 6.])
    """

    @wrapping(f, "vmap")
    def mapped(*args: Any, **kwargs: Any) -> Any:
        return _Map(f, args, kwargs, in_axes, out_axes).run()

    return mapped


def _is_axis(axis: object) -> bool:
    return axis is None or type(axis) is int


def _moved(x: Any, source: int, destination: int) -> Any:
    if source % x.ndim == destination % x.ndim:
        return x
    moved = np.moveaxis(x.as_np_ndarray(), source, destination)
    return moved if x.dialect is NUMPY else moved.as_nd_ndarray()


class _Map:
    """One call of a mapped function."""

    def __init__(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], in_axes: Any, out_axes: Any
    ) -> None:
        self._function = function
        self._arguments = (args, kwargs)
        self._out_axes = out_axes
        if not _is_axis(in_axes) and not (isinstance(in_axes, tuple | list) and len(in_axes) == len(args)):
            raise ArgumentError(
                f"vmap: in_axes={in_axes!r} does not fit {len(args)} positional argument(s). "
                "Give one axis, or a tuple with an item for each."
            )
        prefixes = [*([in_axes] * len(args) if _is_axis(in_axes) else in_axes), *[0] * len(kwargs)]
        self._leaves: list[Any] = []
        self._batches: dict[int, Array] = {}  # by position among the leaves
        titles = []
        for (name, tree), prefix in zip([*enumerate(args), *kwargs.items()], prefixes, strict=True):
            axes = trees.spread(prefix, tree, f"argument {name}", "vmap: in_axes", _is_axis)
            for (title, leaf), axis in zip(trees.named_leaves(tree, f"argument {name}"), axes, strict=True):
                if axis is not None:
                    self._batches[len(self._leaves)] = _batch(leaf, axis, title)
                    titles.append(f"axis {axis} of {title}")
                self._leaves.append(leaf)
        self._size = _common_size(titles, [x.shape[0] for x in self._batches.values()])
        self._result: Any = None  # of the latest example
        self._axes: list[int | None] = []

    def _of_example(self, examples: Sequence[Any]) -> Row:
        leaves = list(self._leaves)
        for position, x in zip(self._batches, examples, strict=True):
            leaves[position] = x.reshape((1,)) if x.dialect is LEGACY and not (x.shape or modes.np_shape) else x
        args, kwargs = trees.with_leaves(self._arguments, leaves)
        result = self._function(*args, **kwargs)
        if self._axes:  # in the order of the first example's keys
            role = "vmap: a later example's result"
            result = trees.with_leaves(self._result, trees.paired(result, self._result, "the first one's", role))
        self._axes = trees.spread(self._out_axes, result, "the result", "vmap: out_axes", _is_axis)
        named = list(trees.named_leaves(result, "the result"))
        self._result = trees.with_leaves(
            result, [x if axis is None else ... for (_, x), axis in zip(named, self._axes, strict=True)]
        )
        stacked = [
            _output(x, axis, title) for (title, x), axis in zip(named, self._axes, strict=True) if axis is not None
        ]
        return stacked, [x for x in trees.leaves(self._result) if isinstance(x, Array)]

    def run(self) -> Any:
        """The result."""
        try:
            stacked, shared = self._traced() or self._in_turn([])
        except Unmapped:
            raise ArgumentError(
                "vmap: out_axes is None for a result that differs between examples. Give it an axis."
            ) from None
        moved = (_moved(x, 0, axis) for x, axis in zip(stacked, [a for a in self._axes if a is not None], strict=True))
        kept = iter(shared)
        return trees.mapped(
            lambda x: next(moved) if x is ... else next(kept) if isinstance(x, Array) else x, self._result
        )

    def _trace(self, tracer: GraphTracer) -> Row:
        try:
            stacked = trace_map(tracer, self._of_example, list(self._batches.values()))
        except OnlyFirst as first:
            rows = [first.args]
        else:
            return stacked, [x for x in trees.leaves(self._result) if isinstance(x, Array)]
        return self._in_turn(rows)

    def _traced(self) -> Row | None:
        with contextlib.suppress(Irregular) if self._size == 0 else contextlib.nullcontext():
            if isinstance(modes.tracer, GraphTracer):
                return self._trace(modes.tracer)
            if modes.tracer is None and observation.checker is None:
                return run_traced(self._trace, "vmap", may_end=True)
        return None

    def _in_turn(self, rows: list[Any]) -> Row:
        """Call the function for each example after those that gave these `rows`."""
        batches: list[Any] = list(self._batches.values())
        if not self._size:
            with switched(np_shape=True), dry_run():
                stacked, shared = self._of_example([_like(np.zeros(x.shape[1:], x.dtype), x) for x in batches])
            return [_like(np.zeros((0, *x.shape), x.dtype, device=x._device), x) for x in stacked], shared
        rows += [self._of_example(examples_at(at, *batches)) for at in range(len(rows), self._size)]
        stacks = [_stacked(column) for column in zip(*[stacked for stacked, _ in rows], strict=True)]
        for first, *others in zip(*[shared for _, shared in rows], strict=True):
            if not all(_is_equal(x, first) for x in others):
                raise Unmapped
        return stacks, rows[-1][1]


def _stacked(column: Sequence[Any]) -> Any:
    if other := next((x.shape for x in column if x.shape != column[0].shape), None):
        raise ShapeError(
            f"vmap: a result has shape {column[0].shape} for one example, and {other} for another. Pad them."
        )
    return _like(np.stack([x.as_np_ndarray() for x in column]), column[0])


def _is_equal(x: Array, y: Array) -> bool:
    return x is y or (x._spec == y._spec and x._read().tobytes() == y._read().tobytes())


def _like(x: Any, like: Array) -> Any:
    return x if like.dialect is NUMPY else x.as_nd_ndarray()


def _batch(leaf: Any, axis: int, title: str) -> Array:
    if not isinstance(leaf, Array) and not getattr(leaf, "ndim", 0):
        raise ArgumentTypeError(
            f"vmap: {title} is a {type(leaf).__name__}, which has no axes. Give it None in in_axes."
        )
    array = as_array(leaf, title, "vmap")
    if not -array.ndim <= axis < array.ndim:
        raise AxisError(f"vmap: in_axes has {axis} for {title}, of shape {array.shape}. Give an axis of it, or None.")
    return _moved(array, axis, 0)


def _output(leaf: Any, axis: int, title: str) -> Array:
    array: Array = np.array(leaf, "int64") if isinstance(leaf, int) else as_array(leaf, title, "vmap")
    if not -array.ndim - 1 <= axis <= array.ndim:
        raise AxisError(f"vmap: out_axes has {axis} for {title}, which has {array.ndim + 1} axes once it is stacked.")
    return array


def _common_size(titles: Sequence[str], sizes: Sequence[int]) -> int:
    if not sizes:
        raise ArgumentError("vmap: no argument is mapped. Pass an array, and give it an axis in in_axes.")
    for title, size in zip(titles, sizes, strict=True):
        if size != sizes[0]:
            raise ShapeError(f"vmap: {titles[0]} has size {sizes[0]}, and {title} has size {size}. Make them equal.")
    return sizes[0]
