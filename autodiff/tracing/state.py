"""How objects above this package, such as Gluon's blocks and parameters, declare their state to a trace."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from autodiff.engine.array import Array

if TYPE_CHECKING:
    from autodiff.tracing.watchers import Watchers


class Variable:
    """Holds arrays that it may make late, or replace."""

    _watchers: Watchers  # which it tells when it does

    def _settings(self) -> Mapping[str, object]:
        """Its public attributes that can change without that."""
        raise NotImplementedError

    def _current_arrays(self) -> Sequence[Array]:
        """The arrays that it has by now."""
        raise NotImplementedError


class Stateful:
    """A callable that has attributes, variables, and others of its kind as children."""

    _watchers: Watchers  # which it tells when one is set

    @property
    def name(self) -> str:
        """What it is called in graphs, profiles and the names of its parameters."""
        raise NotImplementedError

    def _named_children(self) -> Mapping[str, Stateful]:
        """Those directly below it."""
        raise NotImplementedError

    def _named_variables(self) -> Mapping[str, Variable]:
        """Its own and those of all below it."""
        raise NotImplementedError

    def _members(self) -> Mapping[str, object]:
        """Everything that it holds, whether or not as an attribute."""
        raise NotImplementedError

    def _entry_points(self) -> Sequence[Callable[..., object]]:
        """The functions that a call of it runs."""
        raise NotImplementedError


class Traceable:
    """An object whose methods tell a trace what they do. The attributes that they use need no guards."""
