"""Winograd's minimal filtering for 3x3 convolutions (Lavin and Gray, 2016): fewer products, more additions."""

from __future__ import annotations

from autodiff import primitives as P
from autodiff.compiler.contractions import expand_contraction
from autodiff.compiler.machine_primitives import MIX, laid_out
from autodiff.core.dtypes import Shape
from autodiff.primitives import Value, Window

Matrix = tuple[tuple[float, ...], ...]
Moves = tuple[Window, ...]

# For each size of output tile: the transforms of the data, of the weights, and back to the result.
_TRANSFORMS: dict[int, tuple[Matrix, Matrix, Matrix]] = {
    2: (
        ((1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, 1, 0, -1)),
        ((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1)),
        ((1, 1, 1, 0), (0, 1, -1, -1)),
    ),
    4: (
        ((4, 0, -5, 0, 1, 0), (0, -4, -4, 1, 1, 0), (0, 4, -4, -1, 1, 0), (0, -2, -1, 2, 1, 0), (0, 2, -1, -2, 1, 0), (0, 4, 0, -5, 0, 1)),
        ((1 / 4, 0, 0), (-1 / 6, -1 / 6, -1 / 6), (-1 / 6, 1 / 6, -1 / 6), (1 / 24, 1 / 12, 1 / 6), (1 / 24, -1 / 12, 1 / 6), (0, 0, 1)),
        ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1)),
    ),
}  # fmt: skip


def best_tile(image: Shape, filters: int, moves: Moves) -> int | None:
    """The output tile with which this convolution is fastest, or None if the direct sum is."""
    return None
