"""The table that `Block.summary` shows."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from autodiff.display.tables import Table, printable
from autodiff.engine.array import Array
from autodiff.engine.flattening import leaves
from autodiff.gluon.block_tables import element_count, own_parameters
from autodiff.gluon.parameter import Parameter

_ROW = "{:>20}  {:>42} {:>15}"


class Summary(Table):
    """In text it has MXNet's columns, which lack the dtypes."""

    def __repr__(self) -> str:
        header = _ROW.format("Layer (type)", "Output Shape", "Param #")
        thin, thick = "-" * len(header), "=" * len(header)
        rows = [_ROW.format(printable(layer), printable(shapes), count) for layer, _, shapes, _, count in self.rows]
        return "\n".join([thin, header, thick, *rows, thick, *[note.replace(",", "") for note in self.notes], thin])


def summarize(root: Any, inputs: tuple[Any, ...]) -> Summary:
    """Run `root` eagerly on `inputs`, and list each call of a layer with its result's shape and its parameters."""
    rows: list[list[Any]] = [["Input", "", _shapes(inputs), _dtypes(inputs), 0]]
    used: list[Parameter] = []
    paths = {id(block): (path[:-1], block) for path, block in reversed([*root._descendants()])}

    def note(block: Any, args: Any, output: Any) -> None:
        own = own_parameters(block)
        if own or not hasattr(block, "__len__"):  # a plain sequence of layers would repeat its last row
            layer = f"{type(block).__name__}-{len(rows)}"
            rows.append([layer, paths[id(block)][0], _shapes(output), _dtypes(output), element_count(own)])
            used.extend(own)

    with contextlib.ExitStack() as stack:
        for _, block in paths.values():
            stack.enter_context(
                _overridden(block, _trace_cache=None, _forward_hooks={**block._forward_hooks, note: note})
            )
        root(*inputs)
    total, unique = element_count(used), element_count(set(used))
    trainable = element_count(parameter for parameter in used if parameter.grad_req != "null")
    totals = [
        f"Total params: {total:,}",
        f"Trainable params: {trainable:,}",
        f"Non-trainable params: {total - trainable:,}",
        f"Shared params: {total - unique:,}",
        f"Unique params: {unique:,}",
    ]
    return Summary(["layer", "name", "output shape", "dtype", "parameters"], rows, notes=totals)


@contextlib.contextmanager
def _overridden(block: Any, **attributes: Any) -> Iterator[None]:
    """Set attributes for a while, unseen by the block, which therefore keeps its compiled calls."""
    state = vars(block)
    before = {name: state[name] for name in attributes if name in state}
    state.update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del state[name]
        state.update(before)


def _dtypes(value: Any) -> str:
    return ", ".join(dict.fromkeys(x._data.dtype.name for x in leaves(value) if isinstance(x, Array)))


def _shapes(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_shapes([item])}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(f"[{_shapes(item)}]" if isinstance(item, list | tuple) else _shapes(item) for item in value)
    return str(value.shape if isinstance(value, Array) else value)
