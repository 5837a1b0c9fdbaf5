"""What happens when NumPy's own functions are given our arrays: our operator runs, or else NumPy's on the values."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as onp

from autodiff.core.errors import ArgumentError, UnsupportedError
from autodiff.engine.array import Array
from autodiff.numpy.fallback import FALLBACKS, in_numpy

_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")
_RENAMED = {"left_shift": "bitwise_left_shift", "right_shift": "bitwise_right_shift"}
_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
_NAMESPACES = {"numpy": "autodiff.numpy", "numpy.linalg": "autodiff.numpy.linalg"}
_FEWER_POSITIONS = {"take": 3, "copy": 1, "trace": 4}  # past these, NumPy's parameters are in another order than ours


def _call(module: str, name: str, own: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    ours = getattr(sys.modules.get(_NAMESPACES.get(module, "")), name, None)
    fits = len(args) <= _FEWER_POSITIONS.get(name, len(args)) and isinstance(kwargs.get("out"), Array | None)
    if callable(ours) and fits and name not in FALLBACKS:
        try:
            return ours(*args, **kwargs)
        except (TypeError, UnsupportedError):
            pass  # options or dtypes that only NumPy has; if the call is wrong, NumPy says so
    return in_numpy(f"{module}.{name}", own, args, kwargs)


def array_namespace(api_version: str | None) -> Any:
    """Answer `__array_namespace__`."""
    if api_version not in (None, *_API_VERSIONS):
        raise ArgumentError(f"the array API of {api_version!r} is not supported. Ask for {' or '.join(_API_VERSIONS)}.")
    return sys.modules["autodiff.numpy.array_api"]


def call_function(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Answer `__array_function__`."""
    return _call(function.__module__, function.__name__, function, args, kwargs)


def call_ufunc(ufunc: onp.ufunc, method: str, inputs: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Answer `__array_ufunc__`."""
    name, own = ufunc.__name__, getattr(ufunc, method)
    if len(kwargs.get("out", ())) == 1:
        kwargs = kwargs | {"out": kwargs["out"][0]}
    if getattr(onp, name, None) is ufunc:
        if method == "__call__":
            return _call("numpy", _RENAMED.get(name, name), own, inputs, kwargs)
        if method == "reduce" and name in _REDUCTIONS:
            return _call("numpy", _REDUCTIONS[name], own, inputs, {"axis": 0} | kwargs)
    title = f"numpy.{name}" if method == "__call__" else f"numpy.{name}.{method}"
    if method != "at" or not isinstance(inputs[0], Array):
        return in_numpy(title, own, inputs, kwargs)

    def updated(target: Any, *others: Any) -> Any:
        own(copy := target.copy(), *others)
        return copy

    inputs[0]._assign(in_numpy(title, updated, inputs, kwargs))
    return None
