"""Dense layers, embeddings, dropout and flattening.

Layers call legacy operators, which hand `np` arrays to their NumPy-mode twins, so a layer's result is
of its input's kind. They read no shape, so their graphs serve any batch size.
"""

from __future__ import annotations

from typing import Any

from autodiff.core.errors import ArgumentTypeError
from autodiff.gluon.block import HybridBlock
from autodiff.gluon.nn import options
from autodiff.gluon.nn.activations import following

__all__ = ["Dense", "Dropout", "Embedding", "Flatten", "SparseEmbedding"]


class Dense(HybridBlock):
    """`activation(x @ weight.T + bias)`, over all axes but the first, or over the last one without `flatten`.

    With `in_units=0` the weight's shape is inferred from the first input.
    """

    adapter: Any = None  # a block whose result for `x` is added to the product; see `gluon.lora`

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
        if isinstance(activation, int):
            raise ArgumentTypeError(
                f"Dense: the second argument is the activation. For {units} inputs and {activation} outputs, "
                f"write Dense({activation}, in_units={units})."
            )
        super().__init__(**kwargs)
        self._units, self._in_units, self._flatten = options.count(self, "units", units), in_units, flatten
        self.weight = self._new_parameter("weight", (units, in_units), weight_initializer, dtype=dtype)
        self.bias = self._new_parameter("bias", (units,), bias_initializer, dtype=dtype) if use_bias else None
        self.act = following(self, activation)

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        """The layer's result."""
        y = F.FullyConnected(
            x, weight, bias, no_bias=bias is None, num_hidden=self._units, flatten=self._flatten, name="fwd"
        )
        if self.adapter is not None:
            y = y + self.adapter(x)
        return y if self.act is None else self.act(y)

    def _repr_settings(self) -> str:
        units, in_units = self.weight.shape
        adapted = "" if self.adapter is None else ", with an adapter"
        return f"{in_units or None} -> {units}, {self.act or 'linear'}{adapted}"


class Embedding(HybridBlock):
    """Looks up one learned row of `output_dim` values for each index below `input_dim`.

    With `sparse_grad` the gradient is row-sparse, so a step costs only the rows that the batch looked up.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        sparse_grad: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        shape = options.count(self, "input_dim", input_dim), options.count(self, "output_dim", output_dim)
        self._kwargs = self._new_settings(input_dim=shape[0], output_dim=shape[1])
        if sparse_grad:
            self._kwargs["sparse_grad"] = True
        grad_stype = "row_sparse" if sparse_grad else "default"
        self.weight = self._new_parameter("weight", shape, weight_initializer, dtype=dtype, grad_stype=grad_stype)

    def hybrid_forward(self, F: Any, x: Any, weight: Any) -> Any:
        """The layer's result."""
        return F.Embedding(x, weight, dtype=self.weight._dtype.name, name="fwd", **self._kwargs)

    def _repr_settings(self) -> str:
        return "{input_dim} -> {output_dim}, {0}".format(self.weight._dtype, **self._kwargs)


class SparseEmbedding(Embedding):
    """`Embedding` with a row-sparse gradient, under its name in `gluon.contrib`."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        sparse_grad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(input_dim, output_dim, dtype, weight_initializer, sparse_grad, **kwargs)


class Dropout(HybridBlock):
    """In training, zeroes a share `rate` of its input and scales the rest up; `axes` share one mask."""

    def __init__(self, rate: float, axes: tuple[int, ...] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._rate, self._axes = options.share(self, "rate", rate), axes

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """The layer's result."""
        return F.Dropout(x, p=self._rate, axes=self._axes, name="fwd")

    def _repr_settings(self) -> str:
        return f"p = {self._rate}, axes={self._axes}"


class Flatten(HybridBlock):
    """Merges all axes but the first."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """The layer's result."""
        return F.Flatten(x)
