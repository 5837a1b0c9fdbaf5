"""Dense layers, dropout and flattening.

Layers call legacy operators, which hand `np` arrays to their NumPy-mode twins, so a layer's result is
of its input's kind. They read no shape, so their graphs serve any batch size.
"""

from __future__ import annotations

from typing import Any

from autodiff.core.errors import ArgumentError
from autodiff.gluon.block import HybridBlock
from autodiff.gluon.nn.activations import Activation

__all__ = ["Dense", "Dropout", "Flatten"]


class Dense(HybridBlock):
    """`activation(x @ weight.T + bias)`, over all axes but the first, or over the last one without `flatten`.

    With `in_units=0` the weight's shape is inferred from the first input.
    """

    def __init__(
        self,
        units: int,
        activation: str | None = None,
        use_bias: bool = True,
        flatten: bool = True,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_units: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if units < 1:
            raise ArgumentError(f"Dense: units must be positive, got {units}.")
        self._units, self._in_units, self._flatten = units, in_units, flatten
        common = {"dtype": dtype, "allow_deferred_init": True}
        with self.name_scope():
            self.weight = self.params.get("weight", shape=(units, in_units), init=weight_initializer, **common)
            self.bias = self.params.get("bias", shape=(units,), init=bias_initializer, **common) if use_bias else None
            self.act = None if activation is None else Activation(activation, prefix=f"{activation}_")

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        """The layer's result."""
        y = F.FullyConnected(
            x, weight, bias, no_bias=bias is None, num_hidden=self._units, flatten=self._flatten, name="fwd"
        )
        return y if self.act is None else self.act(y)

    def _describe(self) -> str:
        units, in_units = self.weight.shape
        return f"{in_units or None} -> {units}, {self.act or 'linear'}"


class Dropout(HybridBlock):
    """In training, zeroes a share `rate` of its input and scales the rest up; `axes` share one mask."""

    def __init__(self, rate: float, axes: tuple[int, ...] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 <= rate <= 1:
            raise ArgumentError(f"Dropout: rate must be between 0 and 1, got {rate}.")
        self._rate, self._axes = rate, axes

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """The layer's result."""
        return F.Dropout(x, p=self._rate, axes=self._axes, name="fwd")

    def _describe(self) -> str:
        return f"p = {self._rate}, axes={self._axes}"


class Flatten(HybridBlock):
    """Merges all axes but the first."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """The layer's result."""
        return F.Flatten(x)
