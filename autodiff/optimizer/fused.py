"""An optimizer's rule for all parameters at once, as one Plan that works in place."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff import compiler
from autodiff import primitives as P
from autodiff.core import dtypes
from autodiff.core.dtypes import FLOAT32, FLOAT64, Data
from autodiff.optimizer.base import Optimizer
from autodiff.primitives.program import Program

_MOST_PLANS = 16


class FusedUpdate:
    """Keeps an optimizer's states, and applies its rule."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[int, list[Data]] = {}
        self._plans: dict[Any, compiler.Plan] = {}

    def __call__(self, indexes: tuple[int, ...], weights: list[Data], grads: list[Data]) -> None:
        """Update `weights`, which the optimizer knows by `indexes`."""
        if not indexes:
            return
        optimizer, counts, begin = self.optimizer, self.optimizer._index_update_count, self.optimizer.begin_num_update
        # Parameters with equal multipliers and counts share one row of run-time scalars.
        groups: dict[tuple[float, float, int], int] = {}
        rows = []
        for index in indexes:
            parameter, counts[index] = optimizer.param_dict[index], counts.get(index, begin) + 1
            rows.append(groups.setdefault((parameter.lr_mult, parameter.wd_mult, counts[index]), len(groups)))
        optimizer.num_update = max(optimizer.num_update, *[count for _, _, count in groups])
        rate = optimizer.learning_rate
        table = [optimizer.scalars(rate * lr_mult, optimizer.wd * wd_mult, count) for lr_mult, wd_mult, count in groups]

        count = optimizer.state_count()
        key = (indexes, count, *rows, *[(weight.shape, weight.dtype) for weight in weights])
        plan = self._plans.get(key)
        if plan is None:
            self._fit_states(indexes, weights, count)
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            plan = self._plans[key] = self._compile(weights, count, rows, list(table[0]))
        written = weights + [state for index in indexes for state in self.states[index]]
        plan.update([*written, *grads, np.array([list(row.values()) for row in table], FLOAT64)])

    def _fit_states(self, indexes: tuple[int, ...], weights: list[Data], count: int) -> None:
        for index, weight in zip(indexes, weights, strict=True):
            dtype, old = dtypes.promote(weight.dtype, FLOAT32), self.states.get(index, [])
            if [(state.shape, state.dtype) for state in old] != [(weight.shape, dtype)] * count:
                kept = [state.astype(dtype) for state in old[:count] if state.shape == weight.shape]
                self.states[index] = kept + [np.zeros(weight.shape, dtype) for _ in range(count - len(kept))]
                self._plans.clear()  # they were made for the old states
            self.states.setdefault(index, [])

    def _compile(self, arrays: list[Data], count: int, rows: list[int], names: list[str]) -> compiler.Plan:
        weights, grads = ([P.placeholder(array.shape, array.dtype) for array in arrays] for _ in range(2))
        states = [[P.placeholder(*P.widened(weight).spec) for _ in range(count)] for weight in weights]
        table = P.placeholder((max(rows) + 1, len(names)), FLOAT64)
        new_weights, new_states = [], []
        for weight, grad, own, row in zip(weights, grads, states, rows, strict=True):
            wide = P.widened(weight)
            cells = P.split(P.slice_axis(P.cast(table, wide.dtype), 0, row, row + 1), len(names), 1)
            scalars = {name: P.reshape(cell, ()) for name, cell in zip(names, cells, strict=True)}
            new_weight, *rest = self.optimizer.rule(wide, P.widened(grad), own, scalars)
            new_weights.append(P.cast(new_weight, weight.dtype))
            new_states += rest
        inputs = [*weights, *[state for own in states for state in own], *grads, table]
        return compiler.compile_update(Program(inputs, new_weights + new_states))
