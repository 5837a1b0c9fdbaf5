"""Winograd's minimal filtering for 3x3 convolutions (Lavin and Gray, 2016): fewer products, more additions.

Each output of a tile mixes all of the tile's inputs, so rounding errors are some ten times those of the
direct sum, and a NaN or an infinity reaches the whole tile. No check of the operands' sizes rules that out: an
ordinary mask, or a kernel with a tap of zero, gets noise where the direct sum is exact. So it is opt-in.
"""

from __future__ import annotations

import math
import os

from autodiff import primitives as P
from autodiff.backends.cpu.lowering.panel_products import PANEL_PRODUCT, choose_form, in_panels
from autodiff.backends.cpu.lowering.winograd_transforms import MIX, Matrix
from autodiff.compiler.layout import laid_out
from autodiff.core.dtypes import Shape
from autodiff.core.formulas import is_free
from autodiff.primitives import Value, Window
from autodiff.primitives.convolution import Moves

# For each size of output tile: the transforms of the data, of the weights, and back to the result.
_TRANSFORMS: dict[int, tuple[Matrix, Matrix, Matrix]] = {
    2: (
        ((1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, 1, 0, -1)),
        ((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1)),
        ((1, 1, 1, 0), (0, 1, -1, -1)),
    ),
    4: (
        ((4, 0, -5, 0, 1, 0), (0, -4, -4, 1, 1, 0), (0, 4, -4, -1, 1, 0),
         (0, -2, -1, 2, 1, 0), (0, 2, -1, -2, 1, 0), (0, 4, 0, -5, 0, 1)),
        ((1 / 4, 0, 0), (-1 / 6, -1 / 6, -1 / 6), (-1 / 6, 1 / 6, -1 / 6),
         (1 / 24, 1 / 12, 1 / 6), (1 / 24, -1 / 12, 1 / 6), (0, 0, 1)),
        ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1)),
    ),
}  # fmt: skip

# Rough costs, in the time of one multiply-add.
_WEIGHT_COST, _IMAGE_COST, _SMALL_PRODUCTS = 30, 22, 1.15
_LEAST_ELEMENTS = 2**15  # below this an eager call runs in NumPy, and must get the same sum


def best_tile(image: Shape, filters: int, moves: Moves) -> int | None:
    """The output tile with which this convolution is fastest, or None if the direct sum is."""
    if os.environ.get("AUTODIFF_WINOGRAD") != "1" or is_free(image) or math.prod(image) < _LEAST_ELEMENTS:
        return None
    if [(move.size, move.stride, move.dilation) for move in moves] != [(3, 1, 1)] * 2:
        return None
    pairs = image[1] * filters
    counts = [move.count(size) for move, size in zip(moves, image[2:], strict=True)]

    def cost(tile: int | None) -> float:
        if tile is None:
            return 9 * pairs * (image[0] * math.prod(counts) + _WEIGHT_COST)
        tiles = image[0] * math.prod(-(-count // tile) for count in counts)
        each = pairs * (_SMALL_PRODUCTS * tiles + _WEIGHT_COST) + _IMAGE_COST * tiles * (image[1] + filters)
        return (tile + 2) ** 2 * each

    return min([None, *_TRANSFORMS], key=cost) if min(image[1], filters) >= 16 else None


def _transposed(matrix: Matrix) -> Matrix:
    return tuple(zip(*matrix, strict=True))


def _mixed(x: Value, matrix: Matrix) -> Value:
    return MIX(x, matrices=(matrix, matrix))


def _by_tile(x: Value) -> Value:
    """`(row, column, image, tile row, tile column, channel)`, with each tile's points together in memory."""
    order = (2, 3, 4, 0, 1, 5)
    return P.transpose(laid_out(P.transpose(x, order)), [order.index(axis) for axis in range(6)])


def _tiles(x: Value, moves: Moves, tile: int) -> Value:
    """The windows that whole output tiles read: `(row, column, image, tile row, tile column, channel)`."""
    filled = [
        move._replace(after=move.after + -move.count(size) % tile)
        for move, size in zip(moves, x.shape[2:], strict=True)
    ]
    image = P.moveaxis(laid_out(P.moveaxis(P.padded(x, filled), 1, -1)), -1, 1)
    return P.transpose(P.windows(image, [Window(tile + move.size - 1, tile) for move in moves]), (4, 5, 0, 2, 3, 1))


def forward(x: Value, w: Value, moves: Moves, tile: int) -> Value:
    """The convolution of `x` with `w`."""
    of_data, of_weights, back = _TRANSFORMS[tile]
    data = _by_tile(_mixed(_tiles(x, moves, tile), of_data))
    filters = w.shape[0]
    form = choose_form(math.prod(data.shape[2:5]), filters, x.dtype)
    weights = _mixed(in_panels(P.transpose(w, (2, 3, 1, 0)), 2, form), of_weights)
    products = _by_tile(PANEL_PRODUCT(data, weights, batch=2, rows=3, columns=filters, form=form))
    y = P.transpose(_mixed(products, back), (2, 3, 0, 4, 1, 5))
    y = P.moveaxis(laid_out(P.reshape(y, (y.shape[0], y.shape[1] * tile, y.shape[3] * tile, filters))), -1, 1)
    return P.sliced(y, {axis: slice(move.count(x.shape[axis])) for axis, move in enumerate(moves, 2)})


def backward_weight(x: Value, y: Value, moves: Moves, tile: int) -> Value:
    """The weights' gradient. It shares the transformed image with the forward pass."""
    of_data, of_weights, back = _TRANSFORMS[tile]
    data = _by_tile(_mixed(_tiles(x, moves, tile), of_data))
    filters = y.shape[1]
    form = choose_form(x.shape[1], filters, x.dtype)
    grads = _mixed(in_panels(_tiles(y, (Window(1), Window(1)), tile), 2, form), _transposed(back))
    grads = P.reshape(grads, (*grads.shape[:3], -1, form.panel))
    products = PANEL_PRODUCT(P.moveaxis(data, -1, 2), grads, batch=2, rows=1, columns=filters, form=form)
    # With only the filters left to move, the copy into place is a plain transposition, which has a fast kernel.
    return P.moveaxis(laid_out(P.moveaxis(_mixed(products, _transposed(of_weights)), 2, 0)), -1, 0)
