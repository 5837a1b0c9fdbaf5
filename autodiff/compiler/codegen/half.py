"""16-bit floats to and from float32 in integer arithmetic, since LLVM calls missing helpers for them on older CPUs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from autodiff.core.dtypes import FLOAT32, INT32

if TYPE_CHECKING:
    from autodiff.compiler.codegen.lanes import Lanes

_REBIAS = (127 - 15) << 23
_SMALLEST_NORMAL, _INFINITY = 0x0400, 0x7C00


def widen(bits: Lanes) -> Lanes:
    """The float32 value of float16 bits."""
    word = bits.cast(INT32)
    size = word & 0x7FFF
    normal = (size << 13) + (size >= _INFINITY).select(size.like(2 * _REBIAS), _REBIAS)
    tiny = (size.cast(FLOAT32) * 2.0**-24).view(INT32)
    return ((size < _SMALLEST_NORMAL).select(tiny, normal) | ((word >> 15) << 31)).view(FLOAT32)


def narrow(x: Lanes) -> Lanes:
    """The bits of the float16 nearest to a float32, ties to even."""
    size = abs(x)
    word = size.view(INT32)
    normal = (word - _REBIAS + 0x0FFF + ((word >> 13) & 1)) >> 13
    tiny = (size + 0.5).view(INT32) - 0x3F000000  # adding 0.5 rounds to units of 2**-24
    bits = (size < 2.0**-14).select(tiny, (size < 65536.0).select(normal, _INFINITY))
    bits = x.equals(x).select(bits, 0x7E00) | ((x.view(INT32) >> 16) & 0x8000)
    return bits.cast(np.dtype("uint16"))


def widen_bfloat16(bits: Lanes) -> Lanes:
    """The float32 value of bfloat16 bits, which are its upper half."""
    return (bits.cast(INT32) << 16).view(FLOAT32)


def round_to_bfloat16(x: Lanes) -> Lanes:
    """The float32 nearest to `x` that bfloat16 holds, ties to even."""
    word = x.view(INT32)
    carried = word + 0x7FFF + ((word >> 16) & 1)
    nan_mask = -(~x.equals(x)).cast(INT32)  # since a carry could make a NaN a number
    return ((carried | nan_mask) & -0x10000).view(FLOAT32)


def narrow_bfloat16(x: Lanes) -> Lanes:
    """The bits of a float32 that bfloat16 holds."""
    return (x.view(np.dtype("uint32")) >> 16).cast(np.dtype("uint16"))
