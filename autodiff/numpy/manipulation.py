"""NumPy-mode operators that rearrange elements. As in MXNet, their results are copies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from autodiff import primitives as P
from autodiff.engine.array import NUMPY
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import operator
from autodiff.primitives import Value

__all__ = ["broadcast_to", "concatenate", "expand_dims", "reshape", "squeeze", "swapaxes", "transpose"]


@operator("_np_reshape", NUMPY)
def reshape(a: Value, newshape: Ints, order: Literal["C"] = "C") -> Value:
    """The same elements in another shape. One size may be -1, and 0 means an empty axis."""
    return P.reshape(a, newshape)


@operator("_npi_transpose", NUMPY, aliases=("_np_transpose",))
def transpose(a: Value, axes: Ints | None = None) -> Value:
    """The axes in another order, reversed by default."""
    return P.transpose(a, axes)


@operator("_npi_swapaxes", NUMPY)
def swapaxes(a: Value, axis1: int, axis2: int) -> Value:
    """Two axes exchanged."""
    return P.swapaxes(a, axis1, axis2)


@operator("_npi_expand_dims", NUMPY)
def expand_dims(a: Value, axis: Ints) -> Value:
    """Axes of size 1 inserted at these positions of the result."""
    return P.expand_dims(a, axis)


@operator("_npi_squeeze", NUMPY, aliases=("_np_squeeze",))
def squeeze(a: Value, axis: Ints | None = None) -> Value:
    """Axes of size 1 removed; all of them by default."""
    return P.squeeze(a, axis)


@operator("_npi_broadcast_to", NUMPY)
def broadcast_to(array: Value, shape: Ints) -> Value:
    """The array repeated to fill `shape`."""
    return P.broadcast_to(array, shape)


@operator("_npi_concatenate", NUMPY, title="np.concatenate")
def _concatenate(*data: Value, dim: int | None = 0) -> Value:
    """Arrays joined along `dim`, or flattened and joined if it is None."""
    return P.concatenate([P.reshape(x, [x.size]) for x in data], 0) if dim is None else P.concatenate(data, dim)


def concatenate(seq: Sequence[Any], axis: int | None = 0, out: Any = None) -> Any:
    """Arrays joined along an existing axis, or flattened and joined if `axis` is None."""
    return _concatenate(list(seq), dim=axis, out=out)
