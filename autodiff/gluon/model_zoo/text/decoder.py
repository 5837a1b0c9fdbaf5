"""What language models share: the pass from tokens to logits, and generating text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from autodiff import numpy as np
from autodiff.core.errors import ArgumentError
from autodiff.gluon import nn
from autodiff.gluon.dialects import of_kind
from autodiff.gluon.model_zoo.text.base import TextModel
from autodiff.gluon.model_zoo.text.generation import Generation, Sampler
from autodiff.gluon.nn.kv_cache import token_positions


class Decoder(TextModel):
    """A model of the next token. A subclass adds causal layers to `layers` and sets `norm`, which follows them.

    With `tie_weights` the output layer uses the embedding's weight. `generate` stops at any of `end_tokens`.
    """

    norm: nn.HybridBlock

    def __init__(self, vocab_size: int, units: int, max_length: int, tie_weights: bool = False) -> None:
        super().__init__(max_length)
        self.end_tokens: tuple[int, ...] = ()
        self.tokens = nn.Embedding(vocab_size, units)
        self.layers: Any = nn.HybridSequential()
        self.output = nn.Dense(vocab_size, use_bias=False, flatten=False, in_units=units)
        if tie_weights:
            self.output.weight = self.tokens.weight

    def embed(self, ids: Any, positions: Any) -> Any:
        """The first layer's input."""
        return self.tokens(ids)

    def new_cache(self, batch_size: int, capacity: int) -> list[nn.KVCache]:
        """An empty cache for each layer, with room for `capacity` tokens of each sequence."""
        if capacity > self.max_length:
            raise ArgumentError(f"new_cache: a capacity of {capacity} is past the model's length of {self.max_length}.")
        return [layer.new_cache(batch_size, capacity) for layer in self.layers]

    def forward(
        self, ids: Any, mask: Any = None, cache: Sequence[nn.KVCache] | None = None, only_last: bool = False
    ) -> Any:
        """The logits of the token after each of `ids`, (batch, length, vocabulary), or only after the last one.

        `mask` is 0 at padding, on either side. With a `cache` from `new_cache`, both hold only the new tokens.
        """
        self.check_tokens(ids, mask=mask)
        if cache is not None and not (isinstance(cache, Sequence) and len(cache) == len(self.layers)):
            raise ArgumentError(f"{type(self).__name__}: cache must have a KVCache for each layer. Use new_cache.")
        positions = token_positions(ids, mask, cache[0] if cache else None)
        x = self.embed(ids, positions)
        for number, layer in enumerate(self.layers):
            x = layer(x, mask, cache[number] if cache else None, positions)
        return of_kind(self.output(self.norm(x[:, -1:] if only_last else x)), ids)

    def stream(
        self,
        ids: Any,
        mask: Any = None,
        *,
        max_new_tokens: int = 20,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        end_token: int | Sequence[int] | None = None,
    ) -> Iterator[Any]:
        """The tokens that `generate` appends, as they are made: an array of shape (batch,) for each step."""
        return iter(Generation(self, ids, mask, max_new_tokens, end_token, Sampler(temperature, top_k, top_p)))

    def generate(
        self,
        ids: Any,
        mask: Any = None,
        *,
        max_new_tokens: int = 20,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        end_token: int | Sequence[int] | None = None,
    ) -> Any:
        """The prompts `ids`, of shape (batch, length), and after them up to `max_new_tokens` more, as int64.

        Each is the likeliest token, unless `temperature`, `top_k` or `top_p` asks for sampling: from the logits over
        `temperature`, among the `top_k` likeliest, and then among the fewest that hold a share `top_p`.
        A row that has made an `end_token` repeats it until all have. That defaults to `end_tokens`; `()` never stops.
        `mask` is 0 where a prompt is padded, on either side.
        """
        generation = Generation(self, ids, mask, max_new_tokens, end_token, Sampler(temperature, top_k, top_p))
        return np.concatenate([generation.prompts, *[tokens[:, None] for tokens in generation]], axis=1)
