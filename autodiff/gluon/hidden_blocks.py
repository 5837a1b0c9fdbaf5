"""Blocks and parameters that a model holds in plain containers, and that are therefore not its own."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator
from typing import Any

from autodiff.core.sources import users_line
from autodiff.tracing.state import Stateful, Variable
from autodiff.tracing.walker import Scope, walk

_PLAIN = (list, tuple, dict)
_CONTAINERS = Scope(lambda item: isinstance(item, _PLAIN), depth=4)


def _plain_containers(block: Stateful) -> list[tuple[str, Any]]:
    """Its attributes that are such containers. A `ParameterDict` only refers to parameters that have a place."""
    attributes = vars(block).items()
    return [(name, x) for name, x in attributes if isinstance(x, _PLAIN) and not hasattr(x, "_other_names")]


def warn_of_hidden_blocks(blocks: Collection[Any]) -> None:
    """Warn if one of `blocks` keeps, in a list, tuple or dict, a block or a parameter that none of them has."""
    owned = [x for block in blocks for x in (block, *block._reg_params.values(), *block._scope.params.values())]
    known = set(map(id, owned))
    for block in blocks:
        for name, value in _plain_containers(block):
            contents = walk([(name, value)], _CONTAINERS)
            if any(isinstance(item, Stateful | Variable) and id(item) not in known for _, item in contents):
                file, line = users_line() or (__file__, 0)
                message = (
                    f"{type(block).__name__}.{name} is a plain {type(value).__name__}, so the blocks and parameters in "
                    "it are not initialised or trained. Make each an attribute, use nn.Sequential or "
                    "nn.HybridSequential, or call register_child."
                )
                warnings.warn_explicit(message, UserWarning, file, line)


def hidden_parameters(model: Any) -> dict[str, Any]:
    """The parameters that `model` reaches only through such containers, by paths such as `layers.0.weight`."""
    blocks = list(model._descendants())
    seen = {id(block) for _, block in blocks} | set(map(id, model._collect_params_with_prefix().values()))
    seen |= {id(x) for _, block in blocks for x in block._reg_params.values()}
    found: dict[str, Any] = {}
    for path, block in blocks:  # which grows meanwhile
        for name, value in _plain_containers(block):
            for place, item in _held(path + name, value, _CONTAINERS.depth):
                if id(item) in seen:
                    continue
                if isinstance(item, Variable):
                    named = {place: item}
                else:
                    named = item._collect_params_with_prefix(place)
                    inner = [pair for pair in item._descendants(f"{place}.") if id(pair[1]) not in seen]
                    blocks += inner
                    seen.update(id(member) for _, member in inner)
                found |= {key: parameter for key, parameter in named.items() if id(parameter) not in seen}
                seen.update(map(id, named.values()))
    return found


def _held(path: str, item: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(item, Stateful | Variable):
        yield path, item
    elif depth and isinstance(item, _PLAIN):
        for position, (key, value) in enumerate(item.items() if isinstance(item, dict) else enumerate(item)):
            if isinstance(value, (*_PLAIN, Stateful, Variable)):
                # Another kind of key may print differently in the process that loads.
                yield from _held(f"{path}.{key if isinstance(key, str | int) else position}", value, depth - 1)
