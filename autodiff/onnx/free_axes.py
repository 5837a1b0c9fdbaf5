"""Which axes of a file's inputs take any size."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autodiff.core.errors import ArgumentError, UnsupportedError

BATCH = "batch"


class FixedSizeError(UnsupportedError):
    """A size that should be free is built into the network."""


def batch_axes(shapes: Sequence[Sequence[int]], batch_axis: int | Sequence[int | None] | None) -> list[dict[int, str]]:
    """The free axes that `batch_axis` asks for. One number serves the inputs that have the first one's size there."""
    if batch_axis is None:
        return [{} for _ in shapes]
    if isinstance(batch_axis, int | np.integer):
        cuts = [tuple(shape[batch_axis:][:1]) for shape in shapes]
        batch_axis = [batch_axis if cut == cuts[0] else None for cut in cuts]
    listed = list(batch_axis) if isinstance(batch_axis, Sequence) else [batch_axis]
    pairs = zip(listed, shapes, strict=False)
    if len(listed) != len(shapes) or any(axis not in (None, *range(len(shape))) for axis, shape in pairs):
        raise ArgumentError(
            f"batch axes {listed} do not fit inputs of shapes {list(shapes)}. "
            "Give each input an axis that it has, counted from 0, or None."
        )
    return [{} if axis is None else {int(axis): BATCH} for axis in listed]
