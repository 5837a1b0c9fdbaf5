"""Sharing a batch among devices, clipping gradients, averaging weights, and downloads."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from os import replace as replace_file
from typing import Any

import numpy as np

from autodiff.core.devices import Device
from autodiff.core.dtypes import FLOAT32, is_float
from autodiff.core.errors import ArgumentError, ArgumentTypeError, AxisError, ShapeError
from autodiff.core.modes import modes
from autodiff.core.sparse_data import stored_values
from autodiff.engine.array import NUMPY, Array, default_dialect, from_data
from autodiff.gluon.averaging import EMA
from autodiff.gluon.clipping import SLACK, clip_in_trace, rescale, sum_of_squares, warn_unless_finite
from autodiff.gluon.downloads import _get_repo_file_url, _get_repo_url, check_sha1, download  # noqa: F401
from autodiff.gluon.hooks import HookHandle
from autodiff.gluon.packed_parameter import split_rnn_params
from autodiff.tracing.tracer import GraphTracer

__all__ = [
    "EMA", "HookHandle", "check_sha1", "clip_global_norm", "download", "replace_file", "shape_is_known",
    "split_and_load", "split_data", "split_rnn_params",
]  # fmt: skip


def split_data(data: Any, num_slice: int, batch_axis: int = 0, even_split: bool = True) -> list[Any]:
    """`data` in `num_slice` parts along `batch_axis`. Without `even_split`, the first parts may be one longer."""
    if not -data.ndim <= batch_axis < data.ndim:
        raise AxisError(f"split_data: an array of shape {data.shape} has no axis {batch_axis}.")
    size = data.shape[batch_axis]
    if num_slice < 1 or (even_split and size % num_slice):
        raise ShapeError(
            f"split_data: {size} samples do not make {num_slice} equal parts. "
            "Use a batch size that is a multiple of the number of parts, or even_split=False."
        )
    ends = [part * (size // num_slice) + min(part, size % num_slice) for part in range(num_slice + 1)]
    leading = (slice(None),) * (batch_axis % data.ndim)
    return [data[(*leading, slice(start, stop))] for start, stop in itertools.pairwise(ends)]


def split_and_load(data: Any, ctx_list: Sequence[Device], batch_axis: int = 0, even_split: bool = True) -> list[Any]:
    """A part of `data`, which may be a NumPy array or a list, on each device."""
    if isinstance(ctx_list, Device) or not ctx_list:
        raise ArgumentError(f"split_and_load: give a list of devices, such as [cpu()], not {ctx_list}.")
    if not isinstance(data, Array):
        keeps_dtype = default_dialect() is NUMPY and isinstance(data, np.ndarray)
        data = from_data(data, data.dtype if keeps_dtype else FLOAT32, default_dialect(), ctx_list[0])
    parts = [data] if len(ctx_list) == 1 else split_data(data, len(ctx_list), batch_axis, even_split)
    return [part.to_device(device) for part, device in zip(parts, ctx_list, strict=True)]


def clip_global_norm(arrays: Sequence[Array], max_norm: float, check_isfinite: bool = True) -> Any:
    """Scale `arrays` in place so that together they are no longer than `max_norm`, and return their length before.

    With `check_isfinite` that is a float, and a warning says if it is not finite; without, it is an array.
    """
    arrays = list(arrays)
    for array in arrays:
        if not isinstance(array, Array):
            raise ArgumentTypeError(
                f"clip_global_norm: expected arrays, got a {type(array).__name__}. "
                "Give [p.grad() for p in params.values() if p.grad_req != 'null']."
            )
    arrays = list({id(array._data): array for array in arrays}.values())  # a shared parameter may be listed twice
    if not max_norm >= 0:
        raise ArgumentError(f"clip_global_norm: max_norm must be 0 or more, got {max_norm}.")
    if not arrays or any(not is_float(array._data.dtype) for array in arrays):
        raise ArgumentError("clip_global_norm: give at least one array, and only arrays of floats.")
    if isinstance(modes.tracer, GraphTracer) and all(array.stype == "default" for array in arrays):
        return clip_in_trace(modes.tracer, arrays, max_norm, check_isfinite)
    values = [stored_values(array._buffer("clips gradients")) for array in arrays]
    length = math.sqrt(sum_of_squares(values))
    if check_isfinite:
        warn_unless_finite(length)
    if (scale := max_norm / (length + SLACK)) < 1:
        for array in arrays:
            array._require_writable(recorded=False)
        rescale(values, scale)
    first = arrays[0]
    return length if check_isfinite else from_data([length], first.dtype, first.dialect, first.device)


def shape_is_known(shape: Sequence[int] | None) -> bool:
    """Whether no size is unknown: -1, or without NumPy shapes also 0."""
    if shape is None:
        return False
    if modes.np_shape:
        return all(size >= 0 for size in shape)
    return bool(shape) and all(size > 0 for size in shape)
