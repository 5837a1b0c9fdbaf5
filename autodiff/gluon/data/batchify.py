"""Ways to make one batch of a list of samples."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autodiff import ndarray, numpy
from autodiff.core.dtypes import Data, DType, kind_of
from autodiff.core.errors import ArgumentError, ArgumentTypeError, ShapeError
from autodiff.core.modes import modes
from autodiff.engine.array import NUMPY, Array, default_dialect, from_data

__all__ = ["Append", "AsList", "Group", "Pad", "Stack"]


def _values(sample: Any) -> Data:
    try:
        return sample._read() if isinstance(sample, Array) else np.asarray(sample)
    except ValueError:
        raise ShapeError(
            f"a sample is a {type(sample).__name__} whose items differ in shape. Give its fields as a tuple."
        ) from None


def batch_of(values: Data, sample: Any) -> Any:
    """`values` as an array of the same kind as `sample`, or of the default kind if that is no array."""
    if kind_of(values.dtype) not in "biuf":
        raise ArgumentTypeError(
            f"samples of type {type(sample).__name__} do not make an array. Give a batchify_fn, such as AsList()."
        )
    if isinstance(sample, Array):
        return type(sample)(np.ascontiguousarray(values), sample.device)
    return from_data(values, values.dtype, default_dialect())


def _fields(samples: Sequence[Any], count: int) -> list[Any]:
    if any(len(sample) != count for sample in samples):
        raise ShapeError(f"each sample needs {count} fields, got {sorted({len(sample) for sample in samples})}.")
    return [list(field) for field in zip(*samples, strict=True)]


def _named_fields(samples: Sequence[Any]) -> dict[Any, list[Any]]:
    keys = samples[0].keys()
    for sample in samples:
        if not isinstance(sample, Mapping) or sample.keys() != keys:
            found = list(sample) if isinstance(sample, Mapping) else f"a {type(sample).__name__}"
            raise ShapeError(f"each sample needs the keys {list(keys)}, got {found}.")
    return {key: [sample[key] for sample in samples] for key in keys}


def stack(samples: Sequence[Any]) -> Any:
    """The samples along a new first axis; for tuples a list, and for dicts a dict, with that for each field."""
    if not len(samples):
        raise ArgumentError("a batch needs at least one sample.")
    first = samples[0]
    if isinstance(first, tuple):
        return [stack(field) for field in _fields(samples, len(first))]
    if isinstance(first, Mapping):
        return {key: stack(field) for key, field in _named_fields(samples).items()}
    if isinstance(first, Array) and modes.recording:
        return numpy.stack(samples) if first.dialect is NUMPY else ndarray.stack(*samples)
    arrays = list(map(_values, samples))
    if len(shapes := {array.shape for array in arrays}) > 1:
        raise ShapeError(f"samples of shapes {sorted(shapes)} cannot be stacked. Resize them, or use batchify.Pad.")
    return batch_of(np.array(arrays), first)


class Stack:
    """Stacks samples of one shape, or each field of samples that are tuples or lists.

    Batches always reach the caller by value, whatever `use_shared_mem` says.
    """

    def __init__(self, use_shared_mem: bool = False) -> None:
        self._use_shared_mem = use_shared_mem

    def __call__(self, data: Sequence[Any]) -> Any:
        """The batch."""
        if len(data) and isinstance(data[0], list | tuple):
            return [self(field) for field in _fields(data, len(data[0]))]
        return stack(data)


def _holds(dtype: DType, value: float) -> bool:
    return dtype.kind not in "iu" or (value % 1 == 0 and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max)


class Pad:
    """Stacks samples after filling each axis up with `val` to the longest, or to a multiple of `round_to`."""

    def __init__(
        self, val: float | None = None, dtype: Any = None, round_to: int | None = None, use_shared_mem: bool = False
    ) -> None:
        if round_to is not None and round_to < 1:
            raise ArgumentError(f"Pad: round_to must be at least 1, got {round_to}.")
        if val is None:
            warnings.warn("Pad: padding with 0, which may be a real token. Give val to confirm it.", stacklevel=2)
        self._val, self._dtype, self._round_to = val or 0, dtype, round_to or 1

    def __call__(self, data: Sequence[Any]) -> Any:
        """The batch."""
        arrays = list(map(_values, data))
        if len({array.ndim for array in arrays}) != 1:
            raise ShapeError(f"Pad: samples need one number of axes, got shapes {[array.shape for array in arrays]}.")
        sizes = [-(-max(axis) // self._round_to) * self._round_to for axis in zip(*map(np.shape, arrays), strict=True)]
        dtype = self._dtype or np.result_type(*{array.dtype for array in arrays if array.size} or [arrays[0].dtype])
        if not _holds(np.dtype(dtype), self._val):
            raise ArgumentError(f"Pad: val={self._val} does not fit {np.dtype(dtype)}. Give a dtype that holds it.")
        batch = np.full((len(arrays), *sizes), self._val, dtype)
        for position, array in enumerate(arrays):
            batch[position, ...][tuple(map(slice, array.shape))] = array
        return batch_of(batch, data[0])


class Append:
    """Keeps samples apart, as a list of arrays; with `expand`, each gets a batch axis of size 1."""

    def __init__(self, expand: bool = True, batch_axis: int = 0, use_shared_mem: bool = False) -> None:
        self._new_axes = (batch_axis,) if expand else ()

    def __call__(self, data: Sequence[Any]) -> list[Any]:
        """The batch."""
        return [batch_of(np.expand_dims(_values(sample), self._new_axes).copy(), sample) for sample in data]


class Group:
    """Batches each field of the samples with a function of its own."""

    def __init__(self, fn: Callable[..., Any] | Sequence[Callable[..., Any]], *args: Callable[..., Any]) -> None:
        self._fn = (*fn, *args) if isinstance(fn, Sequence) else (fn, *args)
        if not all(map(callable, self._fn)):
            raise ArgumentTypeError(f"Group: expected one function for each field, got {self._fn}.")

    def __call__(self, data: Sequence[Any]) -> tuple[Any, ...]:
        """A tuple with the batch of each field."""
        return tuple(fn(field) for fn, field in zip(self._fn, _fields(data, len(self._fn)), strict=True))


class AsList:
    """Leaves samples, such as strings, as they are."""

    def __call__(self, data: Sequence[Any]) -> list[Any]:
        """The samples in a list."""
        return list(data)
