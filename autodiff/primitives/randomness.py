"""Random numbers as an elementwise function of a key and a position, so eager and compiled draws agree."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autodiff.core.dtypes import (
    FLOAT64,
    INT32,
    INT64,
    UINT64,
    Data,
    DType,
    Shape,
    computed_in,
    float_info,
)
from autodiff.core.random_keys import INCREMENT, ROUNDS
from autodiff.ir.sources import iota
from autodiff.ir.value import Value
from autodiff.primitives.promotion import cast
from autodiff.primitives.transcendental import cos, log1p, sqrt
from autodiff.primitives.views import full, reshape


def _mantissa_bits(dtype: DType) -> int:
    return int(float_info(dtype).nmant) + 1


def _mix(bits: Any) -> Any:
    for shift, factor in ROUNDS:
        bits = bits ^ (bits >> shift)
        bits = bits * factor if factor != 1 else bits
    return bits


def state_after(state: Value, draws: Value) -> Value:
    """The state of the source of keys after some more draws."""
    return state + draws * INCREMENT


def latest_key(state: Value) -> Value:
    """The key whose draw left the source in this state."""
    key: Value = _mix(state)
    return key


def derive_key(key: Value, stream: Value | int) -> Value:
    """A key independent of `key`, one for each `stream`."""
    return _mix(_mix(~key) + cast(stream, UINT64))


def random_bits(key: Value, shape: Shape) -> Value:
    """Uniform uint64."""
    count = full(shape, 0, UINT64).size  # checks the shape
    return _mix(key + cast(reshape(iota(count), shape), UINT64) * INCREMENT)


def random_uniform(key: Value, shape: Shape, dtype: DType) -> Value:
    """Uniform floats in `[0, 1)`."""
    bits = _mantissa_bits(dtype)
    whole = cast(random_bits(key, shape) >> 64 - bits, INT64 if dtype == FLOAT64 else INT32)
    return cast(whole, dtype) * 2.0**-bits


def uniform_at(key: Data, first: int, count: int) -> Data:
    """For a host step: `count` elements of a flattened float64 `random_uniform`, from position `first` on."""
    bits = _mantissa_bits(FLOAT64)
    return (_mix(key + np.arange(first, first + count, dtype=UINT64) * INCREMENT) >> 64 - bits) * 2.0**-bits


def random_normal(key: Value, shape: Shape, dtype: DType) -> Value:
    """Standard normal floats, by the Box-Muller transform."""
    working = computed_in(dtype)
    radius = sqrt(-2 * log1p(-random_uniform(key, shape, working)))
    return cast(radius * cos(2 * math.pi * random_uniform(derive_key(key, 0), shape, working)), dtype)
