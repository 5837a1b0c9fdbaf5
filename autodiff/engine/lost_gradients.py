"""No gradient passes through NumPy's own functions, so their results refuse one instead of dropping it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.core.dtypes import as_dtype, is_float, is_supported, kind_of
from autodiff.core.errors import AutogradError, MXNetError, UnsupportedError
from autodiff.core.modes import modes
from autodiff.engine.array import NUMPY, Array
from autodiff.engine.differentiable_program import DifferentiableProgram
from autodiff.engine.flattening import leaves
from autodiff.engine.tape import Entry, Label, Link, is_live


class _Opaque(Label):
    """A call on the tape that no gradient can pass."""

    def specialize_for(self, values: Sequence[Any], attrs: dict[str, Any]) -> DifferentiableProgram:
        raise UnsupportedError(
            f"{self.title}: it falls back to NumPy, so it has no gradient. "
            "Call detach() on its input, or use operators that have one."
        )


def opaque_link(title: str, sources: Sequence[Link | None]) -> Link:
    """The place on the tape of a result of NumPy's function `title`."""
    return Entry(_Opaque(title, NUMPY), {}, sources, ()), 0


def _lost(title: str, remedy: str) -> MXNetError:
    return AutogradError(
        "NumPy's own array would hold the result, and no gradient can pass through that. "
        f"{remedy}, or call detach() on the recorded input if none is wanted."
    ).within(title)


def _recorded(operands: object) -> list[Array]:
    found = leaves(operands) if modes.recording else ()
    return [x for x in found if isinstance(x, Array) and is_float(x._data.dtype) and is_live(x._link)]


def _is_numpys_fraction(x: object) -> bool:
    return isinstance(x, np.ndarray | np.generic) and kind_of(x.dtype) in "fc"


def refuse_lost_gradient(title: str, operands: object, results: object, remedy: str) -> None:
    """Raise if `results` has fractions in arrays of NumPy's own, and `operands` are being recorded."""
    if _recorded(operands) and any(map(_is_numpys_fraction, leaves(results))):
        raise _lost(title, remedy)


def guarded(title: str, operands: object, result: Any) -> Any:
    """What NumPy's function `title` gave. If `operands` are being recorded, its floats become `np` arrays.

    Those can be printed, plotted and added up, and a backward pass that reaches one raises.
    """
    sources = _recorded(operands)
    if sources and isinstance(result, list | tuple):
        return getattr(result, "_make", type(result))([guarded(title, sources, item) for item in result])
    if not (sources and _is_numpys_fraction(result)):
        return result
    if not is_supported(result.dtype):
        raise _lost(title, "Use real numbers")
    link = opaque_link(title, [x._link for x in sources])
    return NUMPY.array_type(np.array(result, as_dtype(result.dtype), order="C"), sources[0]._device, link)
