"""The checks of `Block.call_with`."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from typing import Any

from autodiff.core.errors import ArgumentError, ArgumentTypeError, DeferredInitializationError, ShapeError
from autodiff.engine.array import NUMPY, Array
from autodiff.gluon.parameter import Parameter


def other_values(block: Any, values: Any, first_input: object) -> dict[Parameter, Array]:
    """The array for each parameter that `values` names, in the dialect of the block's first input."""
    title = f"{type(block).__name__}.call_with"
    if not isinstance(values, Mapping):
        raise ArgumentTypeError(f"{title}: the first argument must be a dict of arrays, got {type(values).__name__}.")
    parameters = block.collect_params()
    found = {}
    for name, array in values.items():
        parameter = parameters._other_names.get(name)
        if parameter is None:
            known = difflib.get_close_matches(str(name), parameters, 3, 0)
            raise ArgumentError(f"{title}: there is no parameter {name!r}. The nearest names are {known}.")
        if not isinstance(array, Array):
            remedy = "Pass its data()." if isinstance(array, Parameter) else "Make one with array()."
            raise ArgumentTypeError(f"{title}: {name!r} must be an array, got {type(array).__name__}. {remedy}")
        if parameter._deferred_init:
            raise DeferredInitializationError(f"{title}: {name!r} has no shape yet. Call the block itself once first.")
        if array.shape != parameter.shape:
            raise ShapeError(f"{title}: {name!r} has shape {array.shape}, and the parameter has {parameter.shape}.")
        like = first_input if isinstance(first_input, Array) else array
        found[parameter] = array.as_np_ndarray() if like.dialect is NUMPY else array.as_nd_ndarray()
    return found
