"""Optimizers whose update is a rule of primitives, applied to all weights at once as one Plan that works in place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from autodiff import primitives as P
from autodiff.compiler.plan import Plan
from autodiff.core import dtypes, settings
from autodiff.core.caches import remember
from autodiff.core.device_arrays import moved_to
from autodiff.core.devices import require_same_memory
from autodiff.core.dtypes import FLOAT32, FLOAT64, UINT64, Data, Shape, is_float
from autodiff.core.errors import ArgumentError, ArgumentTypeError, ShapeError
from autodiff.core.interrupts import uninterrupted
from autodiff.core.lazy import cached_property
from autodiff.core.modes import observation
from autodiff.core.pytorch_names import optimizer_advice
from autodiff.core.random_keys import keys
from autodiff.core.storage import storage_of, write_all
from autodiff.engine.array import Array, Dialect
from autodiff.ir.program import Program
from autodiff.ir.value import Spec
from autodiff.operators.update_rules import Rule, Scalars
from autodiff.optimizer.base import Index, Optimizer
from autodiff.optimizer.master_weights import follow_weight
from autodiff.optimizer.sparse_updates import SparseUpdate, has_sparse
from autodiff.primitives import Value

Numbers: TypeAlias = dict[str, float]

INFINITY = float("inf")
_MOST_PLANS = 128
# A Plan for many weights pays only if it is used again, which it seldom is when a model skips layers at random.
_EAGER_PLANS = 3  # those that are compiled at first sight
_STEPS_BEFORE_COMPILING = 32  # for any other; until then, each weight has a Plan of its own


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
            remedy = optimizer_advice(kwargs) or "Remove it, or check its spelling."
            raise ArgumentTypeError(f"{type(self).__name__}: {error}. {remedy}") from None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_plans": {}, "_waiting_plans": {}}

    @cached_property
    def _waiting_plans(self) -> dict[Any, int]:
        """How many steps have wanted each Plan that is not compiled yet."""
        return {}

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

    def _rule_for(self, dialect: Dialect) -> Rule:
        """The rule for a weight that is this kind of array."""
        return self.rule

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
        run_updates(self, bind_updates(self, indices, weights, grads, states))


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
    sparse: list[Any] = []
    for index, weight, grad, state in zip(indexes, weights, grads, states, strict=True):
        if has_sparse(weight, grad, *arrays_in(state)):
            sparse.append(SparseUpdate(optimizer, index, [weight, *arrays_in(state)], grad, BoundUpdate))
        else:
            groups.setdefault(weight._device._backend, []).append((index, weight, grad, state))
    return [BoundUpdate(optimizer, *zip(*rows, strict=True)) for rows in groups.values()] + sparse


def run_updates(
    optimizer: RuleOptimizer, updates: Sequence[BoundUpdate], finish: Callable[[], None] | None = None
) -> None:
    """Make one step, and then call `finish`. Ctrl-C leaves either all of that done and counted, or none of it."""
    if observation.observer is None:
        return _run_updates(optimizer, updates, finish)
    with observation.observer.update(type(optimizer).__name__):
        return _run_updates(optimizer, updates, finish)


def _run_updates(optimizer: RuleOptimizer, updates: Sequence[BoundUpdate], finish: Callable[[], None] | None) -> None:
    for update in updates:
        update._prepare()
    with uninterrupted():
        for update in updates:
            update._step()
        if finish is not None:
            finish()


class _Part(NamedTuple):
    """A Plan, and what it takes of an update's arrays, of its rows of scalars and of its random keys."""

    plan: Plan
    arrays: list[Data]
    rows: slice
    weights: slice


class BoundUpdate:
    """An optimizer's update of arrays in one memory, which are checked once."""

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
        self._written: list[list[Data]] = []  # each weight with its states
        self._grads: list[Data] = []
        self._layout: list[Any] = []
        self._masters: list[tuple[Array, Array]] = []
        for index, weight, grad, state in zip(indexes, weights, grads, states, strict=True):
            for array in (grad, *arrays_in(state)):
                require_same_memory(weight._device, array._device)
            own = [array._buffer("updates a weight") for array in (weight, *arrays_in(state))]
            shapes = [spec.shape for spec in optimizer.state_specs(own[0])]
            has_master = optimizer._has_master(weight)
            if has_master and len(own) == len(shapes):  # a state from `create_state`, which makes no float32 copy
                has_master, shapes = False, shapes[1:]
            if not is_float(own[0].dtype):
                raise ArgumentTypeError(f"{name}: weight {index!r} holds {own[0].dtype}. Cast it to float32 first.")
            if grad.shape != weight.shape or [data.shape for data in own[1:]] != shapes:
                raise ShapeError(
                    f"{name}: weight {index!r} of shape {weight.shape} needs a gradient of that shape and states of "
                    f"{shapes}, got {grad.shape} and {[data.shape for data in own[1:]]}. Make them with create_state."
                )
            if has_master:
                self._masters.append((arrays_in(state)[0], weight))
            self._written.append(own)
            self._grads.append(grad._buffer())
            specs = tuple(Spec(data.shape, data.dtype) for data in (self._grads[-1], *own))
            self._layout.append((weight.dialect, specs))
        self._storages = [storage_of(data) for own in self._written for data in own]
        self._expected: Any = None  # the multipliers and counts for which the rows still hold
        self._parts: list[_Part] = []
        self._table: list[Numbers] = []  # the scalars of the latest step

    def _prepare(self) -> None:
        """All of a step that may fail or take long. It moves no weight, and counts nothing."""
        optimizer, indexes = self._optimizer, self._indexes
        multipliers = optimizer._all_multipliers(indexes)
        before = [*map(optimizer._index_update_count.get, indexes, repeat(optimizer.begin_num_update))]
        after = self._counts = [*map((1).__add__, before)]
        if (multipliers, before) != self._expected:
            self._expected = None
            self._regroup(list(zip(multipliers, after, strict=True)))
        self._expected = (multipliers, after)
        latest = optimizer.num_update
        self._latest = max(latest, *after)
        try:
            optimizer.num_update = self._latest  # which the schedule reads
            table = [optimizer.scalars(indexes[at], after[at]) for at in self._leaders]
        finally:
            optimizer.num_update = latest
        if len(self._parts) != 1 or table != self._table:
            self._load_scalars(table)
        for master, weight in self._masters:
            follow_weight(master, weight)

    def _load_scalars(self, table: list[Numbers]) -> None:
        """Give each Plan its arguments, which serve for as long as the numbers stay the same."""
        parts = self._parts if len(self._parts) == 1 else self._find_parts(list(table[0]))
        scalars = np.array([[*numbers.values()] for numbers in table], FLOAT64)
        calls = [(plan, [*own, moved_to(self._backend, scalars[rows])], weights) for plan, own, rows, weights in parts]
        self._parts, self._table, self._calls = parts, table, calls

    def _step(self) -> None:
        draws = keys.draw(len(self._indexes)) if self._optimizer._draws else None
        write_all(self._storages, self._run_plans, draws)
        self.count()

    def count(self) -> None:
        """Count the step that was prepared."""
        optimizer, indexes = self._optimizer, self._indexes
        optimizer._index_update_count.update(zip(indexes, self._counts, strict=False))
        if self._latest > optimizer.num_update:
            optimizer.num_update = self._latest

    def _run_plans(self, draws: Data | None) -> None:
        for plan, arrays, weights in self._calls:
            plan.run(arrays if draws is None else [*arrays, moved_to(self._backend, draws[weights])])

    def _regroup(self, kinds: list[Any]) -> None:
        """Weights with equal multipliers and counts share one row of run-time scalars."""
        groups: dict[Any, int] = {}
        self._rows = [groups.setdefault(kind, len(groups)) for kind in kinds]
        self._leaders, self._parts = list(map(kinds.index, groups)), []

    def _find_parts(self, names: list[str]) -> list[_Part]:
        """One Plan for all the weights, or one for each while that is not worth compiling."""
        everything = slice(None)
        if len(self._rows) == 1 or self._is_worth_compiling(self._key(everything, self._rows)):
            return [self._part(everything, everything, self._rows, names)]
        return [self._part(slice(at, at + 1), slice(row, row + 1), [0], names) for at, row in enumerate(self._rows)]

    def _key(self, weights: slice, rows: list[int]) -> tuple[Any, ...]:
        return self._backend, self._optimizer.state_count(), *self._layout[weights], *rows

    def _is_worth_compiling(self, key: tuple[Any, ...]) -> bool:
        plans, waiting = self._optimizer._plans, self._optimizer._waiting_plans
        if key in plans or len(plans) < _EAGER_PLANS:
            return True
        steps = waiting.pop(key, 0) + 1
        if steps < _STEPS_BEFORE_COMPILING:
            remember(waiting, key, steps, _MOST_PLANS)
        return steps == _STEPS_BEFORE_COMPILING

    def _part(self, weights: slice, scalars: slice, rows: list[int], names: list[str]) -> _Part:
        plans, key = self._optimizer._plans, self._key(weights, rows)
        plan = plans.get(key)
        if plan is None:
            plan = self._backend.compile_update(self._program(self._layout[weights], rows, names))
            remember(plans, key, plan, _MOST_PLANS)
        written = [data for own in self._written[weights] for data in own]
        return _Part(plan, written + self._grads[weights], scalars, weights)

    def _program(self, layout: list[Any], rows: list[int], names: list[str]) -> Program:
        optimizer = self._optimizer
        table, draws = P.placeholder((max(rows) + 1, len(names)), FLOAT64), P.placeholder((len(rows),), UINT64)
        written, grads, results = [], [], []
        for position, ((dialect, specs), row) in enumerate(zip(layout, rows, strict=True)):
            grad, *own = (P.placeholder(*spec) for spec in specs)
            has_master = len(own) > 1 + optimizer.state_count()
            weight, *states = map(P.widened, own[has_master:])
            cells = P.split(P.slice_axis(P.cast(table, weight.dtype), 0, row, row + 1), len(names), 1)
            s = {name: P.reshape(cell, ()) for name, cell in zip(names, cells, strict=True)}
            s["key"] = P.reshape(P.slice_axis(draws, 0, position, position + 1), ())
            new = optimizer._rule_for(dialect)(weight, P.cast(grad, weight.dtype) * s["rescale"], states, s)
            results += [P.cast(value, old.dtype) for value, old in zip(new[:has_master] + new, own, strict=True)]
            written += own
            grads.append(grad)
        return Program([*written, *grads, table, *[draws] * optimizer._draws], results)


class InlinedUpdate(BoundUpdate):
    """An update whose `program` is a part of another Plan. That finds each weight's numbers in a row of `scalars`."""

    def __init__(
        self, optimizer: RuleOptimizer, indexes: Sequence[Index], weights: Sequence[Any], states: Sequence[Any]
    ):
        super().__init__(optimizer, indexes, weights, [weight._leaf.grad for weight in weights], states)
        self.indexes = indexes
        self.states = states
        unscheduled = object.__new__(type(optimizer))  # since a user's schedule may count its calls
        vars(unscheduled).update(vars(optimizer), lr_scheduler=None)
        self._names = list(unscheduled.scalars(indexes[0], 1))
        self.scalars = moved_to(self._backend, np.zeros((len(indexes), len(self._names))))

    def prepare(self) -> None:
        """Work out the next step's numbers."""
        self._prepare()

    def program(self) -> Program:
        """From the weights with their states, the gradients and `scalars`, to the new weights with their states."""
        return self._program(self._layout, list(range(len(self.indexes))), self._names)

    def _load_scalars(self, table: list[Numbers]) -> None:
        rows = [[*numbers.values()] for numbers in table]
        self.scalars[...] = rows[0] if len(rows) == 1 else np.array(rows)[self._rows]
        self._parts, self._table = [None], table  # type: ignore[list-item]
