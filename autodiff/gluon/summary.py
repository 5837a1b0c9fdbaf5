"""The table that `Block.summary` prints."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator
from typing import Any

from autodiff.engine.array import Array
from autodiff.gluon.parameter import Parameter

_ROW = "{:>20}  {:>42} {:>15}"


def summarize(root: Any, inputs: tuple[Any, ...]) -> str:
    """Run `root` eagerly on `inputs`, and list each call of a layer with its result's shape and its parameters."""
    rows: list[tuple[str, str, int]] = [("Input", _shapes(inputs), 0)]
    used: list[Parameter] = []

    def note(block: Any, args: Any, output: Any) -> None:
        own = list(dict.fromkeys([*block._scope.params.values(), *block._reg_params.values()]))
        if own or not hasattr(block, "__len__"):  # a plain sequence of layers would repeat its last row
            rows.append((f"{type(block).__name__}-{len(rows)}", _shapes(output), _count(own)))
            used.extend(own)

    with contextlib.ExitStack() as stack:
        for block in {id(block): block for _, block in root._descendants()}.values():
            stack.enter_context(_overridden(block, _cache=None, _forward_hooks={**block._forward_hooks, note: note}))
        root(*inputs)
    total, unique, trainable = _count(used), _count(set(used)), _count(p for p in used if p.grad_req != "null")
    header = _ROW.format("Layer (type)", "Output Shape", "Param #")
    thin, thick = "-" * len(header), "=" * len(header)
    totals = [
        f"Total params: {total}",
        f"Trainable params: {trainable}",
        f"Non-trainable params: {total - trainable}",
        f"Shared params: {total - unique}",
        f"Unique params: {unique}",
    ]
    return "\n".join([thin, header, thick, *[_ROW.format(*row) for row in rows], thick, *totals, thin])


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


def _count(parameters: Iterable[Parameter]) -> int:
    return sum(math.prod(parameter.shape) for parameter in parameters if parameter._shape_is_known)


def _shapes(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(f"[{_shapes(item)}]" if isinstance(item, list | tuple) else _shapes(item) for item in value)
    return str(value.shape if isinstance(value, Array) else value)
