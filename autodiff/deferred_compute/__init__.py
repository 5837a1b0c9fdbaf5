"""Deferred compute: arrays that have shapes, get their values when they are read, and turn into a Symbol.

>>> from autodiff import deferred_compute as dc, np, sym
>>> x = np.ones(3)
>>> dc.set_variable(x, sym.var("x"))
>>> with dc.context():
...     y = (2 * x).sum()
>>> dc.get_symbol(y).eval(x=np.arange(3))[0].item(), y.item()
(6.0, 6.0)
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from autodiff.core.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from autodiff.core.modes import modes
from autodiff.deferred_compute.recorder import Recorder, histories
from autodiff.engine.array import Array
from autodiff.symbol import Symbol
from autodiff.symbol.nodes import walk

__all__ = ["clear", "context", "get_symbol", "is_deferred_compute", "set_deferred_compute", "set_variable"]


def is_deferred_compute() -> bool:
    """Whether this thread defers its operators."""
    return isinstance(modes.tracer, Recorder)


def set_deferred_compute(state: bool) -> bool:
    """Switch deferred compute on or off for this thread, and give the earlier state."""
    before = is_deferred_compute()
    if state and not before:
        if modes.tracer is not None:
            modes.tracer.materialize("switches deferred compute on")
        if modes.tracer is not None:
            raise UnsupportedError("deferred compute cannot start while a Symbol is built. Call the block on arrays.")
        modes.tracer = Recorder()
    elif before and not state:
        modes.tracer = None
    return before


@contextlib.contextmanager
def context(state: bool = True) -> Iterator[None]:
    """A `with` block in which operators are deferred; or, if `state` is false, run at once and leave no history."""
    before = set_deferred_compute(state)
    try:
        yield
    finally:
        set_deferred_compute(before)


def _listed(given: Any, kind: type, caller: str) -> list[Any]:
    items = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(item, kind) for item in items):
        got = [type(item).__name__ for item in items]
        raise ArgumentTypeError(f"{caller}: expected one {kind.__name__} or a list of them, got {got}.")
    return items


def set_variable(arrays: Any, variables: Any) -> None:
    """Let each array stand for a `sym.var` in the graphs of the calls that are deferred from now on."""
    arrays = _listed(arrays, Array, "set_variable")
    outputs = [output for variable in _listed(variables, Symbol, "set_variable") for output in variable._outputs]
    if len(arrays) != len(outputs):
        raise ArgumentError(f"set_variable: got {len(arrays)} arrays and {len(outputs)} variables. Give one for each.")
    for position, (array, output) in enumerate(zip(arrays, outputs, strict=True)):
        if output.node.operator:
            raise ArgumentError(f"set_variable: {output.node.name} is a result, not a variable. Make one with sym.var.")
        if (known := histories.get(array)) and known != output:
            raise ArgumentError(f"set_variable: array {position} stands for {known.node.name} already. Clear it first.")
    for array, output in zip(arrays, outputs, strict=True):
        histories.set(array, output, is_variable=True)


def get_symbol(output_arrays: Any, *, sym_cls: type[Symbol] = Symbol) -> Any:
    """The graph from the variables to these arrays, whether or not they have been read."""
    outputs = []
    for position, array in enumerate(_listed(output_arrays, Array, "get_symbol")):
        if (output := histories.get(array)) is None:
            raise ArgumentError(
                f"get_symbol: array {position} has no history. Compute it inside `with deferred_compute.context():`, "
                "and write to it only there."
            )
        outputs.append(output)
    if not outputs:
        raise ArgumentError("get_symbol: got no arrays. Give at least one.")
    for node in walk(outputs):
        for x in node.inputs:
            if x and x.node.name is None:
                raise ArgumentError(
                    f"get_symbol: {node.title} reads an array of shape {x.node.annotations['__shape__']} that stands "
                    "for no variable. Call set_variable on each input and parameter before it is used, and write to "
                    "results only while deferring."
                )
    return sym_cls(outputs)


def clear(arrays: Any) -> None:
    """Forget the variable or the history of each array. Its values stay available."""
    for array in _listed(arrays, Array, "clear"):
        histories.discard(array)
