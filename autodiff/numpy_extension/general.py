"""`npx`'s elementwise, shape and index operators. Most share the body of a legacy twin."""

from __future__ import annotations

from typing import Any, Literal

from autodiff import ndarray as nd
from autodiff import primitives as P
from autodiff.core.dtypes import Data
from autodiff.core.errors import ShapeError
from autodiff.engine.array import NUMPY
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import numpy_twin, operator
from autodiff.ndarray import to_dlpack_for_read, to_dlpack_for_write
from autodiff.ndarray.manipulation import reshape_by_codes
from autodiff.ndarray.selection import coordinates
from autodiff.numpy.searching import nonzero_rows
from autodiff.primitives import Value

__all__ = [
    "add_n", "broadcast_greater", "broadcast_like", "cast", "constraint_check", "digamma", "erf", "erfinv",
    "from_dlpack", "from_numpy", "gamma", "gammaln", "gather_nd", "index_add", "index_update", "nonzero", "norm",
    "one_hot", "relu", "reshape", "reshape_like", "shape_array", "sigmoid", "slice", "slice_channel", "slice_like",
    "softsign", "to_dlpack_for_read", "to_dlpack_for_write", "topk",
]  # fmt: skip

add_n = numpy_twin(nd.add_n, "add_n")
broadcast_greater = numpy_twin(nd.broadcast_greater, "broadcast_greater")
broadcast_like = numpy_twin(nd.broadcast_like, "broadcast_like")
cast = numpy_twin(nd.Cast, "cast")
digamma = numpy_twin(nd.digamma, "digamma")
erf = numpy_twin(nd.erf, "erf")
erfinv = numpy_twin(nd.erfinv, "erfinv")
gamma = numpy_twin(nd.gamma, "gamma")
gammaln = numpy_twin(nd.gammaln, "gammaln")
gather_nd = numpy_twin(nd.gather_nd, "gather_nd")
norm = numpy_twin(nd.norm, "norm")
relu = numpy_twin(nd.relu, "relu")
reshape_like = numpy_twin(nd.reshape_like, "reshape_like")
shape_array = numpy_twin(nd.shape_array, "shape_array")
sigmoid = numpy_twin(nd.sigmoid, "sigmoid")
slice = numpy_twin(nd.slice, "slice")
slice_channel = numpy_twin(nd.SliceChannel, "slice_channel")
slice_like = numpy_twin(nd.slice_like, "slice_like")
softsign = numpy_twin(nd.softsign, "softsign")
topk = numpy_twin(nd.topk, "topk")
nonzero = operator("_npx_nonzero", NUMPY, "npx.nonzero", dynamic=True)(nonzero_rows)
_one_hot = numpy_twin(nd.one_hot, "one_hot")


def one_hot(data: Any = None, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
    """`nd.one_hot` for `np` arrays. The indexes are called `data` in MXNet 2.0 and `indices` in 1.x."""
    return _one_hot(indices if data is None else data, *args, **kwargs)


@operator("_npx_reshape", NUMPY, rearranges=True)
def reshape(a: Value, newshape: Ints, reverse: bool = False, order: Literal["C"] = "C") -> Value:
    """The same elements in another shape, whose entries are sizes or these codes.

    -1 takes what is left, -2 keeps the input's size, -3 drops a size of 1, -4 keeps all remaining sizes, -5 merges
    two, and -6 splits one into the next two entries. With `reverse`, the codes are matched from the right.
    """
    return reshape_by_codes(a, newshape, reverse, {-2: "keep", -3: "drop", -4: "rest", -5: "merge", -6: "split"})


def _scattered(a: Value, ind: Value, val: Value, accumulate: bool) -> Value:
    if ind.ndim > 2:
        raise ShapeError(f"ind has shape {ind.shape}. Give one row of indexes for each leading axis of a.")
    rows = ind if ind.ndim == 2 else P.reshape(ind, (1, ind.size))
    return P.scatter_nd(a, coordinates(rows, a.shape), val, accumulate)


@operator("_npx_index_add", NUMPY)
def index_add(a: Value, ind: Value, val: Value) -> Value:
    """A copy of `a` with `val` added to `a[ind[0], ind[1], ...]`, once for each time that an index appears."""
    return _scattered(a, ind, val, accumulate=True)


@operator("_npx_index_update", NUMPY)
def index_update(a: Value, ind: Value, val: Value) -> Value:
    """A copy of `a` with `val` in place of `a[ind[0], ind[1], ...]`. The last write to a place wins."""
    return _scattered(a, ind, val, accumulate=False)


@operator("_npx_constraint_check", NUMPY)
def constraint_check(x: Value, msg: str = "Constraint violated.") -> Value:
    """True if every element of `x` is, else a `ValueError` that says `msg`.

    Multiply a result by it, so that a hybridized block keeps the check.
    """
    holds = P.reduce_all(x)
    return P.require(holds, holds, msg.replace("{", "{{").replace("}", "}}"))


def from_numpy(ndarray: Data, zero_copy: bool = True) -> Any:
    """`nd.from_numpy`, giving an `np` array."""
    return nd.from_numpy(ndarray, zero_copy).as_np_ndarray()


def from_dlpack(dlpack: Any) -> Any:
    """`nd.from_dlpack`, giving an `np` array."""
    return nd.from_dlpack(dlpack).as_np_ndarray()
