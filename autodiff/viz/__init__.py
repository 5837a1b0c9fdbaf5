"""Pictures and tables of Symbols, blocks and the tape. None needs Graphviz."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from autodiff.core.errors import HybridizeError
from autodiff.display.tables import show
from autodiff.symbol import Symbol
from autodiff.viz import folding, reading
from autodiff.viz.drawing import Drawing
from autodiff.viz.explanation import Explanation
from autodiff.viz.symbol_summary import summary_of
from autodiff.viz.tape_reading import tape_boxes
from autodiff.viz.tracing import trace_block

__all__ = ["Drawing", "Explanation", "plot_block", "plot_network", "plot_tape", "print_summary"]


def plot_network(
    symbol: Symbol,
    title: str = "plot",
    save_format: str = "svg",
    shape: Mapping[str, Any] | None = None,
    dtype: Mapping[str, Any] | None = None,
    node_attrs: Mapping[str, Any] | None = None,
    hide_weights: bool = True,
) -> Drawing:
    """Draw a Symbol, with the shapes that follow from those of the inputs in `shape`.

    `save_format` is what `render` writes. `node_attrs` are Graphviz's, and go into the drawing's `source`.
    """
    boxes = reading.symbol_boxes(symbol, shape, dtype, "plot_network")
    return Drawing(list(boxes.values()), title, hide_weights, save_format, node_attrs)


def print_summary(
    symbol: Symbol,
    shape: Mapping[str, Any] | None = None,
    line_length: int = 120,
    positions: Sequence[float] = (0.44, 0.64, 0.74, 1.0),
) -> None:
    """Show a Symbol's layers, with their shapes and numbers of parameters. In text, columns end at `positions`."""
    show(summary_of(symbol, shape, line_length, positions))


def plot_block(block: Any, *inputs: Any, hide_weights: bool = True, **kwargs: Any) -> Drawing:
    """Draw the graph that tracing `block(*inputs, **kwargs)` gives. Nothing is compiled, and the block is unchanged."""
    outcome, boxes, _ = trace_block(block, inputs, kwargs, "plot_block")
    if outcome.obstacle:
        reason, source = outcome.obstacle
        raise HybridizeError(
            f"plot_block: {type(block).__name__} has no graph: forward {reason}{f' at {source}' if source else ''}. "
            "Record a call, and draw its result with plot_tape."
        )
    return Drawing(boxes, type(block).__name__, hide_weights)


def plot_tape(array: Any, names: Mapping[str, Any] | None = None, hide_weights: bool | None = None) -> Drawing:
    """Draw the recorded calls behind `array`. Layers' weights are hidden if there are many boxes.

    `names` labels arrays or Parameters, as `{"x": x}` or `net.collect_params()` do.

    >>> from autodiff import autograd, np, viz
    >>> x = np.ones(3)
    >>> x.attach_grad()
    >>> with autograd.record():
    ...     y = np.exp(x).as_nd_ndarray().sum()
    >>> viz.plot_tape(y, {"x": x})
    Tape
        call    of  dialect  shape
    --  ------  --  -------  -----
    %0  x                    (3,)
    %1  np.exp  %0  NumPy    (3,)
    %2  nd.sum  %1  legacy   (1,)
    """
    boxes = tape_boxes(array, names or {})
    return Drawing(boxes, "Tape", len(boxes) > folding.MOST_BOXES if hide_weights is None else hide_weights)
