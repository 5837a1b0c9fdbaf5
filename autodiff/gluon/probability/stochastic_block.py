"""Blocks that report losses, such as a divergence, beside their results."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from typing import Any

from autodiff.core.errors import ArgumentError
from autodiff.core.modes import modes
from autodiff.gluon.block import HybridBlock
from autodiff.gluon.nn.containers import HybridSequential

__all__ = ["StochasticBlock", "StochasticSequential"]

# Each `forward` under way in this thread, outermost first: its block, and the losses so far.
_collecting: contextvars.ContextVar[tuple[tuple[Any, list[Any]], ...]] = contextvars.ContextVar("losses", default=())


class StochasticBlock(HybridBlock):
    """A block whose `forward`, decorated with `collectLoss`, calls `add_loss`. After a call, `losses` has them."""

    _inner_losses: list[Any] | None = None  # of its latest call within another block's trace, which replays set too
    _own_losses: tuple[list[Any], object] = ([], None)  # of its latest other call, and `_inner_losses` at that time

    @staticmethod
    def collectLoss(forward: Callable[..., Any]) -> Callable[..., Any]:
        """Make `forward` give its result and its losses, so that both come out of a compiled call."""

        @functools.wraps(forward)
        def collect(self: Any, *args: Any, **kwargs: Any) -> tuple[Any, list[Any]]:
            losses: list[Any] = []
            outer = _collecting.set((*_collecting.get(), (self, losses)))
            try:
                return forward(self, *args, **kwargs), losses
            finally:
                _collecting.reset(outer)

        vars(collect)["collects_losses"] = True
        return collect

    def add_loss(self, loss: Any) -> None:
        """Report a loss of the call that is under way."""
        for block, losses in reversed(_collecting.get()):
            if block is self:
                losses.append(loss)
                return
        raise ArgumentError(f"{type(self).__name__}.add_loss: call it in a forward that has @collectLoss.")

    @property
    def losses(self) -> list[Any]:
        """What the latest call gave to `add_loss`."""
        own, inner_then = self._own_losses
        is_inner_newer = self._inner_losses is not inner_then
        return list(self._inner_losses or () if is_inner_newer else own)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, keep its losses, and give its result."""
        methods = [vars(kind).get(name) for kind in type(self).__mro__ for name in ("forward", "hybrid_forward")]
        if not any(hasattr(method, "collects_losses") for method in methods):
            raise ArgumentError(f"{type(self).__name__}: decorate forward with @StochasticBlock.collectLoss.")
        result, losses = super().__call__(*args, **kwargs)
        if modes.tracer is None:
            vars(self)["_own_losses"] = (losses, self._inner_losses)  # no result depends on it, so the traces stay
        else:
            self._inner_losses = losses
        return result


class StochasticSequential(StochasticBlock, HybridSequential):
    """Runs its children in order. `losses` has a list for each child that is a StochasticBlock."""

    @StochasticBlock.collectLoss
    def forward(self, x: Any, *args: Any) -> Any:
        """The children's result."""
        for block in self._children.values():
            result = block(x, *args)
            if isinstance(block, StochasticBlock):
                self.add_loss(block.losses)
            x, args = (result[0], tuple(result[1:])) if isinstance(result, tuple | list) else (result, ())
        return (x, *args) if args else x
