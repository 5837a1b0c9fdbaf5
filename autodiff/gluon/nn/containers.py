"""Blocks that are made of other blocks or of a function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from typing import Any

from autodiff import ndarray, numpy, numpy_extension
from autodiff.core.errors import ArgumentError, ArgumentTypeError
from autodiff.engine.array import NUMPY
from autodiff.gluon.block import Block, HybridBlock

__all__ = ["HybridLambda", "HybridSequential", "Identity", "Sequential"]


class _Chain(Block):
    """Children that run one after another."""

    def add(self, *blocks: Block) -> None:
        """Append blocks."""
        for block in blocks:
            self.register_child(block)

    def forward(self, x: Any, *args: Any) -> Any:
        """Pass `x` through each child; a child's further results are the next one's further arguments."""
        for block in self._children.values():
            x, args = block(x, *args), ()
            if isinstance(x, tuple | list) and x:
                x, args = x[0], tuple(x[1:])
        return (x, *args) if args else x

    def __getitem__(self, key: int | slice) -> Any:
        chosen = list(self._children.values())[key]
        if not isinstance(chosen, list):
            return chosen
        part = (HybridSequential if isinstance(self, HybridBlock) else Sequential)(prefix=self.prefix)
        part.add(*chosen)
        return part

    def __iter__(self) -> Iterator[Block]:
        return iter(self._children.values())

    def __len__(self) -> int:
        return len(self._children)


class Sequential(_Chain):
    """Runs its children in order. `hybridize` compiles each of them on its own."""


class HybridSequential(_Chain, HybridBlock):
    """Runs its children in order. `hybridize` compiles them as one."""


class Identity(HybridBlock):
    """Returns its input."""

    def forward(self, x: Any) -> Any:
        """`x` itself."""
        return x


class HybridLambda(HybridBlock):
    """Wraps `function(x)`, Gluon 1.x's `function(F, x)`, or the name of an operator."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix)
        if not (isinstance(function, str) or callable(function)):
            raise ArgumentTypeError(f"HybridLambda: expected a function or a name, got {type(function).__name__}.")
        if isinstance(function, str) and not any(hasattr(F, function) for F in (ndarray, numpy, numpy_extension)):
            raise ArgumentError(f"HybridLambda: there is no operator {function!r} in nd, np or npx.")
        self._function = function

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        """The function's result."""
        function = self._function
        if isinstance(function, str):
            spaces = (F.np, F.npx, F) if x.dialect is NUMPY else (F, F.npx, F.np)
            return next(getattr(space, function) for space in spaces if hasattr(space, function))(x, *args)
        return function(F, x, *args) if _takes_namespace(function, 1 + len(args)) else function(x, *args)

    def _describe(self) -> str:
        return str(getattr(self._function, "__name__", self._function))


def _takes_namespace(function: Callable[..., Any], inputs: int) -> bool:
    parameters = inspect.signature(function).parameters.values()
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [p.name for p in positional[:1]] == ["F"] or sum(p.default is p.empty for p in positional) == inputs + 1
