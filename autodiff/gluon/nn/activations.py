"""Activation layers."""

from __future__ import annotations

from typing import Any

from autodiff import initializer, ndarray
from autodiff.core.errors import MXNetError
from autodiff.gluon.block import HybridBlock

__all__ = ["Activation", "PReLU"]


class Activation(HybridBlock):
    """Applies "relu", "sigmoid", "tanh", "softrelu", "softsign", "log_sigmoid" or "mish"."""

    def __init__(self, activation: str, **kwargs: Any) -> None:
        try:
            self._act_type: str = ndarray.Activation.signature.convert("act_type", activation)
        except MXNetError as error:
            raise error.within("Activation") from None
        super().__init__(**kwargs)

    def _alias(self) -> str:
        return self._act_type

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """The layer's result."""
        return F.Activation(x, act_type=self._act_type, name="fwd")

    def _describe(self) -> str:
        return self._act_type


class PReLU(HybridBlock):
    """A rectifier whose negative side has learned slopes: one, or one for each of `in_channels` on axis 1."""

    def __init__(self, alpha_initializer: Any = None, in_channels: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        init = alpha_initializer or initializer.Constant(0.25)
        self.alpha = self.params.get("alpha", shape=(in_channels,), init=init, allow_deferred_init=True)

    def hybrid_forward(self, F: Any, x: Any, alpha: Any) -> Any:
        """The layer's result."""
        return F.LeakyReLU(x, gamma=alpha, act_type="prelu", name="fwd")
