"""What every text model does with the tokens that it is given."""

from __future__ import annotations

from typing import Any

import numpy as onp

from autodiff import numpy as np
from autodiff.core.errors import ArgumentTypeError, ShapeError
from autodiff.engine.array import Array
from autodiff.gluon import nn


def _as_ours(argument: Any) -> Any:
    return np.array(argument) if isinstance(argument, onp.ndarray) else argument


class TextModel(nn.HybridBlock):
    """A model of up to `max_length` tokens. It also takes NumPy's arrays, as other libraries' tokenizers give them."""

    def __init__(self, max_length: int) -> None:
        super().__init__()
        self.max_length = max_length

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`."""
        return super().__call__(*map(_as_ours, args), **{name: _as_ours(x) for name, x in kwargs.items()})

    def check_tokens(self, ids: Any, **per_token: Any) -> None:
        """Refuse `ids` that are not (batch, length) or are too long, and other arrays of another shape."""
        title = type(self).__name__
        given = {"ids": ids} | {name: x for name, x in per_token.items() if x is not None}
        for name, x in given.items():
            if not isinstance(x, Array):
                raise ArgumentTypeError(
                    f"{title}: {name} must be an array, got {type(x).__name__}. Make one with a Tokenizer or np.array."
                )
            if x.shape != ids.shape:
                raise ShapeError(f"{title}: {name} has shape {x.shape}. Give it that of ids, {ids.shape}.")
        if ids.ndim != 2 or ids.shape[1] == 0:
            raise ShapeError(f"{title}: ids has shape {ids.shape}. Give it the axes (batch, length), with some tokens.")
        if ids.shape[1] > self.max_length:
            raise ShapeError(
                f"{title}: {ids.shape[1]} tokens are past the model's length of {self.max_length}. Shorten the text."
            )
