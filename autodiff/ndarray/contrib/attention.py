"""The two products of multi-head attention, on projections that are interleaved within each head."""

from __future__ import annotations

import math

from autodiff import primitives as P
from autodiff.core.axes import normalize_axis
from autodiff.core.errors import ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import operator
from autodiff.operators.input_checks import require_shape
from autodiff.primitives import Value

__all__ = [
    "div_sqrt_dim", "interleaved_matmul_encdec_qk", "interleaved_matmul_encdec_valatt", "interleaved_matmul_selfatt_qk",
    "interleaved_matmul_selfatt_valatt",
]  # fmt: skip


@operator("_contrib_div_sqrt_dim", LEGACY)
def div_sqrt_dim(data: Value) -> Value:
    """`data` divided by the square root of the size of its last axis."""
    return P.as_float(data) / math.sqrt(data.shape[normalize_axis(-1, data.ndim)])


def _projections(packed: Value, heads: int, count: int) -> list[Value]:
    """The `count` projections in `packed`, each `(steps, batch * heads, width)`."""
    if packed.ndim != 3 or heads < 1 or packed.shape[2] % (heads * count):
        raise ShapeError(
            f"shape {packed.shape} does not hold {count} projection(s) for each of {heads} heads. "
            f"Give the shape (steps, batch, heads * {count} * width)."
        )
    steps, batch, features = packed.shape
    return P.split(P.reshape(packed, (steps, batch * heads, features // heads)), count, 2)


def _scores(queries: Value, keys: Value) -> Value:
    return P.contract(div_sqrt_dim.body(queries), "qhw", keys, "khw", "hqk")


def _mixed(values: Value, attention: Value, heads: int) -> Value:
    steps, all_heads, width = values.shape
    require_shape("attention", attention, all_heads, "queries", steps)
    mixed = P.contract(attention, "hqk", values, "khw", "qhw")
    return P.reshape(mixed, (attention.shape[1], all_heads // heads, heads * width))


@operator("_contrib_interleaved_matmul_selfatt_qk", LEGACY, heavy=True)
@P.rounded_once
def interleaved_matmul_selfatt_qk(queries_keys_values: Value, heads: int) -> Value:
    """Scaled scores `(batch * heads, steps, steps)`, from `(steps, batch, heads * 3 * width)`."""
    return _scores(*_projections(queries_keys_values, heads, 3)[:2])


@operator("_contrib_interleaved_matmul_selfatt_valatt", LEGACY, heavy=True)
def interleaved_matmul_selfatt_valatt(queries_keys_values: Value, attention: Value, heads: int) -> Value:
    """The values mixed by `attention`: `(steps, batch, heads * width)`."""
    return _mixed(_projections(queries_keys_values, heads, 3)[2], attention, heads)


@operator("_contrib_interleaved_matmul_encdec_qk", LEGACY, heavy=True)
@P.rounded_once
def interleaved_matmul_encdec_qk(queries: Value, keys_values: Value, heads: int) -> Value:
    """Scaled scores `(batch * heads, queries, keys)`; `keys_values` is `(keys, batch, heads * 2 * width)`."""
    return _scores(_projections(queries, heads, 1)[0], _projections(keys_values, heads, 2)[0])


@operator("_contrib_interleaved_matmul_encdec_valatt", LEGACY, heavy=True)
def interleaved_matmul_encdec_valatt(keys_values: Value, attention: Value, heads: int) -> Value:
    """The values mixed by `attention`: `(queries, batch, heads * width)`."""
    return _mixed(_projections(keys_values, heads, 2)[1], attention, heads)
