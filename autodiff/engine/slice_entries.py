"""The tape entries of slices. A backward pass adds their cotangents in place, so a loop over slices is linear."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autodiff.core.dtypes import Data, DType, Shape
from autodiff.core.storage import tick
from autodiff.engine.tape import Entry, Label, Link


class SliceEntry(Entry):
    """Its result is `source[key]` in some shape, for a source of floats on the host. It saves nothing."""

    __slots__ = ("dtype", "key", "shape")

    def __init__(self, operator: Label, sources: Sequence[Link | None], shape: Shape, dtype: DType, key: Any) -> None:
        self.operator = operator
        self.sources = sources
        self.shape = shape
        self.dtype = dtype
        self.key = key
        self.saved = ()
        self.lease = self.group = self.retained = None
        self.time = tick()
        self.released_at = 0

    def write(self, total: Data, cotangent: Data) -> None:
        """Put the cotangent of the result in its place in `total`, the source's."""
        piece = total[self.key]
        piece[...] = cotangent.reshape(piece.shape)

    def add(self, total: Data, cotangent: Data) -> None:
        """Add it there."""
        piece = total[self.key]
        piece += cotangent.reshape(piece.shape)
