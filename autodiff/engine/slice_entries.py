"""The tape entries of slices and rows. Their cotangents are added in place, so loops over them are linear."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.core.dtypes import Data, DType, Shape
from autodiff.core.storage import tick
from autodiff.engine.tape import Entry, Label, Link, Saved


class SliceEntry(Entry):
    """Its result is `source[key]` in some shape, for a source of floats on the host. It needs no values."""

    __slots__ = ("dtype", "key", "shape")

    def __init__(self, operator: Label, sources: Sequence[Link | None], shape: Shape, dtype: DType, key: Any) -> None:
        self.operator = operator
        self.sources = sources
        self.shape = shape
        self.dtype = dtype
        self.key = key
        self.saved: Saved = ()
        self.lease = self.group = self.reader = self.retained = None
        self.time = tick()
        self.released_at = 0

    def write(self, total: Data, cotangent: Data) -> None:
        """Put the cotangent of the result in its place in `total`, the source's."""
        piece = total[self.key]
        piece[...] = cotangent if cotangent.shape == piece.shape else cotangent.reshape(piece.shape)

    def add(self, total: Data, cotangent: Data) -> None:
        """Add it there."""
        piece = total[self.key]
        piece += cotangent if cotangent.shape == piece.shape else cotangent.reshape(piece.shape)


class RowsEntry(SliceEntry):
    """Its result is the rows `key` of a source of float32 or float64. That array of indexes is its own."""

    __slots__ = ()

    def write(self, total: Data, cotangent: Data) -> None:
        """Put the cotangents of the rows in their places in `total`, which holds zeros."""
        np.add.at(total, self.key, cotangent)

    def add(self, total: Data, cotangent: Data) -> None:
        """Add them there. Those of a repeated row are summed first, as in a gradient of the whole source."""
        rows, count = self.key, len(total)
        places: dict[int, int] = {}
        positions = [places.setdefault(row % count, len(places)) for row in rows.ravel().tolist()]
        if len(places) < rows.size:
            sums = np.zeros((len(places), *total.shape[1:]), total.dtype)
            np.add.at(sums, np.array(positions).reshape(rows.shape), cotangent)
            rows, cotangent = np.array([*places]), sums
        total[rows] = total.take(rows, 0) + cotangent
