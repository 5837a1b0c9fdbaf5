"""`dynamic_unroll`: a cell run over a sequence as one loop, whose graph does not grow with the length."""

from __future__ import annotations

from typing import Any

from autodiff.core.errors import ArgumentError
from autodiff.gluon.dialects import namespace_of, of_kind

__all__ = ["dynamic_unroll"]


def dynamic_unroll(
    cell: Any,
    inputs: Any,
    begin_state: Any,
    drop_inputs: float = 0,
    drop_outputs: float = 0,
    layout: str = "TNC",
    valid_length: Any = None,
) -> tuple[Any, list[Any]]:
    """As `cell.unroll` on one array, with `foreach`. Each dropout mask serves the whole sequence."""
    if layout[:2] not in ("NT", "TN"):
        raise ArgumentError(f"dynamic_unroll: layout must be 'NTC' or 'TNC', got {layout!r}.")
    F = namespace_of(inputs)

    def swapped(x: Any) -> Any:
        return F.swapaxes(x, dim1=0, dim2=1) if layout.startswith("N") else x

    def dropped(x: Any, rate: float) -> Any:
        return F.Dropout(x, p=rate, axes=(0,)) if rate else x

    def masked(x: Any) -> Any:
        return x if valid_length is None else F.SequenceMask(x, valid_length, use_sequence_length=True)

    def step(x: Any, states: list[Any]) -> tuple[list[Any], list[Any]]:
        output, states = cell(x, states)
        return [output] if valid_length is None else [output, *states], states

    steps = of_kind(masked(dropped(swapped(inputs), drop_inputs)), inputs)
    (outputs, *history), states = F.contrib.foreach(step, steps, list(begin_state))
    if valid_length is not None:
        states = [F.SequenceLast(state, valid_length, use_sequence_length=True) for state in history]
    return of_kind((swapped(masked(dropped(outputs, drop_outputs))), states), inputs)
