"""The warning about blocks that a model holds but that are not its children."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator
from typing import Any

from autodiff.engine.tracer import users_line

_DEEPEST_CONTAINER = 3


def warn_of_hidden_blocks(blocks: Collection[Any], kind: type) -> None:
    """Warn if one of `blocks` keeps, in a list, tuple or dict, a `kind` that is not among them."""
    known = set(map(id, blocks))
    for block in blocks:
        for name, value in vars(block).items():
            if not isinstance(value, list | tuple | dict):
                continue
            if any(isinstance(item, kind) and id(item) not in known for item in _contents(value, _DEEPEST_CONTAINER)):
                file, line = users_line() or (__file__, 0)
                message = (
                    f"{type(block).__name__}.{name} is a plain {type(value).__name__}, so the blocks in it are not "
                    "initialised, trained or saved. Use nn.Sequential or nn.HybridSequential, or call register_child."
                )
                warnings.warn_explicit(message, UserWarning, file, line)


def _contents(container: Any, depth: int) -> Iterator[Any]:
    for item in container.values() if isinstance(container, dict) else container:
        if depth and isinstance(item, list | tuple | dict):
            yield from _contents(item, depth - 1)
        else:
            yield item
