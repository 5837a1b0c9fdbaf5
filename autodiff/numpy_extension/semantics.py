"""The switch between legacy and NumPy semantics. It is off at import, as in MXNet 1.x.

It decides the class of arrays that are made from no input, such as parameters, and whether legacy
operators may return 0-d arrays. It never changes what an operator computes.
"""

from __future__ import annotations

import inspect
from typing import Any, TypeVar

from autodiff.core.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from autodiff.core.modes import modes, set_numpy_semantics, switched

__all__ = [
    "is_np_array", "is_np_shape", "np_array", "np_shape", "reset_np", "set_np", "set_np_shape", "use_np",
    "use_np_array", "use_np_shape",
]  # fmt: skip

T = TypeVar("T")


def set_np(shape: bool = True, array: bool = True, dtype: bool = False) -> None:
    """Switch NumPy semantics on in this thread. Threads that never choose follow the main thread."""
    if array and not shape:
        raise ArgumentError("npx.set_np: NumPy arrays need NumPy shapes. Leave shape=True, or set array=False too.")
    if dtype:
        raise UnsupportedError(
            "npx.set_np: float64 cannot be made the default. Pass dtype='float64' where you need it."
        )
    set_numpy_semantics(np_shape=bool(shape), np_array=bool(array))


def reset_np() -> None:
    """Switch back to legacy semantics."""
    set_np(shape=False, array=False)


def set_np_shape(active: bool) -> bool:
    """Switch NumPy shapes alone, and return the previous setting."""
    before = modes.np_shape
    set_np(shape=active, array=modes.np_array)
    return before


def is_np_shape() -> bool:
    """Whether legacy operators may return 0-d arrays."""
    return modes.np_shape


def is_np_array() -> bool:
    """Whether arrays made from no input are `np.ndarray`."""
    return modes.np_array


def np_shape(active: bool = True) -> switched:
    """A `with` block in which NumPy shapes are on, or off."""
    return switched(np_shape=bool(active))


def np_array(active: bool = True) -> switched:
    """A `with` block in which NumPy arrays are on, or off."""
    return switched(np_array=bool(active))


def _use(target: Any, scope: switched) -> Any:
    if not callable(target):
        raise ArgumentTypeError(f"use_np decorates a function or a class, got {type(target).__name__}.")
    if not inspect.isclass(target):
        return scope(target)
    for name in dir(target):
        member = inspect.getattr_static(target, name)
        if name.startswith("__") and name not in ("__init__", "__call__"):
            continue
        if isinstance(member, property) and member.fget:
            setattr(target, name, member.getter(scope(member.fget)))
        elif inspect.isfunction(member) and (name in vars(target) or not name.startswith("_") or name.endswith("__")):
            setattr(target, name, scope(member))
    return target


def use_np(func: T) -> T:
    """Decorate a function, or every method of a class, to run with NumPy semantics."""
    decorated: T = _use(func, switched(np_shape=True, np_array=True))
    return decorated


def use_np_shape(func: T) -> T:
    """Decorate a function, or every method of a class, to run with NumPy shapes."""
    decorated: T = _use(func, np_shape())
    return decorated


def use_np_array(func: T) -> T:
    """Decorate a function, or every method of a class, to run with NumPy arrays."""
    decorated: T = _use(func, np_array())
    return decorated
