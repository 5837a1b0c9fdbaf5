"""How to declare a primitive that always runs in NumPy or SciPy, such as a sort or a factorisation."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from autodiff.core.dtypes import Data, Shape
from autodiff.core.errors import UnsupportedError
from autodiff.ir.value import Kind, Primitive, Spec, Value

BLOCK = 2**16  # elements that a step handles at once, so that its temporaries stay small


def host(
    name: str,
    evaluate: Callable[..., Any],
    infer: Callable[..., Spec | list[Spec]],
    vjp: Callable[..., Sequence[Value | None]] | None = None,
    repeatable: bool = True,
) -> Primitive:
    """Declare a host step. `evaluate` must return exactly what `infer` says, and be pure if it is `repeatable`."""
    return Primitive(name, Kind.HOST, evaluate, infer, vjp, repeatable=repeatable)


def filling(
    name: str,
    fill: Callable[..., None],
    infer: Callable[..., Spec],
    vjp: Callable[..., Sequence[Value | None]] | None = None,
) -> Primitive:
    """Declare a host step whose result may be too large to copy: `fill(out, *arrays, **params)` writes it in place.

    `out` may have any strides, and `infer` must accept NumPy arrays too.
    """

    def evaluate(*arrays: Data, **params: Any) -> Data:
        out = np.empty(*infer(*arrays, **params))
        fill(out, *arrays, **params)
        return out

    return Primitive(name, Kind.HOST, evaluate, infer, vjp, fill)


def blocks(shape: Shape, each: int = 1) -> Iterator[tuple[Any, ...]]:
    """Keys that cut an array of `shape`, in C order, into blocks, if `each` elements stand behind every position."""
    whole = len(shape)  # the axes from here on are not cut
    while whole and each * shape[whole - 1] <= BLOCK:
        whole, each = whole - 1, each * shape[whole - 1]
    if not whole:
        yield (...,)
        return
    step = max(BLOCK // each, 1)
    for lead in np.ndindex(shape[: whole - 1]):
        for start in range(0, shape[whole - 1], step):
            yield (*lead, slice(start, start + step))


def lines_of(out: Data, x: Data, axis: int) -> Iterator[tuple[Data, Data]]:
    """Matching blocks of whole lines along `axis`, which comes last in them."""
    out, x = out.swapaxes(axis, -1), x.swapaxes(axis, -1)
    return ((out[key], x[key]) for key in blocks(x.shape[:-1], x.shape[-1]))


def no_gradient(name: str) -> Callable[..., Sequence[Value | None]]:
    """The `vjp` of a primitive whose gradient is not zero, but is not offered."""

    def refuse(*arguments: Any, **params: Any) -> Sequence[Value | None]:
        raise UnsupportedError(f"{name} has no gradient. Call detach() on its input, or use another operator.")

    return refuse
