"""Telling the user when NumPy computes from recorded arrays, since no gradient flows through its own results."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from autodiff.core.dtypes import is_float, kind_of
from autodiff.core.modes import modes
from autodiff.core.sources import users_line
from autodiff.engine.array import Array
from autodiff.engine.flattening import leaves
from autodiff.engine.tape import is_live

_shown: dict[Any, Any] = {}  # where `warnings` notes what it has said already


def warn_of_lost_gradient(title: str, operands: object, results: object, remedy: str) -> None:
    """Warn if NumPy's function `title` made fractional `results` of its own from `operands` that are being recorded."""
    if not modes.recording:
        return
    if not any(map(_is_numpys_fraction, leaves(results))) or not any(map(_wants_gradient, leaves(operands))):
        return
    file, line = users_line() or (__file__, 0)
    text = f"{title} gives NumPy's own array here, so no gradient flows through it. {remedy}"
    warnings.warn_explicit(f"{text} If none is wanted, call detach() first.", UserWarning, file, line, registry=_shown)


def _is_numpys_fraction(x: object) -> bool:
    return isinstance(x, np.ndarray | np.generic) and kind_of(x.dtype) in "fc"


def _wants_gradient(x: object) -> bool:
    return isinstance(x, Array) and is_float(x._data.dtype) and is_live(x._link)
