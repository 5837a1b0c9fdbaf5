"""Llama (Touvron and others, 2023), and the decoders that are built like it."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from autodiff.gluon import nn
from autodiff.gluon.model_zoo.text.decoder import Decoder


class Llama(Decoder):
    """A decoder with rotary positions, RMSNorm and SwiGLU. `options` go to each `TransformerLayer`.

    Only the projections that `biased` names, such as "attention.query" or "up", have a bias.
    """

    def __init__(
        self,
        vocab_size: int,
        units: int,
        num_layers: int,
        num_heads: int,
        max_length: int = 2048,
        *,
        tie_weights: bool = False,
        epsilon: float = 1e-6,
        biased: Collection[str] = (),
        **options: Any,
    ) -> None:
        super().__init__(vocab_size, units, max_length, tie_weights)
        options = {"activation": "silu", "rope": 10000.0, **options}
        for _ in range(num_layers):
            layer = nn.TransformerLayer(
                units, num_heads, causal=True, gated=True, norm="rms", epsilon=epsilon, **options
            )
            for name, block in layer.named_blocks():
                if isinstance(block, nn.Dense) and name not in biased:
                    block.bias = None
            self.layers.add(layer)
        self.norm = nn.RMSNorm(epsilon=epsilon, in_channels=units)
