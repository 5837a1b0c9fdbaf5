"""Attention, and the layer of a transformer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autodiff import numpy as np
from autodiff import numpy_extension as npx
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.core.settings import checked
from autodiff.engine.array import Array
from autodiff.gluon.block import HybridBlock
from autodiff.gluon.dialects import of_kind
from autodiff.gluon.nn import options
from autodiff.gluon.nn.activations import GELU, Activation, SiLU
from autodiff.gluon.nn.dense import Dense, Dropout
from autodiff.gluon.nn.kv_cache import KVCache, token_positions
from autodiff.gluon.nn.normalization import LayerNorm, RMSNorm

__all__ = ["MultiHeadAttention", "TransformerLayer"]


def _projection(units: int, in_units: int, use_bias: bool, prefix: str) -> Dense:
    return Dense(units, use_bias=use_bias, flatten=False, in_units=in_units, prefix=prefix)


class MultiHeadAttention(HybridBlock):
    """Attention with `num_heads` heads over (batch, length, features), between learned projections to `units`.

    Groups of heads share keys and values if `num_kv_heads` is smaller. `head_units` defaults to `units / num_heads`.
    `rope`, a base such as 10000 or a list of frequencies, turns queries and keys by position, as `npx.rope` does.
    `dropout` applies to the attention weights.
    """

    def __init__(
        self,
        units: int,
        num_heads: int,
        *,
        num_kv_heads: int | None = None,
        head_units: int | None = None,
        causal: bool = False,
        rope: float | Sequence[float] | None = None,
        scale: float | None = None,
        dropout: float = 0.0,
        use_bias: bool = True,
        in_units: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        units = options.count(self, "units", units)
        options.count(self, "num_heads", num_heads)
        self._num_kv_heads = options.count(self, "num_kv_heads", num_heads if num_kv_heads is None else num_kv_heads)
        checked(self, "num_kv_heads", self._num_kv_heads, f"a divisor of {num_heads}", lambda x: not num_heads % x)
        if head_units is None:
            checked(self, "num_heads", num_heads, f"a divisor of {units}", lambda x: not units % x)
            head_units = units // num_heads
        self._head_units = options.count(self, "head_units", head_units)
        self._causal = causal
        self._scale = scale
        self._dropout = options.share(self, "dropout", dropout)
        self._rope = rope if rope is None or np.ndim(rope) == 0 else tuple(map(float, rope))  # type: ignore[arg-type]
        with self.name_scope():
            self.query = _projection(num_heads * head_units, in_units, use_bias, "query_")
            self.key = _projection(self._num_kv_heads * head_units, in_units, use_bias, "key_")
            self.value = _projection(self._num_kv_heads * head_units, in_units, use_bias, "value_")
            self.output = _projection(units, num_heads * head_units, use_bias, "output_")

    def new_cache(self, batch_size: int, capacity: int) -> KVCache:
        """An empty cache for this layer, with room for `capacity` tokens of each sequence."""
        weight = self.key.weight or self.key._reg_params["weight_scale"]  # which a quantised layer has instead
        return KVCache.empty(
            batch_size, self._num_kv_heads, capacity, self._head_units, weight.dtype, weight.list_ctx()[0]
        )

    def hybrid_forward(
        self, F: Any, x: Any, memory: Any = None, mask: Any = None, cache: KVCache | None = None, positions: Any = None
    ) -> Any:
        """What each token of `x` gathers from `memory`, which defaults to `x`.

        `mask` is true where a key is seen: (batch, keys), (batch, queries, keys) or (batch, heads, queries, keys).
        With a `cache`, `x` holds only the new tokens, and `mask` is (batch, new tokens).
        `positions`, of shape (batch, length), are for `rope`. By default they count the tokens, without padding.
        """
        source = x if memory is None else memory
        self._check_call(x, source, mask, cache)
        query = self._split_heads(self.query(x))
        key = self._split_heads(self.key(source))
        value = self._split_heads(self.value(source))
        mask = None if mask is None else mask.as_np_ndarray()
        if self._rope is not None:
            padding = mask if mask is not None and mask.ndim == 2 else None
            if positions is None and not (padding is None and cache is None):
                positions = token_positions(x, padding, cache)
            query, key = (self._rotated(part, positions) for part in (query, key))
        if cache is None:
            mask = _with_four_axes(mask)
        else:
            mask = self._visible_slots(cache, cache.append(key, value, mask))
            key, value = cache.keys, cache.values
        causal = self._causal and cache is None
        gathered = npx.attention(query, key, value, mask, causal=causal, scale=self._scale, dropout=self._dropout)
        return self.output(of_kind(npx.reshape(np.swapaxes(gathered, 1, 2), (-2, -2, -5)), x))

    def _check_call(self, x: Any, source: Any, mask: Any, cache: KVCache | None) -> None:
        title = type(self).__name__
        if source is not x and (cache is not None or self._rope is not None):
            raise ArgumentError(f"{title}: a cache and rope are for attention within x. Leave them or memory out.")
        for name, given in (("x", x), ("memory", source)):
            if isinstance(given, Array) and given.ndim != 3:
                raise ShapeError(
                    f"{title}: {name} has shape {given.shape}. Give it the axes (batch, length, features)."
                )
        if mask is None:
            return
        if not isinstance(mask, Array):
            raise ArgumentError(f"{title}: mask must be an array, got {type(mask).__name__}. Make one with np.array.")
        if not 2 <= mask.ndim <= 4 or mask.shape[0] not in (x.shape[0], 1) or mask.shape[-1] != source.shape[1]:
            raise ShapeError(
                f"{title}: mask has shape {mask.shape}. Give it the axes (batch, keys), here {source.shape[:2]}, "
                "or (batch, queries, keys)."
            )

    def _split_heads(self, x: Any) -> Any:
        return np.swapaxes(npx.reshape(x, (-2, -2, -6, -1, self._head_units)), 1, 2)

    def _rotated(self, x: Any, positions: Any) -> Any:
        positions = None if positions is None else np.expand_dims(positions, -2)
        if isinstance(self._rope, tuple):
            return npx.rope(x, positions, frequencies=self._rope)
        return npx.rope(x, positions, base=self._rope)  # type: ignore[arg-type]

    def _visible_slots(self, cache: KVCache, slots: Any) -> Any:
        """Which slots of the cache the tokens in `slots` see."""
        visible = cache.mask[:, None, None]
        if self._causal:
            return visible & (np.arange(cache.capacity, dtype="int64") <= slots[:, None])
        return visible


def _with_four_axes(mask: Any) -> Any:
    while mask is not None and mask.ndim < 4:
        mask = np.expand_dims(mask, 1)
    return mask


def _activation(name: str) -> HybridBlock:
    if name in ("gelu", "gelu_tanh"):
        return GELU(approximation="erf" if name == "gelu" else "tanh")
    return SiLU() if name == "silu" else Activation(name)


class TransformerLayer(HybridBlock):
    """Self-attention, then a feed-forward network of width `hidden_units`, each added to its input.

    `norm`, "layer" or "rms", comes before each of the two, or without `norm_first` after each sum.
    `activation` is "gelu", "gelu_tanh", "silu" or a name that `Activation` takes. With `gated`, its result is
    multiplied by a second projection, as in SwiGLU. The last options are those of `MultiHeadAttention`.
    """

    def __init__(
        self,
        units: int,
        num_heads: int,
        hidden_units: int | None = None,
        *,
        activation: str = "gelu",
        gated: bool = False,
        norm: str = "layer",
        norm_first: bool = True,
        epsilon: float = 1e-5,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        use_bias: bool = True,
        num_kv_heads: int | None = None,
        head_units: int | None = None,
        causal: bool = False,
        rope: float | Sequence[float] | None = None,
        scale: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        units = options.count(self, "units", units)
        hidden_units = options.count(self, "hidden_units", 4 * units if hidden_units is None else hidden_units)
        Norm = LayerNorm if options.choice(self, "norm", norm, ["layer", "rms"]) == "layer" else RMSNorm
        self._norm_first = norm_first
        with self.name_scope():
            self.attention_norm = Norm(epsilon=epsilon, in_channels=units)
            self.attention = MultiHeadAttention(
                units,
                num_heads,
                num_kv_heads=num_kv_heads,
                head_units=head_units,
                causal=causal,
                rope=rope,
                scale=scale,
                dropout=attention_dropout,
                use_bias=use_bias,
                in_units=units,
                prefix="attention_",
            )
            self.feed_forward_norm = Norm(epsilon=epsilon, in_channels=units)
            self.gate = _projection(hidden_units, units, use_bias, "gate_") if gated else None
            self.up = _projection(hidden_units, units, use_bias, "up_")
            self.activation = _activation(activation)
            self.down = _projection(units, hidden_units, use_bias, "down_")
            self.dropout = Dropout(dropout)

    def new_cache(self, batch_size: int, capacity: int) -> KVCache:
        """An empty cache for this layer, with room for `capacity` tokens of each sequence."""
        return self.attention.new_cache(batch_size, capacity)

    def hybrid_forward(
        self, F: Any, x: Any, mask: Any = None, cache: KVCache | None = None, positions: Any = None
    ) -> Any:
        """New features for `x`, of shape (batch, length, units). The rest goes to `MultiHeadAttention`."""
        if self._norm_first:
            x = x + self.dropout(self.attention(self.attention_norm(x), None, mask, cache, positions))
            return x + self._feed_forward(self.feed_forward_norm(x))
        x = self.attention_norm(x + self.dropout(self.attention(x, None, mask, cache, positions)))
        return self.feed_forward_norm(x + self._feed_forward(x))

    def _feed_forward(self, x: Any) -> Any:
        if self.gate is None:
            return self.dropout(self.down(self.activation(self.up(x))))
        return self.dropout(self.down(self.activation(self.gate(x)) * self.up(x)))
