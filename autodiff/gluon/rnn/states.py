"""The states that recurrent layers and cells start from."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from autodiff import ndarray, numpy
from autodiff.core.modes import modes

StateInfo = dict[str, Any]  # "shape", and "__layout__", in which N marks the batch axis


def new_state(info: StateInfo, name: str, func: Callable[..., Any] | None, options: dict[str, Any]) -> Any:
    """`func(shape=..., **options)`, by default zeros. A function that takes a name gets one."""
    func = func or (numpy.zeros if modes.np_array else ndarray.zeros)
    named = {"name": name} if "name" in inspect.signature(func).parameters else {}
    state = func(**{key: value for key, value in info.items() if key != "__layout__"} | named | options)
    return state.as_np_ndarray() if modes.np_array else state


def zero_states(F: Any, infos: list[StateInfo], x: Any, batch_axis: int) -> list[Any]:
    """Zeros with the batch size, dtype and device of `x`. No shape is read, so a graph serves any batch size."""
    begin, end = (0,) * batch_axis + (None,), (1,) * batch_axis + (None,)
    one_step = F.slice(x, begin=begin, end=end) if batch_axis else x
    column = F.zeros_like(F.sum(one_step, axis=batch_axis, exclude=True))
    states = []
    for info in infos:
        sizes = dict(enumerate(info["shape"]))
        batch = info.get("__layout__", "N").index("N")
        spread = F.reshape(column, shape=[-1 if axis == batch else 1 for axis in sizes])
        del sizes[batch]
        states.append(F.broadcast_axis(spread, axis=tuple(sizes), size=tuple(sizes.values())))
    return states
