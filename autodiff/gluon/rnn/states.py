"""The states that recurrent layers and cells start from."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

from autodiff import ndarray, numpy
from autodiff.core.dtypes import Shape
from autodiff.core.modes import modes

StateInfo: TypeAlias = dict[str, Any]  # "shape", and "__layout__", in which N marks the batch axis
StateMaker: TypeAlias = Callable[..., Any]


def new_state(info: StateInfo, name: str, func: StateMaker | None, options: dict[str, Any]) -> Any:
    """`func(**info, **options)`, by default zeros. It gets the name and the layout only if it takes them."""
    func = func or (numpy.zeros if modes.np_array else ndarray.zeros)
    taken = inspect.signature(func).parameters
    given = {"name": name} | info
    state = func(**{key: given[key] for key in given if key in taken or key not in ("name", "__layout__")} | options)
    return state.as_np_ndarray() if modes.np_array else state


def zeros_for(F: Any, x: Any, batch_axis: int) -> StateMaker:
    """Makes zeros with the batch size, dtype and device of `x`. It reads no shape, so a graph serves any batch."""
    one_step = F.slice_axis(x, axis=0, begin=0, end=1) if batch_axis else x
    column = F.zeros_like(F.sum(one_step, axis=batch_axis, exclude=True))

    def zeros(shape: Shape, __layout__: str = "N", **_: Any) -> Any:
        others = {axis: size for axis, size in enumerate(shape) if axis != __layout__.index("N")}
        spread = F.reshape(column, shape=[1 if axis in others else -1 for axis in range(len(shape))])
        return F.broadcast_axis(spread, axis=tuple(others), size=tuple(others.values()))

    return zeros
