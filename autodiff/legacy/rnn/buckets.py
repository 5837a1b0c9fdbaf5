"""Sentences as batches of token ids, padded to a few lengths."""

from __future__ import annotations

import bisect
import collections
import itertools
import warnings
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from autodiff import ndarray as nd
from autodiff.core.dtypes import Data, as_dtype
from autodiff.core.errors import ArgumentError
from autodiff.gluon.data.sampler import shuffler
from autodiff.legacy.io.base import BatchSource, DataBatch, DataDesc

__all__ = ["BucketSentenceIter", "encode_sentences"]


def encode_sentences(
    sentences: Iterable[Iterable[Hashable]],
    vocab: dict[Any, int] | None = None,
    invalid_label: int = -1,
    invalid_key: Hashable = "\n",
    start_label: int = 0,
    unknown_token: Hashable | None = None,
) -> tuple[list[list[int]], dict[Any, int]]:
    """Each sentence as ids, and the vocabulary. A new one numbers words from `start_label`, skipping `invalid_label`.

    A word that a given `vocab` lacks becomes `unknown_token`, which is added to it if need be.
    """
    is_open = vocab is None
    ids = {invalid_key: invalid_label} if vocab is None else vocab
    used = {invalid_label, *ids.values()}
    unused = (label for label in itertools.count(start_label) if label not in used)

    def encoded(word: Hashable) -> int:
        if word not in ids and not is_open:
            if unknown_token is None:
                raise ArgumentError(f"encode_sentences: {word!r} is not in the vocabulary. Give an unknown_token.")
            word = unknown_token
        if word not in ids:
            ids[word] = next(unused)
        return ids[word]

    return [list(map(encoded, sentence)) for sentence in sentences], ids


class BucketSentenceIter(BatchSource):
    """Shuffled batches for a language model: the label of each token is the next one.

    A sentence is padded with `invalid_label` to the smallest of `buckets` that holds it. By default those are the
    lengths that fill a batch. Longer sentences, and a bucket's last short batch, are left out.
    """

    def __init__(
        self,
        sentences: Sequence[Sequence[int]],
        batch_size: int,
        buckets: Iterable[int] | None = None,
        invalid_label: int = -1,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        layout: str = "NT",
    ) -> None:
        if batch_size < 1 or layout not in ("NT", "TN"):
            raise ArgumentError(
                f"BucketSentenceIter: give a positive batch_size and layout 'NT' or 'TN', got {batch_size}, {layout!r}."
            )
        super().__init__(batch_size)
        self.data_name = data_name
        self.label_name = label_name
        self.dtype = as_dtype(dtype)
        self.invalid_label = invalid_label
        self.layout = layout
        self.major_axis = layout.index("N")
        counts = collections.Counter(map(len, sentences))
        lengths = sorted(buckets or [length for length, count in counts.items() if length and count >= batch_size])
        groups = _by_bucket(sentences, lengths)
        self.buckets = sorted(groups)
        self.data = [self._padded(groups[length], length) for length in self.buckets]
        self.default_bucket_key = self.buckets[-1]
        self.provide_data = self._described(data_name, self.default_bucket_key)
        self.provide_label = self._described(label_name, self.default_bucket_key)
        starts = [range(0, len(table) - batch_size + 1, batch_size) for table in self.data]
        self.idx = [(bucket, start) for bucket, own in enumerate(starts) for start in own]
        self.reset()

    def _padded(self, sentences: list[Sequence[int]], length: int) -> Data:
        table = np.full((len(sentences), length), self.invalid_label, np.int64)
        for row, sentence in zip(table, sentences, strict=True):
            row[: len(sentence)] = sentence
        stored = table.astype(self.dtype)
        if not np.array_equal(stored, table):
            raise ArgumentError(
                f"BucketSentenceIter: ids from {table.min()} to {table.max()} do not fit {self.dtype}. Use 'int64'."
            )
        return stored

    def _described(self, name: str, length: int) -> list[DataDesc]:
        shape = (length, self.batch_size) if self.major_axis else (self.batch_size, length)
        return [DataDesc(name, shape, self.dtype.type, self.layout)]

    def reset(self) -> None:
        """Start the next epoch, in a new order."""
        generator = shuffler()
        generator.shuffle(self.idx)
        for table in self.data:
            generator.shuffle(table)
        self.curr_idx = 0

    def next(self) -> DataBatch:
        """The next batch, with its `bucket_key` and its shapes."""
        if not self.iter_next():
            raise StopIteration
        return self.current_batch

    def _advance(self) -> DataBatch | None:
        if self.curr_idx == len(self.idx):
            return None
        bucket, start = self.idx[self.curr_idx]
        self.curr_idx += 1
        tokens, length = self.data[bucket][start : start + self.batch_size], self.buckets[bucket]
        following = np.full_like(tokens, self.invalid_label)
        following[:, :-1] = tokens[:, 1:]
        data, label = (nd.array(x.T if self.major_axis else x, dtype=self.dtype) for x in (tokens, following))
        described = [self._described(name, length) for name in (self.data_name, self.label_name)]
        return DataBatch([data], [label], 0, None, length, *described)


def _by_bucket(sentences: Sequence[Sequence[int]], lengths: list[int]) -> dict[int, list[Sequence[int]]]:
    groups = collections.defaultdict(list)
    for sentence in sentences:
        position = bisect.bisect_left(lengths, len(sentence))
        if position < len(lengths):
            groups[lengths[position]].append(sentence)
    if not groups:
        raise ArgumentError(
            f"BucketSentenceIter: none of {len(sentences)} sentences fits the buckets {lengths}. Give longer buckets."
        )
    if dropped := len(sentences) - sum(map(len, groups.values())):
        warnings.warn(
            f"BucketSentenceIter: {dropped} sentences are longer than {lengths[-1]}, and are left out.", stacklevel=3
        )
    return groups
