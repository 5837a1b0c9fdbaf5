"""Telling the user when NumPy computes from recorded arrays, since no gradient flows through its own results."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from autodiff.core.modes import modes
from autodiff.engine.array import Array
from autodiff.engine.nesting import leaves
from autodiff.engine.tape import is_live
from autodiff.engine.tracer import users_line

_shown: dict[Any, Any] = {}  # where `warnings` notes what it has said already


def warn_of_lost_gradient(title: str, operands: Any, results: Any, remedy: str) -> None:
    """Warn if NumPy's function `title` made fractional `results` of its own from `operands` that are being recorded."""
    if not modes.recording:
        return
    fractional = any(isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "fc" for x in leaves(results))
    if fractional and any(
        isinstance(x, Array) and x._data.dtype.kind == "f" and is_live(x._link) for x in leaves(operands)
    ):
        file, line = users_line() or (__file__, 0)
        text = f"{title} gives NumPy's own array here, so no gradient flows through it. {remedy}"
        warnings.warn_explicit(
            f"{text} If none is wanted, call detach() first.", UserWarning, file, line, registry=_shown
        )
