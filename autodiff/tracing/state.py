"""How objects above this package, such as Gluon's blocks and parameters, declare their state to a trace."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from autodiff.engine.array import Array


class Variable:
    """Holds arrays that it may make late, or replace."""

    def _current_arrays(self) -> Sequence[Array]:
        """The arrays that it has by now."""
        raise NotImplementedError


class Stateful:
    """A callable that has attributes, variables, and others of its kind as children."""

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
