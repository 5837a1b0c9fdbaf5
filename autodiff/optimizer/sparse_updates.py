"""An optimizer's step with sparse arrays, as its usual compiled update of dense stand-ins.

A lazy step copies the gradient's rows of the weight and its states into small arrays, updates those, and copies them
back. Their length is a power of two, so batches with different numbers of rows share one Plan.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff.core.device_arrays import HOST, window
from autodiff.core.devices import require_same_memory
from autodiff.core.dtypes import Data
from autodiff.core.errors import ShapeError, UnsupportedError
from autodiff.core.sparse_data import CSR, DENSE, RowSparse
from autodiff.core.storage import overwrite
from autodiff.engine.array import Array
from autodiff.operators.row_access import copy_rows, read_rows, write_rows
from autodiff.optimizer.base import Index, Optimizer

_FEWEST_ROWS = 16
_MOST_WASTE = 4  # times as many rows as are needed


def has_sparse(*arrays: Array) -> bool:
    """Whether an update of these arrays needs a `SparseUpdate`."""
    return any(array.stype != DENSE for array in arrays)


class SparseUpdate:
    """The update of `own`, a weight and its states. `bind` makes the dense update, as `BoundUpdate` does."""

    def __init__(
        self, optimizer: Optimizer, index: Index, own: Sequence[Array], grad: Array, bind: Callable[..., Any]
    ) -> None:
        name, weight = type(optimizer).__name__, own[0]
        for array in (grad, *own):
            require_same_memory(weight._device, array._device)
            array._buffer("updates a weight")
        if grad.shape != weight.shape or any(array.shape[:1] != weight.shape[:1] for array in own):
            raise ShapeError(
                f"{name}: weight {index!r} has shape {weight.shape}, its gradient {grad.shape} and its states "
                f"{[array.shape for array in own[1:]]}. Give them the weight's, and make states with create_state."
            )
        if any(array.stype == CSR.stype for array in own):
            raise UnsupportedError(f"{name}: weight {index!r} or its state is csr. Use dense or row_sparse storage.")
        self._optimizer = optimizer
        self._index = index
        self._own = own
        self._grad = grad
        self._bind = bind
        self._stand_ins: list[Array] = []  # for the gradient, then for `own`
        self._is_compact = False  # whether they hold only the gradient's rows
        self._update: Any = None
        self._writes: list[tuple[Array, Data, Any]] = []  # what follows the dense update: rows of an array, and values

    def _prepare(self) -> None:
        """All of a step that may fail or take long. It moves no weight, and counts nothing."""
        gradient: Any = self._grad._data
        is_lazy = isinstance(gradient, RowSparse) and self._optimizer._is_lazy(self._index, self._own[0])
        for array in self._own:
            if isinstance(array._data, RowSparse):
                array._data.store_every_row()
        if is_lazy and self._optimizer._goes_row_by_row:
            self._prepare_rows(gradient)
        else:
            self._prepare_whole(gradient, is_lazy)
        self._update._prepare()

    def _step(self) -> None:
        self._update._step()
        for array, rows, values in self._writes:
            write_rows(array, rows, values)

    def _use(self, stand_ins: list[Array]) -> None:
        grad, weight, *states = stand_ins
        self._update = self._bind(self._optimizer, [self._index], [weight], [grad], [states])
        self._stand_ins = stand_ins

    def _zeros_like(self, array: Array, length: int) -> Array:
        weight = self._own[0]
        data = weight._device._full((length, *array.shape[1:]), array._data.dtype, 0)
        return weight.dialect.array_type(data, weight._device)

    def _prepare_rows(self, gradient: RowSparse) -> None:
        rows = gradient.indices
        needed = max(len(rows), _FEWEST_ROWS)
        if not (self._is_compact and needed <= len(self._stand_ins[0]) <= needed * _MOST_WASTE):
            length = 1 << (needed - 1).bit_length()
            self._use([self._zeros_like(array, length) for array in (self._grad, *self._own)])
            self._is_compact = True
        used = [_first_rows(array._data, len(rows)) for array in self._stand_ins]
        overwrite(used[0], gradient.values)
        for array, target in zip(self._own, used[1:], strict=True):
            copy_rows(array, rows, target)
        for array in self._stand_ins:  # or what earlier steps left there would decay to slow, denormal numbers
            overwrite(_last_rows(array._data, len(rows)), 0)
        self._writes = [(array, rows, values) for array, values in zip(self._own, used[1:], strict=True)]

    def _prepare_whole(self, gradient: Any, is_lazy: bool) -> None:
        """A rule that reads whole arrays. If it is lazy all the same, the other rows get their values back."""
        weight = self._own[0]
        wholes = [_dense_view(array) for array in self._own]
        is_bound = bool(self._stand_ins) and not self._is_compact
        if not (is_bound and all(map(operator.is_, _buffers(wholes), _buffers(self._stand_ins[1:])))):
            self._use([self._zeros_like(self._grad, len(weight)), *wholes])
            self._is_compact = False
        overwrite(self._stand_ins[0]._data, gradient)
        self._writes = []
        if is_lazy:
            others = np.setdiff1d(np.arange(len(weight)), gradient.indices, assume_unique=True)
            self._writes = [(array, others, read_rows(array, others)._data) for array in self._own]


def _buffers(arrays: Sequence[Array]) -> list[Data]:
    return [array._data for array in arrays]


def _dense_view(array: Array) -> Array:
    """A dense array over the same memory as one that stores every row."""
    if not isinstance(array._data, RowSparse):
        return array
    if array._device._backend is not HOST:
        raise UnsupportedError(
            f"a row_sparse weight on {array._device} can only be updated lazily. Make it dense, or keep it on the CPU."
        )
    return array.dialect.array_type(array._data.values, array._device)


def _first_rows(data: Data, count: int) -> Any:
    return window(data, 0, (count, *data.shape[1:]), data.dtype)


def _last_rows(data: Data, start: int) -> Any:
    return window(data, start * (data.nbytes // data.shape[0]), (data.shape[0] - start, *data.shape[1:]), data.dtype)
