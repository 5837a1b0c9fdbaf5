"""Operators on padded batches of sequences. Steps lie on `axis`, 0 or 1, and the batch on the other."""

from __future__ import annotations

from typing import Any, Literal

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT64, INT64, Shape, is_float
from autodiff.core.errors import ArgumentError, OutOfRangeError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Number
from autodiff.engine.operator import operator
from autodiff.primitives import Value

__all__ = ["SequenceLast", "SequenceMask", "SequenceReverse"]


def checked_lengths(lengths: Value, batch: int, least: int, most: int, name: str = "sequence_length") -> Value:
    """One length for each sequence, as int64 from `least` to `most`. Fractions are dropped."""
    if lengths.shape != (batch,):
        raise ShapeError(f"{name} has shape {lengths.shape}. Give one length for each sequence: shape {(batch,)}.")
    whole = P.trunc(P.cast(lengths, FLOAT64)) if is_float(lengths.dtype) else P.cast(lengths, INT64)
    message = f"{name} holds {{:.0f}}, but there are {most} steps. Use lengths from {least} to {most}."
    return P.cast(P.require(whole, (whole >= least) & (whole <= most), message, OutOfRangeError), INT64)


def _one_length_each(data: Shape, axis: int, **_: Any) -> dict[str, Shape]:
    if len(data) < 2:
        raise ShapeError(f"data of shape {data} has too few axes. It needs one for the steps and one for the batch.")
    return {"sequence_length": (data[1 - axis],)}


_TRAITS: dict[str, Any] = {
    "weights": _one_length_each,
    "optional_inputs": lambda use_sequence_length, **_: ["sequence_length"] if use_sequence_length else [],
}


def lengths_in_use(lengths: Value | None, use: bool, flag: str = "use_sequence_length") -> Value | None:
    """`lengths`, unless they would be ignored because their flag is off."""
    if lengths is not None and not use:
        raise ArgumentError(f"lengths are given, but {flag} is False. Pass {flag}=True, or no lengths.")
    return lengths


def _along_batch(data: Value, lengths: Value, axis: int, least: int) -> Value:
    return P.along(checked_lengths(lengths, data.shape[1 - axis], least, data.shape[axis]), 1 - axis, data.ndim)


@operator("SequenceLast", LEGACY, **_TRAITS)
def SequenceLast(
    data: Value, sequence_length: Value | None = None, use_sequence_length: bool = False, axis: Literal[0, 1] = 0
) -> Value:
    """The last step of each sequence: step `length - 1`, or the last of all without lengths."""
    lengths = lengths_in_use(sequence_length, use_sequence_length)
    if not data.shape[axis]:
        raise ShapeError(f"data of shape {data.shape} has no steps on axis {axis}, so no last one.")
    if lengths is None:
        return P.squeeze(P.slice_axis(data, axis, -1, None), axis)
    return P.squeeze(P.gather(data, _along_batch(data, lengths, axis, 1) - 1, axis), axis)


@operator("SequenceMask", LEGACY, heavy=True, **_TRAITS)
def SequenceMask(
    data: Value,
    sequence_length: Value | None = None,
    use_sequence_length: bool = False,
    value: Number = 0,
    axis: Literal[0, 1] = 0,
) -> Value:
    """Replace the steps past each sequence's length by `value`. A length past the last step masks nothing."""
    lengths = lengths_in_use(sequence_length, use_sequence_length)
    if lengths is None:
        return data
    ends = _along_batch(data, P.minimum(P.cast(lengths, FLOAT64), data.shape[axis]), axis, 0)
    return P.where(P.positions(data.shape, axis) < ends, data, P.cast(value, data.dtype))


@operator("SequenceReverse", LEGACY, **_TRAITS)
def SequenceReverse(
    data: Value, sequence_length: Value | None = None, use_sequence_length: bool = False, axis: Literal[0, 1] = 0
) -> Value:
    """Reverse the steps within each sequence's length, and leave the padding where it is."""
    lengths = lengths_in_use(sequence_length, use_sequence_length)
    if lengths is None:
        return P.flip(data, axis)
    ends, steps = _along_batch(data, lengths, axis, 0), P.positions(data.shape, axis)
    return P.gather(data, P.where(steps < ends, ends - 1 - steps, steps), axis)
