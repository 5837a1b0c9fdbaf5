"""Optimizers whose update is a rule of primitives, applied to all weights at once as one Plan that works in place."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np

from autodiff import primitives as P
from autodiff.compiler.plan import Plan
from autodiff.core import dtypes, settings
from autodiff.core.caches import remember
from autodiff.core.device_arrays import moved_to
from autodiff.core.devices import require_same_memory
from autodiff.core.dtypes import FLOAT32, FLOAT64, UINT64, Data, Shape, is_float
from autodiff.core.errors import ArgumentError, ArgumentTypeError, ShapeError
from autodiff.core.modes import observation
from autodiff.core.random_keys import keys
from autodiff.core.storage import storage_of, write_all
from autodiff.engine.array import Array
from autodiff.ir.program import Program
from autodiff.ir.value import Spec
from autodiff.operators.update_rules import Scalars
from autodiff.optimizer.base import Index, Optimizer
from autodiff.primitives import Value

Numbers: TypeAlias = dict[str, float]

INFINITY = float("inf")
_MOST_PLANS = 128


class RuleOptimizer(Optimizer):
    """The base of the built-in optimizers, each of which gives its `state_count`, `scalars` and `rule`."""

    _draws = False  # whether `rule` finds a random key among its scalars

    lr, wd, rescale_grad, clip_gradient = settings.number(), settings.number(), settings.number(), settings.limit()
    begin_num_update: int = settings.count()

    def __init__(self, **kwargs: Any) -> None:
        self._plans: dict[Any, Plan] = {}
        try:
            super().__init__(**kwargs)
        except TypeError as error:
            raise ArgumentTypeError(f"{type(self).__name__}: {error}. Remove it, or check its spelling.") from None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_plans": {}}

    def state_count(self) -> int:
        """How many arrays the rule keeps for a weight."""
        return 0

    def state_shape(self, shape: Shape) -> Shape:
        """The shape of the states of a weight of `shape`."""
        return shape

    def scalars(self, index: Index, count: int) -> Numbers:
        """The numbers that `rule` needs for a weight's update number `count`. They may change at no cost."""
        clip = positive_or_infinite(self.clip_gradient)
        return {"lr": self._get_lr(index), "wd": self._get_wd(index), "rescale": self.rescale_grad, "clip": clip}

    def rule(self, weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
        """The new weight, then the new states. `grad` is rescaled already, and `s` holds what `scalars` gave."""
        raise NotImplementedError(f"{type(self).__name__} must define rule.")

    def state_specs(self, weight: Data) -> list[Spec]:
        """The shape and dtype of each array in a weight's state, after its float32 copy if it has one."""
        wide = dtypes.promote(weight.dtype, FLOAT32)
        own = [Spec(self.state_shape(weight.shape), wide)] * self.state_count()
        return [Spec(weight.shape, wide), *own] if self._has_master(weight) else own

    def create_state(self, index: Index, weight: Any) -> Any:
        """Zeros for each state, in at least float32: None, one array, or a tuple of several."""
        shape, dtype = self.state_shape(weight.shape), dtypes.promote(weight._data.dtype, FLOAT32)
        device = weight.device
        states = tuple(type(weight)(device._full(shape, dtype, 0), device) for _ in range(self.state_count()))
        return states[0] if len(states) == 1 else states or None

    def step(self, indices: list[Index], weights: list[Any], grads: list[Any], states: list[Any]) -> None:
        """Change several weights and their states in place, as one compiled call."""
        for update in bind_updates(self, indices, weights, grads, states):
            update()


def positive_or_infinite(limit: float | None) -> float:
    """A limit for which None, zero and negative numbers all mean that there is none."""
    return limit if limit and limit > 0 else INFINITY


def arrays_in(state: Any) -> list[Array]:
    """The arrays of a state, in order."""
    if isinstance(state, list | tuple):
        return [array for part in state for array in arrays_in(part)]
    return [] if state is None else [state]


def bind_updates(
    optimizer: RuleOptimizer,
    indexes: Sequence[Index],
    weights: Sequence[Array],
    grads: Sequence[Array],
    states: Sequence[Any],
) -> list[BoundUpdate]:
    """The update of these arrays, as one for each memory that weights lie in."""
    if not len(indexes) == len(weights) == len(grads) == len(states):
        name = type(optimizer).__name__
        raise ArgumentError(f"{name}: give one index, gradient and state for each of the {len(weights)} weights.")
    groups: dict[Any, list[Any]] = {}
    for row in zip(indexes, weights, grads, states, strict=True):
        groups.setdefault(row[1]._device._backend, []).append(row)
    return [BoundUpdate(optimizer, *zip(*rows, strict=True)) for rows in groups.values()]


class BoundUpdate:
    """An optimizer's update of arrays in one memory, which are checked once. Each call makes one step."""

    def __init__(
        self,
        optimizer: RuleOptimizer,
        indexes: Sequence[Index],
        weights: Sequence[Array],
        grads: Sequence[Array],
        states: Sequence[Any],
    ) -> None:
        self._optimizer, self._indexes, self._states = optimizer, indexes, states
        name = type(optimizer).__name__
        self._backend = weights[0]._device._backend
        written, read, self._layout = [], [], []
        for index, weight, grad, state in zip(indexes, weights, grads, states, strict=True):
            for array in (grad, *arrays_in(state)):
                require_same_memory(weight._device, array._device)
            own = [array._buffer("updates a weight") for array in (weight, *arrays_in(state))]
            shapes = [spec.shape for spec in optimizer.state_specs(own[0])]
            if not is_float(own[0].dtype):
                raise ArgumentTypeError(f"{name}: weight {index!r} holds {own[0].dtype}. Cast it to float32 first.")
            if grad.shape != weight.shape or [data.shape for data in own[1:]] != shapes:
                raise ShapeError(
                    f"{name}: weight {index!r} of shape {weight.shape} needs a gradient of that shape and states of "
                    f"{shapes}, got {grad.shape} and {[data.shape for data in own[1:]]}. Make them with create_state."
                )
            written += own
            read.append(grad._buffer())
            self._layout.append(tuple(Spec(data.shape, data.dtype) for data in (read[-1], *own)))
        self._arrays = written + read
        self._storages = list(map(storage_of, written))
        self._expected: Any = None  # the multipliers and counts for which the rows still hold
        self._plan: Plan | None = None

    def __call__(self) -> None:
        """Make one step."""
        if observation.observer is None:
            return self._step()
        with observation.observer.update(type(self._optimizer).__name__):
            return self._step()

    def _step(self) -> None:
        optimizer, indexes = self._optimizer, self._indexes
        counts, multipliers = optimizer._index_update_count, optimizer._all_multipliers(indexes)
        before = [*map(counts.get, indexes, repeat(optimizer.begin_num_update))]
        after = [*map((1).__add__, before)]
        if (multipliers, before) != self._expected:
            self._regroup(list(zip(multipliers, after, strict=True)))
        self._expected = (multipliers, after)
        counts.update(zip(indexes, after, strict=False))
        optimizer.num_update = max(optimizer.num_update, *after)
        table = [optimizer.scalars(indexes[at], after[at]) for at in self._leaders]
        plan = self._plan = self._plan or self._find_plan(self._rows, list(table[0]))
        scalars = np.array([[*numbers.values()] for numbers in table], FLOAT64)
        arrays = [*self._arrays, moved_to(self._backend, scalars)]
        if optimizer._draws:
            arrays.append(moved_to(self._backend, keys.draw(len(indexes))))
        write_all(self._storages, plan.run, arrays)

    def _regroup(self, kinds: list[Any]) -> None:
        """Weights with equal multipliers and counts share one row of run-time scalars."""
        groups: dict[Any, int] = {}
        self._rows = [groups.setdefault(kind, len(groups)) for kind in kinds]
        self._leaders, self._plan = list(map(kinds.index, groups)), None

    def _find_plan(self, rows: list[int], names: list[str]) -> Plan:
        plans, key = self._optimizer._plans, (self._backend, self._optimizer.state_count(), *self._layout, *rows)
        if key in plans:
            return plans[key]
        return remember(plans, key, self._backend.compile_update(self._program(rows, names)), _MOST_PLANS)

    def _program(self, rows: list[int], names: list[str]) -> Program:
        optimizer = self._optimizer
        table, draws = P.placeholder((max(rows) + 1, len(names)), FLOAT64), P.placeholder((len(rows),), UINT64)
        written, grads, results = [], [], []
        for position, (specs, row) in enumerate(zip(self._layout, rows, strict=True)):
            grad, *own = (P.placeholder(*spec) for spec in specs)
            has_master = len(own) > 1 + optimizer.state_count()
            weight, *states = map(P.widened, own[has_master:])
            cells = P.split(P.slice_axis(P.cast(table, weight.dtype), 0, row, row + 1), len(names), 1)
            s = {name: P.reshape(cell, ()) for name, cell in zip(names, cells, strict=True)}
            s["key"] = P.reshape(P.slice_axis(draws, 0, position, position + 1), ())
            new = optimizer.rule(weight, P.cast(grad, weight.dtype) * s["rescale"], states, s)
            results += [P.cast(value, old.dtype) for value, old in zip(new[:has_master] + new, own, strict=True)]
            written += own
            grads.append(grad)
        return Program([*written, *grads, table, *[draws] * optimizer._draws], results)
