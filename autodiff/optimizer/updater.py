"""`Updater`, which keeps an optimizer's states and applies it to weights."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

from autodiff.core.devices import Device
from autodiff.core.errors import ShapeError
from autodiff.core.interrupts import interrupted_if_urged, uninterrupted
from autodiff.core.modes import switched
from autodiff.engine.array import Array, data_of
from autodiff.optimizer import checkpoint
from autodiff.optimizer.base import Index, Optimizer, as_lists
from autodiff.optimizer.fused import BoundUpdate, InlinedUpdate, RuleOptimizer, arrays_in, bind_updates, run_updates

__all__ = ["Updater", "get_updater"]

_LIST_METHODS = ("step", "fused_step")
_HOOKS = (*_LIST_METHODS, "update", "update_multi_precision", "_get_lr", "_get_wd")


def _overrides(optimizer: Optimizer, names: Sequence[str]) -> bool:
    return any(getattr(type(optimizer), name) not in _own_versions(name) for name in names)


def _own_versions(name: str) -> tuple[Any, Any]:
    return getattr(Optimizer, name), getattr(RuleOptimizer, name)


def _moved(state: Any, origin: Device | None, device: Device) -> Any:
    """`state`, with those of its arrays on `device` that lay on `origin`, or with all of them for None."""
    if isinstance(state, Array):
        return state._beside(device) if origin is None or state._device._backend is origin._backend else state
    if isinstance(state, list | dict):
        for key in list(state) if isinstance(state, dict) else range(len(state)):
            state[key] = _moved(state[key], origin, device)
    elif isinstance(state, tuple):
        parts = [_moved(part, origin, device) for part in state]
        if not all(map(operator.is_, parts, state)):
            return getattr(state, "_make", type(state))(parts)
    return state


class Updater:
    """Calls `optimizer` on weights, making each one's entry in `states` when it is first seen."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[Index, Any] = {}
        self._placed: dict[Index, tuple[Any, Device]] = {}  # each state, and where its weight lay at its last update
        self._bound: list[BoundUpdate] | None = None
        self._bound_to: tuple[list[Index], list[Any]] = ([], [])  # the latest update's indexes and arrays
        self._bound_settings: tuple[Any, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_bound": None, "_bound_to": ([], []), "_bound_settings": ()}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, _placed={})

    def __call__(self, index: Any, grad: Any, weight: Any) -> None:
        """Update a weight in place. Each argument may instead be a list, for several weights."""
        self.update_all(*as_lists(index, grad, weight))

    def update_all(
        self,
        indexes: Sequence[Index],
        grads: Sequence[Array],
        weights: Sequence[Array],
        finish: Callable[[], None] | None = None,
    ) -> None:
        """Update several weights in place, then call `finish`.

        Ctrl-C waits for all that. A second one stops a user's own optimizer at once.
        """
        arrays = data_of((*grads, *weights))
        is_repeat = self._bound_to[0] == list(indexes) and all(map(operator.is_, arrays, self._bound_to[1]))
        if is_repeat and self.repeat(finish):
            return
        self._bound, self._bound_to = None, (list(indexes), arrays)
        if indexes:
            with switched(recording=False):
                self._update_afresh(list(indexes), list(grads), list(weights), finish)

    def repeat(self, finish: Callable[[], None] | None = None) -> bool:
        """Make the latest update again on the same arrays; False if the optimizer or a state has changed since."""
        if self._bound is None or self._settings() != self._bound_settings:
            return False
        run_updates(cast(RuleOptimizer, self.optimizer), self._bound, finish)
        return True

    def inlined(self, indexes: list[Index], weights: list[Array]) -> InlinedUpdate | None:
        """The update of these variables for a trace, if it is a rule and nothing more. Their states are made now."""
        optimizer = self.optimizer
        if not isinstance(optimizer, RuleOptimizer) or _overrides(optimizer, _HOOKS) or optimizer._draws:
            return None
        if any(map(optimizer._has_master, weights)) or len({x._device._backend for x in weights}) > 1:
            return None
        self._place_states(indexes, weights)
        states = [self._fitted(optimizer, *pair) for pair in zip(indexes, weights, strict=True)]
        return InlinedUpdate(optimizer, indexes, weights, states)

    def _place_states(self, indexes: list[Index], weights: list[Array]) -> None:
        for index, weight in zip(indexes, weights, strict=True):
            self.states[index] = self._state_beside(index, weight)
            self._placed[index] = (self.states[index], weight._device)

    def _settings(self) -> tuple[Any, ...]:
        optimizer: Any = self.optimizer
        states = map(id, map(self.states.get, self._bound_to[0]))  # the bound update keeps those states alive
        return (optimizer, getattr(optimizer, "state_count", int)(), optimizer.multi_precision, *states)

    def _update_afresh(
        self, indexes: list[Index], grads: list[Array], weights: list[Array], finish: Callable[[], None] | None
    ) -> None:
        optimizer = self.optimizer
        self._place_states(indexes, weights)
        if isinstance(optimizer, RuleOptimizer) and not _overrides(optimizer, _HOOKS):
            states = [self._fitted(optimizer, *pair) for pair in zip(indexes, weights, strict=True)]
            self._bound = bind_updates(optimizer, indexes, weights, grads, states)
            self._bound_settings = self._settings()
            self.repeat(finish)
            return
        with interrupted_if_urged():
            self._call_optimizer(indexes, weights, grads, [self.states[index] for index in indexes])
            if finish is not None:
                with uninterrupted():
                    finish()

    def _call_optimizer(self, *columns: list[Any]) -> None:
        """Run the user's methods on the indexes, weights, gradients and states."""
        optimizer, count = self.optimizer, len(columns[0])
        if _overrides(optimizer, _LIST_METHODS):
            size = int(min(optimizer.aggregate_num, count))
            for start in range(0, count, size):
                optimizer.update_multi_precision(*[column[start : start + size] for column in columns])
        else:
            for row in zip(*columns, strict=True):
                optimizer.update_multi_precision(*row)

    def _state_beside(self, index: Index, weight: Array) -> Any:
        """A weight's state. One that was loaded goes where the weight is, and one that was in use follows it."""
        if index not in self.states:
            return self.optimizer.create_state_multi_precision(index, weight)
        state = self.states[index]
        placed, origin = self._placed.get(index, (None, None))
        if placed is not state:
            origin = None
        return state if origin is weight._device else _moved(state, origin, weight._device)

    def _fitted(self, optimizer: RuleOptimizer, index: Index, weight: Array) -> Any:
        """A weight's state, remade with what can be kept if the weight was cast or momentum was switched on."""
        old = arrays_in(self.states[index])
        if [(array.shape, array._data.dtype) for array in old] != optimizer.state_specs(weight._buffer()):
            state = optimizer.create_state_multi_precision(index, weight)
            for new, kept in zip(
                reversed(arrays_in(state)[optimizer._has_master(weight) :]), reversed(old), strict=False
            ):
                if new.shape != kept.shape:
                    raise ShapeError(
                        f"{type(optimizer).__name__}: weight {index!r} has shape {weight.shape}, but its state has "
                        f"{kept.shape}. Load only states that were saved for the same model."
                    )
                new._data[...] = kept._read()
            self.states[index] = state
        return self.states[index]

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """The states and update counts as bytes; with `dump_optimizer`, the optimizer's settings too."""
        return checkpoint.dump(self.optimizer, self.states, dump_optimizer)

    def set_states(self, states: bytes) -> None:
        """Resume from what `get_states` gave."""
        with uninterrupted():
            self.states = checkpoint.restore(self.optimizer, states)


def get_updater(optimizer: Optimizer) -> Updater:
    """A function `updater(index, grad, weight)` that applies `optimizer` and keeps its states."""
    return Updater(optimizer)
