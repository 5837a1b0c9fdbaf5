"""GPT-2 (Radford and others, 2019)."""

from __future__ import annotations

from typing import Any

from autodiff.gluon import nn
from autodiff.gluon.model_zoo.text.decoder import Decoder


class GPT2(Decoder):
    """A decoder with learned positions and LayerNorm. `options` go to each `TransformerLayer`."""

    def __init__(
        self,
        vocab_size: int,
        units: int,
        num_layers: int,
        num_heads: int,
        max_length: int = 1024,
        *,
        tie_weights: bool = True,
        epsilon: float = 1e-5,
        embedding_dropout: float = 0.0,
        **options: Any,
    ) -> None:
        super().__init__(vocab_size, units, max_length, tie_weights)
        self.positions = nn.Embedding(max_length, units)
        self.dropout = nn.Dropout(embedding_dropout)
        options = {"activation": "gelu_tanh"} | options
        for _ in range(num_layers):
            self.layers.add(nn.TransformerLayer(units, num_heads, causal=True, epsilon=epsilon, **options))
        self.norm = nn.LayerNorm(epsilon=epsilon, in_channels=units)

    def embed(self, ids: Any, positions: Any) -> Any:
        """The first layer's input."""
        return self.dropout(self.tokens(ids) + self.positions(positions))
