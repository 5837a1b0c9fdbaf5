"""BERT (Devlin and others, 2019), and the encoders that are built like it."""

from __future__ import annotations

from typing import Any

from autodiff import numpy as np
from autodiff.core.errors import ArgumentError
from autodiff.gluon import nn
from autodiff.gluon.dialects import of_kind
from autodiff.gluon.model_zoo.text.base import TextModel


class BERT(TextModel):
    """An encoder with learned positions and `num_types` kinds of segment. `options` go to each `TransformerLayer`.

    With `padding_token`, positions count on from that number and skip that token, as in RoBERTa.
    """

    def __init__(
        self,
        vocab_size: int,
        units: int,
        num_layers: int,
        num_heads: int,
        max_length: int = 512,
        *,
        num_types: int = 2,
        padding_token: int | None = None,
        epsilon: float = 1e-12,
        dropout: float = 0.0,
        **options: Any,
    ) -> None:
        super().__init__(max_length)
        self.padding_token = padding_token
        self.tokens = nn.Embedding(vocab_size, units)
        self.positions = nn.Embedding(max_length + (0 if padding_token is None else padding_token + 1), units)
        self.types = nn.Embedding(num_types, units) if num_types else None
        self.norm = nn.LayerNorm(epsilon=epsilon, in_channels=units)
        self.dropout = nn.Dropout(dropout)
        self.layers = nn.HybridSequential()
        for _ in range(num_layers):
            self.layers.add(
                nn.TransformerLayer(units, num_heads, norm_first=False, epsilon=epsilon, dropout=dropout, **options)
            )

    def forward(self, ids: Any, mask: Any = None, types: Any = None) -> Any:
        """The last hidden states, (batch, length, units). `mask` is 0 at padding, and `types` numbers the segments."""
        self.check_tokens(ids, mask=mask, types=types)
        x = self.tokens(ids) + self.positions(self._positions(ids))
        if self.types is not None:
            x = x + self.types(np.zeros_like(ids) if types is None else types)
        elif types is not None:
            raise ArgumentError("BERT: this model has no kinds of segment. Leave types out.")
        x = self.dropout(self.norm(x))
        for layer in self.layers:
            x = layer(x, mask)
        return of_kind(x, ids)

    def _positions(self, ids: Any) -> Any:
        if self.padding_token is None:
            return np.arange(ids.shape[1], dtype="int64")
        is_token = np.not_equal(ids, self.padding_token).astype("int64")
        return np.cumsum(is_token, axis=1) * is_token + self.padding_token
