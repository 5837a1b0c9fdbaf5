"""`check_gradients`: derivatives of any order against finite differences."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from autodiff.core.dtypes import FLOAT64, is_float
from autodiff.core.errors import ArgumentError, MXNetError
from autodiff.core.modes import switched
from autodiff.engine.array import Array
from autodiff.engine.tape_walks import leaves_behind
from autodiff.gluon.block import Block
from autodiff.gluon.eager import eagerly
from autodiff.gluon.parameter import Parameter
from autodiff.testing.differences import checked_tolerance, excessive
from autodiff.testing.examples import Example, arrays_in, as_block, holds_floats, like
from autodiff.testing.finite_differences import Slopes
from autodiff.testing.reports import Report
from autodiff.testing.wrong_derivatives import first_wrong_derivative
from autodiff.tracing.reachable_state import ReachableState
from autodiff.tracing.snapshot import Snapshot

__all__ = ["check_gradients"]


def check_gradients(
    block: Any,
    *inputs: Any,
    kwargs: Mapping[str, Any] | None = None,
    order: int = 1,
    train_mode: bool = True,
    tolerance: float | None = None,
    raises: bool = True,
) -> Report:
    """Check the derivatives of a block or function, up to `order`, for its float inputs and its parameters.

    Each is compared with finite differences along a random direction, eagerly, in float64 and with the same random
    draws. The block, its gradients and the generators are left as they were found.

    A failure raises `CheckFailed`, which names the operator at fault; with `raises=False` it is returned.
    """
    __tracebackhide__ = True
    block, subject = as_block("check_gradients", block)
    example, tolerance = Example.given("check_gradients", inputs, kwargs), checked_tolerance(tolerance)
    if not isinstance(order, int | np.integer) or order < 1:
        raise ArgumentError(f"check_gradients: order must be a whole number, 1 or more, got {order!r}.")
    report, reachable = Report("check_gradients", subject), ReachableState(block)
    with Snapshot(reachable), eagerly(reachable), switched(recording=False, training=bool(train_mode)):
        example.copy().call(block)  # which finishes deferred initialisation, and raises the block's own errors
        _check(block, _in_float64(block, example, report), order, tolerance, report)
    return report.deliver(raises)


def _in_float64(block: Block, example: Example, report: Report) -> Example:
    """Widen the arrays in reachable and give widened inputs, unless the block refuses them."""
    reachable = ReachableState(block)
    narrow = Snapshot(reachable)
    for parameter in reachable.variables:
        if isinstance(parameter, Parameter) and is_float(parameter._dtype):
            parameter._dtype = FLOAT64
    for array in filter(holds_floats, reachable.arrays().values()):
        array._data = like(array, array._read().astype(FLOAT64))._data
    wide = example.copy(lambda x: x._read().astype(FLOAT64) if holds_floats(x) else x._read())
    try:
        wide.copy().call(block)
    except MXNetError as error:
        narrow.restore()
        report.note(f"It does not run in float64, so it was checked in its own dtypes, less sharply ({error})")
        return example.copy()
    return wide


def _check(block: Block, example: Example, order: int, tolerance: float | None, report: Report) -> None:
    reachable = ReachableState(block)
    inputs = {name: x for name, x in example.arrays().items() if holds_floats(x)}
    captured = {name: x for name, x in reachable.arrays().items() if x._leaf}
    for array in [*inputs.values(), *captured.values()]:
        array.attach_grad()  # new buffers, so the user's are not written to
    start = Snapshot(reachable)

    def forward() -> list[Array]:
        moved = [array._data for array in captured.values()]  # the finite differences' doing, which must stay
        start.restore()
        for array, data in zip(captured.values(), moved, strict=True):
            array._data = data
        return list(arrays_in(example.call(block)).values())

    with switched(recording=True):
        outputs = forward()
    if not any(map(holds_floats, outputs)):
        raise ArgumentError(
            f"check_gradients: {report.subject} returns no float array, so there is nothing to differentiate. "
            "Return the arrays that it computes, without asnumpy() or item()."
        )
    reached = set(leaves_behind(outputs))
    own = {id(x) for parameter in block.collect_params().values() for x in parameter._data or ()}
    parameters = {name: x for name, x in captured.items() if id(x) in own or x._leaf in reached}
    if not inputs and not parameters:
        raise ArgumentError("check_gradients: there is nothing to differentiate. Give a float input or a parameter.")
    for current in range(1, order + 1):
        slopes = Slopes(forward, inputs | parameters, current, tolerance)
        differences = slopes.differences()
        report.add(f"order {current}", "input gradients", [x for x in differences if x.name in inputs])
        report.add(f"order {current}", "parameter gradients", [x for x in differences if x.name not in inputs])
        if wrong := excessive(differences):
            report.problem = f"the derivative of order {current} for {wrong[0].name} is not its slope: {wrong[0]}."
            start.restore()
            culprit = first_wrong_derivative(block, example, current, tolerance)
            report.blame(culprit, block, "the block cannot be traced, or each of its calls is right by itself.")
            return
