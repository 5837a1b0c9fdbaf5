"""Counting tokens, and numbering them."""

from __future__ import annotations

import collections
import numbers
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from autodiff.core.errors import ArgumentError

__all__ = ["Vocabulary", "count_tokens_from_str"]


def count_tokens_from_str(
    source_str: str,
    token_delim: str = " ",
    seq_delim: str = "\n",
    to_lower: bool = False,
    counter_to_update: collections.Counter[str] | None = None,
) -> collections.Counter[str]:
    """How often each token occurs between the delimiters, which are regular expressions."""
    counter = collections.Counter() if counter_to_update is None else counter_to_update
    tokens = filter(None, re.split(f"{token_delim}|{seq_delim}", source_str))
    counter.update(map(str.lower, tokens) if to_lower else tokens)
    return counter


class Vocabulary:
    """Numbers for tokens: `unknown_token` is 0, then come `reserved_tokens`, and then the commonest of `counter`.

    Of the latter it takes at most `most_freq_count`, and none that is rarer than `min_freq`. Ties are in sorted order.
    """

    def __init__(
        self,
        counter: Mapping[Any, int] | None = None,
        most_freq_count: int | None = None,
        min_freq: int = 1,
        unknown_token: Hashable = "<unk>",
        reserved_tokens: Sequence[Hashable] | None = None,
    ) -> None:
        special = [unknown_token, *(reserved_tokens or ())]
        if min_freq < 1 or len(set(special)) != len(special):
            raise ArgumentError(
                f"Vocabulary: got min_freq={min_freq} and the special tokens {special}. "
                "min_freq must be positive, and no token may be there twice."
            )
        self.unknown_token = unknown_token
        self.reserved_tokens = None if reserved_tokens is None else list(reserved_tokens)
        counts = {token: count for token, count in (counter or {}).items() if count >= min_freq}
        common = sorted(counts.keys() - special, key=lambda token: (-counts[token], token))
        self._number([*special, *common[:most_freq_count]])

    def _number(self, tokens: Sequence[Any]) -> None:
        self.idx_to_token = list(tokens)
        self.token_to_idx = {token: index for index, token in enumerate(tokens)}

    def __len__(self) -> int:
        return len(self.idx_to_token)

    def to_indices(self, tokens: Any) -> Any:
        """The number of a token, or of each in a list. One that it lacks gives 0."""
        if isinstance(tokens, list):
            return [self.token_to_idx.get(token, 0) for token in tokens]
        return self.token_to_idx.get(tokens, 0)

    def to_tokens(self, indices: Any) -> Any:
        """The token with a number, or with each in a list."""
        if isinstance(indices, list):
            return [self.to_tokens(index) for index in indices]
        if not isinstance(indices, numbers.Integral) or not 0 <= int(indices) < len(self):
            raise ArgumentError(f"Vocabulary.to_tokens: got {indices!r}. Give integers from 0 to {len(self) - 1}.")
        return self.idx_to_token[int(indices)]
