"""Samplers, which say in what order a dataset is read."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np

from autodiff.core.errors import ArgumentError
from autodiff.core.random_keys import keys
from autodiff.distributed.job import world

__all__ = [
    "BatchSampler",
    "FilterSampler",
    "IntervalSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "ShardSampler",
]

LastBatch = Literal["keep", "discard", "rollover"]


class Sampler:
    """The base class. A subclass defines `__iter__`, which gives indexes, and `__len__`."""

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__.")


class SequentialSampler(Sampler):
    """`length` indexes in order, from `start`."""

    def __init__(self, length: int, start: int = 0) -> None:
        self._length, self._start = length, start

    def __iter__(self) -> Iterator[int]:
        return iter(range(self._start, self._start + self._length))

    def __len__(self) -> int:
        return self._length


def shuffler() -> Any:
    """NumPy's global generator once it has been seeded, and until then one that follows `random.seed`."""
    overall: Any = np.random
    is_seeded = overall.get_bit_generator().seed_seq is None  # seeding drops the entropy that it began with
    return overall if is_seeded else np.random.default_rng(keys.draw(1))


class RandomSampler(Sampler):
    """The indexes below `length`, in a new order each time.

    Once `numpy.random.seed` has been called the order follows it, and is MXNet's; until then it follows `random.seed`.
    """

    def __init__(self, length: int) -> None:
        self._length = length

    def __iter__(self) -> Iterator[int]:
        return iter(shuffler().permutation(self._length).tolist())

    def __len__(self) -> int:
        return self._length


class ShardSampler(Sampler):
    """One rank's share of the indexes below `length`: disjoint from the other ranks' shares, and as long as they are.

    To that end up to `num_parts - 1` indexes are left out of each epoch; without `even` none is, as evaluation needs.
    The order depends only on `seed` and the epoch, which each pass advances. `num_parts` and `part_index` default to
    the MPI job's number of ranks and to this rank.
    """

    def __init__(
        self,
        length: int,
        num_parts: int | None = None,
        part_index: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        even: bool = True,
    ) -> None:
        if (num_parts is None) != (part_index is None):
            raise ArgumentError("ShardSampler: give both num_parts and part_index, or neither.")
        if num_parts is None or part_index is None:
            num_parts, part_index = world().size, world().rank
        _require_counts(length=length, num_parts=num_parts, part_index=part_index, seed=seed)
        if part_index >= num_parts:
            raise ArgumentError(f"ShardSampler: part_index must be below num_parts, {num_parts}, got {part_index}.")
        if even and 0 < length < num_parts:
            raise ArgumentError(f"ShardSampler: {length} samples are too few for {num_parts} parts. Use fewer ranks.")
        self._length, self._shuffle, self._seed = length, shuffle, seed
        self._places = range(part_index, length - length % num_parts * even, num_parts)
        self.set_epoch(0)

    def set_epoch(self, epoch: int, skip: int = 0) -> None:
        """Make the next pass that of `epoch`, less the first `skip` indexes of this share, to resume within it."""
        _require_counts(epoch=epoch, skip=skip)
        self._epoch, self._skip = epoch, skip

    def __iter__(self) -> Iterator[int]:
        places, epoch = self._places[self._skip :], self._epoch
        self.set_epoch(epoch + 1)
        if not self._shuffle:
            return iter(places)
        # `RandomState` gives the same order in every version of NumPy, so on every host.
        order = np.random.RandomState(np.random.MT19937([self._seed, epoch])).permutation(self._length)
        return iter(order[places.start : places.stop : places.step].tolist())

    def __len__(self) -> int:
        return len(self._places[self._skip :])


def _require_counts(**counts: Any) -> None:
    for name, count in counts.items():
        if not isinstance(count, int | np.integer) or count < 0:
            raise ArgumentError(f"ShardSampler: {name} must be an integer, 0 or more, got {count!r}.")


class _Listed(Sampler):
    _indices: list[int]

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices)

    def __len__(self) -> int:
        return len(self._indices)


class FilterSampler(_Listed):
    """The indexes of the samples for which `fn` is true."""

    def __init__(self, fn: Callable[[Any], Any], dataset: Any) -> None:
        self._indices = [index for index in range(len(dataset)) if fn(dataset[index])]


class IntervalSampler(_Listed):
    """Every `interval`-th index from 0, and with `rollover` then from 1, from 2 and so on."""

    def __init__(self, length: int, interval: int, rollover: bool = True) -> None:
        if not 1 <= interval <= length:
            raise ArgumentError(f"IntervalSampler: interval must be from 1 to the length, {length}, got {interval}.")
        starts = range(interval if rollover else 1)
        self._indices = [index for start in starts for index in range(start, length, interval)]


class BatchSampler(Sampler):
    """Lists of `batch_size` indexes. A short last one is kept, discarded, or rolled over into the next epoch."""

    def __init__(self, sampler: Any, batch_size: int, last_batch: LastBatch = "keep") -> None:
        if not isinstance(batch_size, int | np.integer) or batch_size < 1:
            raise ArgumentError(f"BatchSampler: batch_size must be a positive integer, got {batch_size!r}.")
        if last_batch not in ("keep", "discard", "rollover"):
            raise ArgumentError(
                f"BatchSampler: last_batch must be 'keep', 'discard' or 'rollover', not {last_batch!r}."
            )
        self._sampler, self._batch_size, self._last_batch = sampler, batch_size, last_batch
        self._prev: list[Any] = []

    def __iter__(self) -> Iterator[list[Any]]:
        indexes, self._prev = itertools.chain(self._prev, self._sampler), []
        while batch := list(itertools.islice(indexes, self._batch_size)):
            if len(batch) == self._batch_size or self._last_batch == "keep":
                yield batch
            elif self._last_batch == "rollover":
                self._prev = batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self._prev) + len(self._sampler), self._batch_size)
        return whole + (rest > 0 and self._last_batch == "keep")
