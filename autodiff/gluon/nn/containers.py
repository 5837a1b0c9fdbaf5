"""Blocks that are made of other blocks or of a function."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Callable, Iterator
from typing import Any

from autodiff import ndarray, numpy, numpy_extension
from autodiff.core.errors import ArgumentError, ArgumentTypeError, OutOfRangeError
from autodiff.engine.array import NUMPY
from autodiff.gluon.block import Block, HybridBlock
from autodiff.gluon.dialects import namespace_of, of_kind

__all__ = [
    "Concatenate", "Concurrent", "HybridConcatenate", "HybridConcurrent", "HybridLambda", "HybridSequential",
    "Identity", "Lambda", "Sequential",
]  # fmt: skip


class _Chain(Block):
    """Children that run one after another."""

    def __init__(self, *blocks: Any, **kwargs: Any) -> None:
        """Start with `blocks` as the children. Gluon 1.x's `prefix` and `params` may come in their place."""
        if blocks and isinstance(blocks[0], str | None):
            super().__init__(*blocks, **kwargs)
            return
        super().__init__(**kwargs)
        if strangers := [type(x).__name__ for x in blocks if not isinstance(x, Block)]:
            raise ArgumentTypeError(
                f"{type(self).__name__}: expected blocks, got {strangers[0]}. Pass each on its own, here or to add()."
            )
        if blocks:
            self.add(*blocks)

    def add(self, *blocks: Block) -> None:
        """Append blocks."""
        for block in blocks:
            self.register_child(block)

    def _through_children(self, x: Any, *args: Any) -> Any:
        """A child's several results are one argument of the next for `nd`, as in 1.x, and several for `np`."""
        spreads = bool(args)
        for block in self._children.values():
            x, args = block(x, *args), ()
            if isinstance(x, tuple | list) and x and (spreads or getattr(x[0], "dialect", None) is NUMPY):
                x, args = x[0], tuple(x[1:])
        return (x, *args) if args else x

    def __getitem__(self, key: int | slice) -> Any:
        chosen = list(self._children.values())[key]
        if not isinstance(chosen, list):
            return chosen
        part = self._empty_part()
        part.add(*chosen)
        return part

    def __setitem__(self, index: int, block: Block) -> None:
        """Replace a child. Its parameters keep their structural names."""
        title = type(self).__name__
        if not isinstance(index, numbers.Integral) or not isinstance(block, Block):
            raise ArgumentTypeError(
                f"{title}: replace one child at a time, as in net[0] = block; "
                f"got a {type(block).__name__} for the index {index!r}."
            )
        if not -len(self) <= index < len(self):
            raise OutOfRangeError(
                f"{title}: index {index} is out of range for {len(self)} children. Append with add()."
            )
        name = list(self._children)[index]
        if vars(self).get(name) is self._children[name]:
            setattr(self, name, block)
        else:
            self.register_child(block, name)

    def _empty_part(self) -> Any:
        """A new chain of this class, whose `forward` may be its own, or of the nearest that needs no arguments."""
        kind = next(kind for kind in type(self).__mro__ if not _required_arguments(kind))
        part = kind(prefix=self.prefix) if {"prefix", "kwargs"} & set(inspect.signature(kind).parameters) else kind()
        part._children.clear()
        return part

    def __iter__(self) -> Iterator[Block]:
        return iter(self._children.values())

    def __len__(self) -> int:
        return len(self._children)


class Sequential(_Chain):
    """Runs its children, given here or to `add`, in order. `hybridize` compiles each of them on its own."""

    def forward(self, x: Any, *args: Any) -> Any:
        """The children's result."""
        return self._through_children(x, *args)


class HybridSequential(_Chain, HybridBlock):
    """Runs its children, given here or to `add`, in order. `hybridize` compiles them as one."""

    def hybrid_forward(self, F: Any, x: Any, *args: Any, **params: Any) -> Any:
        """The children's result. Any `params` are for a subclass to use."""
        return self._through_children(x, *args)


class _Branches(_Chain):
    """Children that all get the same input."""

    def __init__(self, axis: int = -1, prefix: str | None = None, params: Any = None) -> None:
        if isinstance(axis, Block):
            raise ArgumentTypeError(f"{type(self).__name__}: the first argument is the axis. Give blocks to add().")
        super().__init__(prefix=prefix, params=params)
        self.axis = axis

    def _through_children(self, x: Any) -> Any:
        """The children's results, joined along `axis`."""
        return of_kind(namespace_of(x).concat(*[block(x) for block in self._children.values()], dim=self.axis), x)

    def _empty_part(self) -> Any:
        part = super()._empty_part()
        part.axis = self.axis
        return part


class Concatenate(_Branches, Sequential):
    """Gives its input to each child, and joins their results along `axis`."""


class HybridConcatenate(_Branches, HybridSequential):
    """`Concatenate`, compiled as one."""


class Concurrent(Concatenate):
    """`Concatenate` under its Gluon 1.x name."""


class HybridConcurrent(HybridConcatenate):
    """`HybridConcatenate` under its Gluon 1.x name."""


class Identity(HybridBlock):
    """Returns its input."""

    def hybrid_forward(self, F: Any, x: Any, **params: Any) -> Any:
        """`x` itself."""
        return x


class _Wrapper(Block):
    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix)
        title = type(self).__name__
        if not (isinstance(function, str) or callable(function)):
            raise ArgumentTypeError(f"{title}: expected a function or a name, got {type(function).__name__}.")
        if isinstance(function, str) and not any(hasattr(F, function) for F in (ndarray, numpy, numpy_extension)):
            raise ArgumentError(f"{title}: there is no operator {function!r} in nd, np or npx.")
        self._function: Any = function

    def _apply(self, F: Any, *args: Any) -> Any:
        name = self._function
        if not isinstance(name, str):
            return name(*args)
        spaces = (F.np, F.npx, F) if args[0].dialect is NUMPY else (F, F.npx, F.np)
        return of_kind(next(getattr(space, name) for space in spaces if hasattr(space, name))(*args), args[0])

    def _repr_settings(self) -> str:
        return str(getattr(self._function, "__name__", self._function))


class Lambda(_Wrapper):
    """Wraps a function of arrays, or the name of an operator."""

    def forward(self, *args: Any) -> Any:
        """The function's result."""
        return self._apply(ndarray, *args)


class HybridLambda(_Wrapper, HybridBlock):
    """Wraps `function(x)`, Gluon 1.x's `function(F, x)`, or the name of an operator."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(function, prefix)
        self._required = () if isinstance(function, str) else _required_arguments(function)

    def hybrid_forward(self, F: Any, *args: Any) -> Any:
        """The function's result."""
        takes_namespace = self._required[:1] == ("F",) or len(self._required) == len(args) + 1
        return of_kind(self._function(F, *args), args[0]) if takes_namespace else self._apply(F, *args)


def _required_arguments(function: Callable[..., Any]) -> tuple[str, ...]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # some built-in functions do not say
        return ()
    return tuple(p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty)
