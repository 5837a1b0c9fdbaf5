"""Activation layers."""

from __future__ import annotations

from typing import Any

from autodiff import initializer, ndarray
from autodiff.core.errors import ArgumentError, MXNetError
from autodiff.gluon.block import HybridBlock
from autodiff.gluon.dialects import of_kind
from autodiff.gluon.nn import options

__all__ = ["ELU", "GELU", "SELU", "Activation", "LeakyReLU", "PReLU", "SiLU", "Swish"]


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

    def _repr_settings(self) -> str:
        return self._act_type


def following(layer: HybridBlock, activation: str | None) -> Activation | None:
    """The activation that ends `layer`, named after it."""
    with layer.name_scope():
        return None if activation is None else Activation(activation, prefix=f"{activation}_")


class LeakyReLU(HybridBlock):
    """A rectifier whose negative side has the slope `alpha`."""

    def __init__(self, alpha: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not alpha >= 0:
            raise ArgumentError(f"LeakyReLU: alpha must be at least 0, got {alpha}.")
        self._alpha = alpha

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """The layer's result."""
        return F.LeakyReLU(x, act_type="leaky", slope=self._alpha, name="fwd")

    def _repr_settings(self) -> str:
        return str(self._alpha)


class PReLU(HybridBlock):
    """A rectifier whose negative side has learned slopes: one, or one for each of `in_channels` on axis 1."""

    def __init__(self, alpha_initializer: Any = None, in_channels: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        init = alpha_initializer or initializer.Constant(0.25)
        self.alpha = self._new_parameter("alpha", (in_channels,), init)

    def hybrid_forward(self, F: Any, x: Any, alpha: Any) -> Any:
        """The layer's result."""
        return F.LeakyReLU(x, gamma=alpha, act_type="prelu", name="fwd")


class ELU(HybridBlock):
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

    def __init__(self, alpha: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._alpha = alpha

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """The layer's result."""
        return F.LeakyReLU(x, act_type="elu", slope=self._alpha)


class SELU(HybridBlock):
    """`ELU`, scaled so that it keeps a mean of 0 and a variance of 1."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """The layer's result."""
        return F.LeakyReLU(x, act_type="selu", name="fwd")


class GELU(HybridBlock):
    """`x` times the standard normal distribution function of `x`: exact with "erf", or GPT-2's form with "tanh"."""

    _approximation = "erf"

    def __init__(self, prefix: str | None = None, params: Any = None, *, approximation: str = "erf") -> None:
        super().__init__(prefix, params)
        self._approximation = options.choice(self, "approximation", approximation, ["erf", "tanh"])

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """The layer's result."""
        if self._approximation == "tanh":
            return of_kind(F.npx.gelu(x.as_np_ndarray(), "tanh", name="fwd"), x)
        return F.LeakyReLU(x, act_type="gelu", name="fwd")


class Swish(HybridBlock):
    """`x * sigmoid(beta * x)`."""

    def __init__(self, beta: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._beta = beta

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """The layer's result."""
        return x * F.Activation(x if self._beta == 1 else x * self._beta, act_type="sigmoid", name="fwd")


class SiLU(Swish):
    """`x * sigmoid(x)`."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(1.0, **kwargs)
