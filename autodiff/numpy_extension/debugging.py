"""Showing values from inside compiled code."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff import primitives as P
from autodiff.core.dtypes import BOOL, Data
from autodiff.core.errors import ArgumentError, ArgumentTypeError
from autodiff.engine.array import NUMPY, Operand
from autodiff.engine.operator import operator
from autodiff.primitives import Spec, Value
from autodiff.primitives.host_steps import host

__all__ = ["debug_print"]

_SLOT = "\0"  # where an array goes in the text


def _print(*arrays: Data, text: str) -> Data:
    first, *others = text.split(_SLOT)
    print(first + "".join(f"{data}{after}" for data, after in zip(arrays, others, strict=True)))
    return np.array(True)


_PRINT = host("debug_print", _print, lambda *arrays, text: Spec((), BOOL), repeatable=False)


@operator("_npx_debug_print", NUMPY, "npx.debug_print")
def _debug_print(*data: Value, text: str) -> Value:
    """The last of `data`, once they are all printed in the slots of `text`."""
    if not data or text.count(_SLOT) != len(data):
        raise ArgumentError(f"the text has {text.count(_SLOT)} places for {len(data)} arrays.")
    # As a check it runs even if nothing reads its result.
    return P.require(data[-1], _PRINT(*data, text=text), "")


def debug_print(*items: Any) -> Any:
    """Print texts and arrays as `print` does, on every call of a hybridized block too, which stays compiled.

    It returns a copy of the last array, through which gradients flow.

    >>> from autodiff import np, npx
    >>> y = npx.debug_print("scores:", np.ones(2))
    scores: [1. 1.]
    """
    arrays = [item for item in items if isinstance(item, Operand)]
    if not arrays:
        raise ArgumentTypeError("npx.debug_print: there is no array among its arguments. Pass each by itself.")
    text = " ".join(_SLOT if isinstance(item, Operand) else str(item).replace(_SLOT, "") for item in items)
    result = _debug_print(*arrays, text=text)
    return result if arrays[-1].dialect is NUMPY else result.as_nd_ndarray()
