"""The count sketch and the Fourier transforms, from which compact bilinear pooling is made."""

from __future__ import annotations

from autodiff import primitives as P
from autodiff.core.dtypes import floating
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import operator
from autodiff.primitives import Value, fourier

__all__ = ["count_sketch", "fft", "ifft"]


def _row_length(data: Value) -> int:
    if not data.ndim or not data.shape[-1]:
        raise ShapeError(f"data has shape {data.shape}. Give it a last axis that is not empty.")
    return data.shape[-1]


@operator("_contrib_fft", LEGACY)
def fft(data: Value, compute_size: int = 128) -> Value:
    """The Fourier transform of the last axis, as real and imaginary parts in turn. `compute_size` tunes only GPUs."""
    _row_length(data)
    return P.cast(fourier.spectrum(P.widened(data)), floating(data.dtype))


@operator("_contrib_ifft", LEGACY)
def ifft(data: Value, compute_size: int = 128) -> Value:
    """The real part of the inverse of `fft`, not divided by its length. `compute_size` tunes only GPUs."""
    if _row_length(data) % 2:
        raise ShapeError(f"data has shape {data.shape}. Give its last axis a real and an imaginary part for each term.")
    return P.cast(fourier.signal(P.widened(data)), floating(data.dtype))


@operator("_contrib_count_sketch", LEGACY)
def count_sketch(data: Value, h: Value, s: Value, out_dim: int, processing_batch_size: int = 32) -> Value:
    """Each `data[..., i] * s[i]`, added into place `h[i]` of `out_dim`. `processing_batch_size` tunes only GPUs."""
    length = _row_length(data)
    if not h.size == s.size == length:
        raise ShapeError(f"h and s have shapes {h.shape} and {s.shape}. Give each the {length} elements of a row.")
    if out_dim < 1:
        raise ArgumentError(f"out_dim must be 1 or more, got {out_dim}.")
    terms = P.widened(data) * P.reshape(s, [length])
    places = P.as_index(P.reshape(h, [*[1] * (data.ndim - 1), length]), out_dim, negative=False)
    sums = P.scatter(P.full((*data.shape[:-1], out_dim), 0, terms.dtype), places, terms, -1, accumulate=True)
    return P.cast(sums, floating(data.dtype))
