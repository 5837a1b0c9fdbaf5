"""The loop that makes one token after another, and the choice of each."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from numbers import Integral, Real
from typing import Any

import numpy as onp

from autodiff import numpy as np
from autodiff.core.dtypes import Data
from autodiff.core.errors import ArgumentError, ArgumentTypeError, MXNetError, OutOfRangeError, ShapeError
from autodiff.core.modes import switched

_FIRST_CAPACITY = 128  # every step attends to a whole cache, so it starts small and doubles


def _option(name: str, given: Any, kind: type, expected: str, accepts: Callable[[Any], bool]) -> Any:
    if not isinstance(given, kind) or not accepts(given):
        error = ArgumentError if isinstance(given, kind) else ArgumentTypeError
        raise error(f"generate: {name} must be {expected}, got {given!r}.")
    return given


class Sampler:
    """Chooses a token for each row of logits. Its draws come from `np.random`, so `mx.random.seed` repeats them."""

    def __init__(self, temperature: float | None, top_k: int | None, top_p: float | None) -> None:
        if temperature is None:
            temperature = 0 if top_k is None and top_p is None else 1
        self.temperature = _option("temperature", temperature, Real, "at least 0", lambda x: 0 <= x < math.inf)
        if top_k is not None:
            _option("top_k", top_k, Integral, "a whole number, at least 1", lambda x: x >= 1)
        if top_p is not None:
            _option("top_p", top_p, Real, "above 0 and at most 1", lambda x: 0 < x <= 1)
        self.top_k = top_k
        self.top_p = top_p

    def __call__(self, logits: Data) -> Data:
        """One token for each row."""
        if not onp.isfinite(logits.max(axis=-1)).all():
            raise MXNetError("generate: the model's logits are not finite. Find why with autograd.detect_anomaly().")
        if not self.temperature:
            return logits.argmax(axis=-1)
        draws = np.random.uniform(size=len(logits), dtype="float64").asnumpy()
        return onp.array(
            [self._sample(row.astype(float), draw) for row, draw in zip(logits, draws, strict=True)], "int64"
        )

    def _sample(self, logits: Data, draw: float) -> int:
        tokens = onp.arange(len(logits))
        if self.top_k is not None and self.top_k < len(logits):
            tokens = onp.argpartition(-logits, self.top_k)[: self.top_k]
        if self.top_p is not None:
            tokens = tokens[onp.argsort(-logits[tokens])]
        totals = onp.cumsum(onp.exp((logits[tokens] - logits.max()) / self.temperature))
        if self.top_p is not None:
            totals = totals[: onp.searchsorted(totals, self.top_p * totals[-1]) + 1]
        return int(tokens[onp.searchsorted(totals[:-1], draw * totals[-1], side="right")])


def _whole_numbers(name: str, given: Any) -> Data:
    try:
        values = onp.asarray(given)
    except ValueError:
        raise ShapeError(f"generate: the rows of {name} differ in length. Pad them, and pass a mask.") from None
    if values.dtype.kind not in "biuf" or not (onp.isfinite(values) & (values == onp.round(values))).all():
        raise ArgumentTypeError(f"generate: {name} must hold whole numbers. Make ids and a mask with a Tokenizer.")
    return values.astype("int64")


def _truths(mask: Any) -> Data:
    values = _whole_numbers("mask", mask)
    if (others := values[(values != 0) & (values != 1)]).size:
        raise ArgumentError(f"generate: mask holds {others[0]}. Give 1 or True at a token, and 0 at padding.")
    return values == 1


class Generation:
    """One checked call of `generate`. Iterating over it computes the new tokens."""

    def __init__(self, model: Any, ids: Any, mask: Any, max_new_tokens: int, end_token: Any, sampler: Sampler) -> None:
        self.model = model
        self.sampler = sampler
        self.device = model.tokens.weight.list_ctx()[0]
        self.prompts = self._array(_whole_numbers("ids", ids))
        self.mask = None if mask is None else self._array(_truths(mask))
        model.check_tokens(self.prompts, mask=self.mask)
        if self.mask is not None and not self.mask.any(axis=1).all():
            raise ArgumentError("generate: a prompt is all padding. Give each at least one token.")
        self.steps = _option("max_new_tokens", max_new_tokens, Integral, "a whole number, at least 0", lambda x: x >= 0)
        length = self.prompts.shape[1]
        if length + self.steps > model.max_length:
            raise ShapeError(
                f"generate: a prompt of {length} tokens and {self.steps} new ones are past the model's length of "
                f"{model.max_length}. Shorten the prompt, or lower max_new_tokens."
            )
        self.end_tokens = self._end_tokens(model.end_tokens if end_token is None else end_token)

    def _array(self, values: Data) -> Any:
        return np.array(values, device=self.device)

    def _end_tokens(self, given: int | Iterable[int]) -> Data:
        tokens = _whole_numbers("end_token", given).ravel()
        count = self.model.tokens.weight.shape[0]
        if ((tokens < 0) | (tokens >= count)).any():
            raise OutOfRangeError(f"generate: end_token is {given}. Use tokens from 0 to {count - 1}, or () for none.")
        return tokens

    def _padded_on_the_left(self) -> tuple[Any, Any]:
        """The prompts and their mask, such that the last column has no padding."""
        if self.mask is None or self.mask.all():
            return self.prompts, None
        order = onp.argsort(self.mask.asnumpy(), axis=1, kind="stable")
        ids, mask = (self._array(onp.take_along_axis(x.asnumpy(), order, 1)) for x in (self.prompts, self.mask))
        return ids, mask

    def _capacity_for(self, length: int) -> int:
        return min(max(_FIRST_CAPACITY, 2 ** (length - 1).bit_length()), self.model.max_length)

    def __iter__(self) -> Iterator[Any]:
        ids, mask = self._padded_on_the_left()
        batch_size, length = ids.shape
        cache = self.model.new_cache(batch_size, self._capacity_for(length))
        tokens = onp.zeros(batch_size, "int64")
        has_ended = onp.zeros(batch_size, bool)
        for needed in range(length, length + self.steps):
            if has_ended.all():
                return
            if needed > cache[0].capacity:
                for part in cache:
                    part.grow(self._capacity_for(needed))
            with switched(recording=False, training=False):
                logits = self.model(ids, mask, cache, True)
            tokens = onp.where(has_ended, tokens, self.sampler(logits.asnumpy()[:, -1]))
            has_ended = onp.isin(tokens, self.end_tokens)
            ids, mask = self._array(tokens[:, None]), None
            yield self._array(tokens)
