"""The check of the tokens that a model is given."""

from __future__ import annotations

from typing import Any

from autodiff.core.errors import ArgumentTypeError, ShapeError
from autodiff.engine.array import Array


def require_tokens(model: Any, ids: Any, **per_token: Any) -> None:
    """Refuse `ids` that are not (batch, length) or are too long for `model`, and other arrays of another shape."""
    title = type(model).__name__
    for name, given in {"ids": ids, **per_token}.items():
        if given is None and name != "ids":
            continue
        if not isinstance(given, Array):
            raise ArgumentTypeError(
                f"{title}: {name} must be an array, got {type(given).__name__}. Make one with a Tokenizer or np.array."
            )
        if given.shape != ids.shape:
            raise ShapeError(f"{title}: {name} has shape {given.shape}. Give it that of ids, {ids.shape}.")
    if ids.ndim != 2 or ids.shape[1] == 0:
        raise ShapeError(f"{title}: ids has shape {ids.shape}. Give it the axes (batch, length), with a token or more.")
    if ids.shape[1] > model.max_length:
        raise ShapeError(
            f"{title}: {ids.shape[1]} tokens are past the model's length of {model.max_length}. Shorten the text."
        )
