"""The warning about blocks that a model holds but that are not its children."""

from __future__ import annotations

import warnings
from collections.abc import Collection

from autodiff.core.sources import users_line
from autodiff.tracing.state import Stateful
from autodiff.tracing.walker import Scope, walk

_CONTAINERS = Scope(lambda item: isinstance(item, list | tuple | dict), depth=4)


def warn_of_hidden_blocks(blocks: Collection[Stateful]) -> None:
    """Warn if one of `blocks` keeps, in a list, tuple or dict, a block that is not among them."""
    known = set(map(id, blocks))
    for block in blocks:
        for name, value in vars(block).items():
            if not _CONTAINERS.enters(value):
                continue
            contents = walk([(name, value)], _CONTAINERS)
            if any(isinstance(item, Stateful) and id(item) not in known for _, item in contents):
                file, line = users_line() or (__file__, 0)
                message = (
                    f"{type(block).__name__}.{name} is a plain {type(value).__name__}, so the blocks in it are not "
                    "initialised, trained or saved. Use nn.Sequential or nn.HybridSequential, or call register_child."
                )
                warnings.warn_explicit(message, UserWarning, file, line)
