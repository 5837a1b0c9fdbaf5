"""Rewriting the calls that only this library has into ones that MXNet runs too."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from autodiff.core.dtypes import BOOL
from autodiff.engine.operator import OPERATORS
from autodiff.ir.value import Spec
from autodiff.symbol.inference import open_shape
from autodiff.symbol.nodes import family, rewritten, updated_inputs, walk
from autodiff.tracing.graph import Node, Output

SpecOf = Callable[[Output], Spec | None]


class _Steps:
    """Makes the calls that replace one node. The last one takes its name."""

    def __init__(self, node: Node, specs: Sequence[Spec | None]) -> None:
        self.node, self.specs, self._count = node, specs, 0

    @property
    def inputs(self) -> list[Output]:
        """The node's inputs."""
        return [x for x in self.node.inputs if x]

    def __call__(self, operator: str, *inputs: Output, **settings: Any) -> Output:
        found, self._count = OPERATORS[operator], self._count + 1
        name = f"{self.node.name}_step{self._count}"
        call = Node(found, *found.signature.bind(inputs, settings), name, dict(self.node.annotations))
        return Output(call)

    def flat(self, x: Output, start: int, stop: int | None) -> Output:
        """A run of the elements of `x`."""
        return self("slice", self("Reshape", x, shape=-1), begin=[start], end=[stop])


def _spelled_out(key: tuple[Any, ...], data: Spec | None) -> list[Any] | None:
    """An index key with whole slices for its `...`, if the number of axes tells how many."""
    items = list(key[:-1] if key[-1:] == ("...",) else key)
    if "..." in items and data:
        at = items.index("...")
        items[at : at + 1] = [(None, None, None)] * (len(data.shape) - sum(item is not None for item in items) + 1)
    return None if "..." in items or any(type(item) is tuple and item[0] == "mask" for item in items) else items


def _bounds(items: list[Any]) -> dict[str, Any]:
    """The attributes of a slice that makes the cuts of an index key, and keeps every axis."""

    def span(item: Any) -> Any:
        if type(item) is int:
            return item, item + 1 or None, None
        return (None, None, None) if item == "array" else item

    spans = [span(item) for item in items if item is not None]
    return dict(zip(("begin", "end", "step"), zip(*spans, strict=True), strict=False))


def _getitem(steps: _Steps) -> Output | None:
    (result, *indexes), items = steps.inputs, _spelled_out(steps.node.attrs["key"], steps.specs[0])
    if items is None:
        return None
    axes = [item for item in items if item is not None]
    # An index of unknown dtype may be a mask, which `take` would read as positions.
    maybe_masks = [spec for spec in steps.specs[1:] if spec is None or spec.dtype == BOOL]
    numpy_mode = steps.node.operator is OPERATORS["_npi_getitem"]
    if maybe_masks and numpy_mode and items == ["array"] and all(len(x.shape) == 1 for x in maybe_masks if x):
        return steps("_npi_advanced_indexing", *steps.inputs)
    if indexes and (any(type(item) is int for item in items) or None in items or maybe_masks):
        return None
    if len(indexes) > 1 and not (axes[: len(indexes)].count("array") == len(indexes) and _alike(steps.specs[1:])):
        return None
    if any(item not in ("array", (None, None, None)) for item in axes):
        result = steps("slice", result, **_bounds(axes))
    if len(indexes) > 1:
        return steps("gather_nd", result, steps("stack", *indexes))
    if indexes:
        return steps("take", result, indexes[0], axis=axes.index("array"), mode="wrap")
    if dropped := [axis for axis, item in enumerate(axes) if type(item) is int]:
        result = steps("_npi_squeeze" if numpy_mode else "squeeze", result, axis=dropped)
    for axis, item in enumerate(item for item in items if type(item) is not int):
        result = steps("expand_dims", result, axis=axis) if item is None else result
    return steps("_copy", result) if result is steps.inputs[0] else result


def _alike(specs: Sequence[Spec | None]) -> bool:
    return None not in specs and len(set(specs)) == 1


def _setitem(steps: _Steps) -> Output | None:
    items, (data, value, *indexes) = _spelled_out(steps.node.attrs["key"], steps.specs[0]), steps.inputs
    target, given = steps.specs[:2]
    if items is None or indexes or None in items or not (target and given and target.shape):
        return None
    items += [(None, None, None)] * (len(target.shape) - len(items))
    sizes = [1 if type(x) is int else len(range(size)[slice(*x)]) for x, size in zip(items, target.shape, strict=True)]
    own = reversed(given.shape)
    aligned = [1 if type(item) is int else next(own, 1) for item in reversed(items)][::-1]
    spread = steps("broadcast_to", steps("Reshape", value, shape=aligned), shape=sizes)
    return steps("_slice_assign", data, steps("Cast", spread, dtype=target.dtype), **_bounds(items))


def _read_window(steps: _Steps) -> Output:
    offset, shape = steps.node.attrs["offset"], steps.node.attrs["shape"]
    run = steps.flat(steps.inputs[0], offset, offset + math.prod(shape))
    return steps("Reshape", run, shape=shape) if shape else steps("_npi_squeeze", run)


def _write_window(steps: _Steps) -> Output | None:
    (data, view), offset, written = steps.inputs, steps.node.attrs["offset"], steps.specs[1]
    if written is None:
        return None
    bounds = {"begin": [offset], "end": [offset + math.prod(written.shape)]}
    flat = steps("_slice_assign", steps("Reshape", data, shape=-1), steps("Reshape", view, shape=-1), **bounds)
    return steps("reshape_like", flat, data)


def _expand_dims(steps: _Steps) -> Output | None:
    result, axes = steps.inputs[0], steps.node.attrs["axis"]
    if not axes or min(axes) < 0 <= max(axes):
        return None
    for axis in sorted(axes, key=abs):
        result = steps("expand_dims", result, axis=axis)
    return result


def _renamed(operator: str) -> Callable[[_Steps], Output]:
    return lambda steps: steps(operator, *steps.inputs, **steps.node.attrs)


def _unchecked(steps: _Steps) -> Output | None:
    """MXNet's `pick` cannot refuse an index. For those in range, clipping does the same."""
    attrs = steps.node.attrs
    return steps("pick", *steps.inputs, **attrs | {"mode": "clip"}) if attrs["mode"] == "raise" else None


_RULES: dict[str, Callable[[_Steps], Output | None]] = {
    "_alias": _renamed("_copy"),
    "_getitem": _getitem,
    "_legacy_alias": _renamed("_copy"),
    "_npi_expand_many_dims": _expand_dims,
    "_npi_getitem": _getitem,
    "_npi_reshape_view": _renamed("_np_reshape"),
    "_npi_setitem": _setitem,
    "_read_window": _read_window,
    "_reshape_view": _renamed("Reshape"),
    "_setitem": _setitem,
    "_write_window": _write_window,
    "pick": _unchecked,
}


_ARITHMETIC = {f"broadcast_{name}": _renamed(f"elemwise_{name}") for name in ("add", "sub", "mul", "div")}


def _closing_calls(outputs: Sequence[Output], spec_of: SpecOf) -> set[Node]:
    """The arithmetic that tells the batch size of a state such as `zeros((0, 8))`, which a broadcast would not."""
    left_open, closing = set(), set()
    for node in walk(outputs):
        if not node.operator:
            continue
        inputs = [x for x in node.inputs if x]
        opens = [x.node in left_open for x in inputs]
        deciding = opens[:1] if node.operator.traits.weights else opens[1:] if node.operator.name == "where" else opens
        if open_shape(node) or (deciding and all(deciding)):
            left_open.add(node)
        computed = all(x.node.operator for x in inputs)  # a parameter may match the example's batch by chance
        if any(opens) and computed and node.operator.name in _ARITHMETIC and _alike(list(map(spec_of, inputs))):
            closing.add(node)
    return closing


def portable(outputs: Sequence[Output], spec_of: SpecOf, remove_amp_cast: bool) -> list[Output]:
    """An equal graph with MXNet's operators, wherever that is possible. `spec_of` tells some values' shapes."""
    closing = _closing_calls(outputs, spec_of)

    def rewrite(old: Node, new: Node) -> Sequence[Output] | None:
        if not old.operator:
            return None
        if remove_amp_cast and old.operator.name in ("amp_cast", "amp_multicast"):
            return [x for x in new.inputs if x]
        steps = _Steps(new, [x and spec_of(x) for x in old.inputs])
        if not old.recorded:
            states = updated_inputs(new)
            flows = [x and x.node.recorded and y not in states for x, y in zip(old.inputs, new.inputs, strict=True)]
            new.inputs = [steps("BlockGrad", x) if x and flow else x for x, flow in zip(new.inputs, flows, strict=True)]
        rule = _ARITHMETIC[old.operator.name] if old in closing else _RULES.get(family(old.operator))
        result = rule and rule(steps)
        if result:
            result.node.name = old.name
        return result and [result]

    return rewritten(outputs, rewrite)
