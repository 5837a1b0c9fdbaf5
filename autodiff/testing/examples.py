"""The block and the inputs that a check is given, and copies of those inputs at other shapes."""

from __future__ import annotations

import copy
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.core.dtypes import Data, is_float
from autodiff.core.errors import ArgumentError, ArgumentTypeError
from autodiff.engine.array import Array
from autodiff.gluon.block import Block, HybridBlock


class _Function(HybridBlock):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(prefix="")
        self.function = function

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def as_block(check: str, subject: Any) -> tuple[Block, str]:
    """A block, or a function as one, and what reports call it."""
    if isinstance(subject, Block):
        return subject, type(subject).__name__
    if isinstance(subject, type) or not callable(subject):
        raise ArgumentTypeError(f"{check}: expected a block or a function, got {subject!r}. Pass an instance first.")
    return _Function(subject), getattr(subject, "__name__", type(subject).__name__)


def named_leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """All that nested lists, tuples and dicts hold, with names such as `output[1]['h']`."""
    if isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from named_leaves(item, f"{name}[{key!r}]")
    else:
        yield name, value


def arrays_in(value: Any, name: str = "output") -> dict[str, Array]:
    """The arrays among the `named_leaves`."""
    return {place: leaf for place, leaf in named_leaves(value, name) if isinstance(leaf, Array)}


def mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    """The same nesting, with `function` applied to each leaf."""
    if isinstance(value, dict):
        twin = copy.copy(value)
        for key, item in value.items():
            twin[key] = mapped(item, function)
        return twin
    if isinstance(value, list | tuple):
        return getattr(type(value), "_make", type(value))([mapped(item, function) for item in value])
    return function(value)


def like(array: Array, data: Any) -> Array:
    """A new array of the class and on the device of `array`, with a copy of `data`."""
    return type(array)(np.array(data, order="C"), array._device)


def holds_floats(array: Array) -> bool:
    """Whether it can have a gradient."""
    return bool(is_float(array._data.dtype))


def random_weights(array: Array, seed: int) -> Data:
    """Head gradients for `array`. Ones would hide faults, since a softmax or a norm sums to a constant."""
    return np.asarray(np.random.default_rng(seed).standard_normal(array.shape), array._data.dtype)


def weighted_heads(outputs: Iterable[Array]) -> tuple[list[Array], list[Data]]:
    """The outputs that a backward pass can start from, and their head gradients, which follow from their places."""
    heads = {at: x for at, x in enumerate(outputs) if x._link is not None and holds_floats(x)}
    return list(heads.values()), [random_weights(x, at) for at, x in heads.items()]


@dataclass(frozen=True)
class Example:
    """The arguments of one call."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @classmethod
    def given(cls, check: str, args: tuple[Any, ...], kwargs: Mapping[str, Any] | None) -> Example:
        """The user's arguments, which must hold an array."""
        example = cls(args, dict(kwargs or {}))
        if not example.arrays():
            raise ArgumentTypeError(
                f"{check}: expected the block's inputs after it, got {[type(x).__name__ for x in args]}. "
                "Give at least one array, made with mx.np.array or mx.nd.array."
            )
        return example

    def arrays(self) -> dict[str, Array]:
        """Its arrays, by name."""
        return arrays_in(self.args, "input") | arrays_in(self.kwargs, "input")

    def copy(self, change: Callable[[Array], Any] = lambda array: array._read()) -> Example:
        """The same call on new arrays, off the tape, whose data `change` gives. One array given twice stays one."""
        distinct = {id(array): array for array in self.arrays().values()}
        twins = {key: like(array, change(array)) for key, array in distinct.items()}
        return Example(*mapped((self.args, self.kwargs), lambda leaf: twins.get(id(leaf), leaf)))

    def and_resized(self, calls: Any) -> list[Example]:
        """This example, and a resized copy for each item of the user's `shapes`."""
        if not isinstance(calls, Iterable):
            raise ArgumentTypeError(f"shapes: got {calls!r}. Give a list with an item for each call, such as [(3, 5)].")
        return [self, *map(self._resized, calls)]

    def _resized(self, shapes: Any) -> Example:
        """A copy with a shape, an array or None (no change) for each array. One shape alone serves a lone array."""
        arrays = self.arrays()
        lone = isinstance(shapes, Sequence) and all(isinstance(size, numbers.Integral) for size in shapes)
        shapes = [shapes] if lone or not isinstance(shapes, Sequence) else shapes
        if len(shapes) != len(arrays):
            raise ArgumentError(
                f"shapes: {shapes} does not fit the arrays {list(arrays)}. Give a shape, an array or None for each."
            )
        wanted = dict(zip(map(id, arrays.values()), shapes, strict=True))
        return self.copy(lambda array: _stretched(array._read(), wanted[id(array)]))

    def call(self, function: Callable[..., Any]) -> Any:
        """`function` of these arguments."""
        return function(*self.args, **self.kwargs)

    def __str__(self) -> str:
        return ", ".join("x".join(map(str, array.shape)) or "()" for array in self.arrays().values())


def _stretched(data: Data, shape: Any) -> Data:
    """Cut or repeated along each axis, so that indexes and labels stay valid."""
    if shape is None or isinstance(shape, Array):
        return data if shape is None else shape._read()
    sizes: Sequence[Any] = shape if isinstance(shape, Sequence) else [None]
    if len(sizes) != data.ndim or not data.size or not all(isinstance(n, int | np.integer) and n >= 0 for n in sizes):
        raise ArgumentError(
            f"shapes: an input of shape {data.shape} cannot be stretched to {shape!r}. "
            f"List tuples of {data.ndim} sizes, or arrays."
        )
    for axis, size in enumerate(sizes):
        data = data.take(np.arange(size), axis, mode="wrap")
    return data
