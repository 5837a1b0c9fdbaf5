"""Text to padded arrays of tokens and back, through the `tokenizers` library."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable
from typing import Any

import numpy as onp

from autodiff import numpy as np
from autodiff.core.errors import ArgumentError, ArgumentTypeError, FormatError, OutOfRangeError
from autodiff.core.extras import import_extra
from autodiff.core.settings import checked
from autodiff.formats import kinds
from autodiff.gluon.model_zoo.text.checkpoint import Checkpoint


def _library() -> Any:
    return import_extra("tokenizers", "pretrained", "A Tokenizer")


def _is_text_or_pair(item: object) -> bool:
    parts = item if isinstance(item, tuple) and len(item) == 2 else [item]
    return all(isinstance(part, str) for part in parts)


class Tokenizer:
    """The tokenizer in a `tokenizer.json` file. `backend` is the library's own object, for anything else."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        library = _library()
        kinds.opened(path).close()  # for our own error if it is missing
        try:
            self.backend = library.Tokenizer.from_file(os.fspath(path)).compile()
        except (ValueError, OSError) as cause:  # the second for bytes that are not UTF-8
            raise FormatError(f"{path}: it is no valid tokenizer ({cause}). Copy or download it again.") from None
        known = map(self.backend.token_to_id, ("[PAD]", "<pad>"))
        self._padding = next((token for token in known if token is not None), 0)

    @classmethod
    def from_pretrained(cls, name_or_folder: str | os.PathLike[str], *, revision: str | None = None) -> Tokenizer:
        """The tokenizer of the checkpoint that `text.from_pretrained` would load."""
        return cls(Checkpoint(name_or_folder, revision).path("tokenizer.json"))

    def __call__(self, texts: Any, max_length: int | None = None, return_types: bool = False) -> tuple[Any, ...]:
        """`ids` and `mask` for a text, or a list of texts or of pairs (tuples): int64 of shape (batch, length).

        Shorter texts are padded on the right, where the mask is 0. None is cut, unless to a given `max_length`.
        With `return_types` a third array says which text of its pair each token is from.
        """
        batch = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]
        if strangers := [type(item).__name__ for item in batch if not _is_text_or_pair(item)]:
            raise ArgumentTypeError(f"Tokenizer: expected texts or tuples of two, got a {strangers[0]}.")
        truncation = None
        if max_length is not None:
            checked(self, "max_length", max_length, "at least 1", lambda x: x >= 1, operator.index)
            truncation = _library().Truncation(max_length=max_length)
        try:
            encodings = self.backend.encode_batch(batch, padding=None, truncation=truncation)
        except ValueError as cause:
            raise ArgumentError(f"Tokenizer: {cause}") from None
        shape = (len(batch), max((len(encoding.ids) for encoding in encodings), default=0))
        ids = onp.full(shape, self._padding, "int64")
        mask, types = onp.zeros((2, *shape), "int64")
        for row, encoding in enumerate(encodings):
            filled = row, slice(len(encoding.ids))
            ids[filled] = encoding.ids
            mask[filled] = 1
            types[filled] = encoding.type_ids
        return tuple(map(np.array, (ids, mask, types) if return_types else (ids, mask)))

    def decode(self, ids: Any, mask: Any = None, skip_special_tokens: bool = True) -> Any:
        """The text of a row of tokens, or a list of texts for a batch.

        Tokens where `mask` is 0 are left out. It may be shorter than `ids`, as a prompt's is after `generate`.
        """
        tokens = onp.asarray(ids)
        if tokens.ndim not in (1, 2) or tokens.dtype.kind not in "iuf":
            raise ArgumentTypeError(
                f"Tokenizer.decode: expected a row or rows of tokens, got {tokens.dtype} {tokens.shape}."
            )
        if tokens.size and not 0 <= tokens.min() <= tokens.max() < 2**32:
            raise OutOfRangeError(f"Tokenizer.decode: tokens from {tokens.min()} to {tokens.max()} are out of range.")
        keep = onp.ones(tokens.shape, bool)
        if mask is not None:
            given = onp.asarray(mask)
            if given.ndim != tokens.ndim or given.shape[:-1] != tokens.shape[:-1] or given.size > tokens.size:
                raise ArgumentError(f"Tokenizer.decode: a mask of shape {given.shape} does not fit {tokens.shape}.")
            keep[..., : given.shape[-1]] = given
        rows = zip(onp.atleast_2d(tokens).astype("int64"), onp.atleast_2d(keep), strict=True)
        texts = [self.backend.decode(row[kept].tolist(), skip_special_tokens) for row, kept in rows]
        return texts if tokens.ndim == 2 else texts[0]
