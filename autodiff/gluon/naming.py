"""Gluon 1.x's prefixes: how `name_scope` names the blocks and parameters that are made inside it."""

from __future__ import annotations

import threading
from collections.abc import Mapping

from autodiff.core import names
from autodiff.gluon.parameter import Parameter
from autodiff.gluon.parameter_dict import ParameterDict


class NameScope:
    """The scope of one block. It does not hold the block, so a block is freed without the cycle collector."""

    def __init__(self, prefix: str, params: ParameterDict, transparent: bool) -> None:
        self.prefix, self.params = prefix, params
        self._transparent = transparent  # a block with an empty prefix lets its parent's scope through
        self.children = names.NameManager()

    def __enter__(self) -> NameScope:
        if not self._transparent:
            _open.scopes.append((self, names.Prefix(self.prefix).__enter__()))
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._transparent:
            _open.scopes.pop()[1].__exit__()


class _Open(threading.local):
    def __init__(self) -> None:
        self.scopes: list[tuple[NameScope, names.NameManager]] = []


_open = _Open()


def new_scope(prefix: str | None, shared: Mapping[str, Parameter] | None, hint: str) -> NameScope:
    """The scope, with its prefix and parameter dictionary, of a block that is being made."""
    parent = _open.scopes[-1][0] if _open.scopes else None
    own = (parent.children if parent else names.current()).get(None, hint) + "_" if prefix is None else prefix
    if shared is not None:
        params = ParameterDict(getattr(shared, "prefix", ""), shared)
    elif parent:
        params = ParameterDict(parent.params.prefix + own, parent.params._shared)
    else:
        params = ParameterDict(own)
    return NameScope((parent.prefix if parent else "") + own, params, transparent=prefix == "")
