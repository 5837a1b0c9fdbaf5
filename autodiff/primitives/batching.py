"""Batching: values that were computed for one example, computed for all at once along a new first axis."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from autodiff.core.dtypes import Shape
from autodiff.core.spans import whole
from autodiff.ir.program import ancestors
from autodiff.ir.sources import placeholder
from autodiff.ir.value import Kind, Primitive, Value
from autodiff.primitives import views
from autodiff.primitives.checks import WITH_GRADIENT, with_checks, with_gradient, with_gradients
from autodiff.primitives.contraction import contract
from autodiff.primitives.convolution import CONVOLVE, CONVOLVE_DATA, CONVOLVE_WEIGHT
from autodiff.primitives.gathering import gather
from autodiff.primitives.reductions import reduce_sum
from autodiff.primitives.scans import Loop, scan

Made = Value | list[Value]


def batched(outputs: Sequence[Value], examples: Mapping[Value, Value], size: int) -> list[Value]:
    """Each of `outputs` for `size` examples. `examples` has the whole batch for some values that they come from."""
    batches: dict[Value, Any] = dict(examples)
    for step in ancestors(outputs, examples):
        if any(x in batches for x in step.inputs):
            batches[step] = made = _RULES.get(step.primitive.kind, _in_turn)(_Step(step, batches, size))
            for value in made if isinstance(made, list) else [made]:
                value.origin = step.origin or value.origin
    return [batches[x] if x in batches else _repeated(x, size) for x in outputs]


def _repeated(x: Value, size: int) -> Value:
    return views.broadcast_to(x, (size, *x.shape))


class _Step:
    """A step, of which some inputs are batched."""

    def __init__(self, value: Value, batches: Mapping[Value, Any], size: int) -> None:
        self.value = value
        self.params = value.params
        self.size = size
        self.flags = [x in batches for x in value.inputs]
        self.inputs: list[Any] = [batches.get(x, x) for x in value.inputs]

    def full(self, position: int) -> Value:
        """An input with the batch axis, whether it had one or not."""
        x: Value = self.inputs[position]
        return x if self.flags[position] else _repeated(x, self.size)

    def aligned(self, position: int, ndim: int) -> Value:
        """An input that broadcasts against examples of `ndim` axes."""
        x: Value = self.inputs[position]
        return views.expand_dims(x, range(1, 2 + ndim - x.ndim)) if self.flags[position] else x

    def again(self, *inputs: Value, **changed: Any) -> Value:
        """The primitive on other inputs, without the promotions that its first call made."""
        return Primitive.__call__(self.value.primitive, *inputs, **self.params | changed)


def _elementwise(step: _Step) -> Value:
    return step.again(*[step.aligned(position, step.value.ndim) for position in range(len(step.inputs))])


def _check(step: _Step) -> Value:
    ndim = max(x.ndim for x in step.value.inputs)
    checked = step.full(0)
    aligned = views.expand_dims(checked, range(1, 2 + ndim - checked.ndim))
    return views.reshape(step.again(aligned, step.aligned(1, ndim)), checked.shape)


def _view_params(view: Primitive, params: Mapping[str, Any], size: int) -> dict[str, Any]:
    if view is views.TRANSPOSE:
        return {"axes": (0, *[axis + 1 for axis in params["axes"]])}
    if view is views.SLICE:
        return {"spans": (whole(size), *params["spans"])}
    return {"shape": (size, *params["shape"])} if "shape" in params else dict(params)  # windows lie on the last axes


def _view(step: _Step) -> Value:
    view, ndim = step.value.primitive, step.value.ndim
    x = step.aligned(0, ndim) if view is views.BROADCAST else step.inputs[0]
    return step.again(x, **_view_params(view, step.params, step.size))


def _placement(step: _Step) -> Value:
    regions = tuple(
        views.Region(view, tuple(_view_params(view, dict(params), step.size).items()))
        for view, params in step.params["regions"]
    )
    return step.again(*map(step.full, range(len(step.inputs))), regions=regions)


def _reduction(step: _Step) -> Value:
    return step.again(step.inputs[0], axes=tuple(axis + 1 for axis in step.params["axes"]))


def _contraction(step: _Step) -> Value:
    *operands, out = step.params["labels"]
    left, right = ((-1, *labels) if flag else labels for labels, flag in zip(operands, step.flags, strict=True))
    return contract(step.inputs[0], left, step.inputs[1], right, (-1, *out))


def _convolution(step: _Step) -> Value:
    """With shared weights the examples join the images. Otherwise each example is a group of channels."""
    shape, size, primitive = step.value.shape, step.size, step.value.primitive
    if primitive is not CONVOLVE_WEIGHT and not step.flags[1]:
        return views.reshape(step.again(_merged(step.inputs[0], 0), step.inputs[1]), (size, *shape))
    if not size:
        return views.full((size, *shape), 0, step.value.dtype)
    images = [_merged(views.swapaxes(step.full(position), 0, 1), 1) for position in range(2)]
    groups = size * step.params["groups"]
    if primitive is CONVOLVE_WEIGHT:
        return views.reshape(step.again(*images, groups=groups), (size, *shape))
    assert primitive in (CONVOLVE, CONVOLVE_DATA)
    made = step.again(images[0], _merged(step.full(1), 0), groups=groups)
    return views.swapaxes(views.reshape(made, (shape[0], size, *shape[1:])), 0, 1)


def _merged(x: Value, axis: int) -> Value:
    return views.reshape(x, (*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :]))


def _with_unit_batch(step: _Step, position: int) -> Value:
    x: Value = step.inputs[position]
    return x if step.flags[position] else views.expand_dims(x, 0)


def _gather(step: _Step) -> Value:
    axis, shape = step.params["axis"], step.value.shape
    x, index = step.inputs
    if step.flags[0]:
        return gather(x, _with_unit_batch(step, 1), axis + 1)
    # The examples' indexes are joined, so that the gradient of a shared table is one table.
    joined = gather(x, _merged(views.moveaxis(index, 0, axis), axis), axis)
    return views.moveaxis(views.reshape(joined, (*shape[:axis], step.size, *shape[axis:])), axis, 0)


def _scatter(step: _Step) -> Value:
    return step.again(step.full(0), _with_unit_batch(step, 1), step.full(2), axis=step.params["axis"] + 1)


def _mark(step: _Step) -> Made:
    value = step.value
    if "rule" not in value.params:
        return step.again(step.inputs[0])
    count = len(value.results) or 1
    specs = [x.spec for x in value.inputs]
    rule, flags, size = value.params["rule"], step.flags[count:], step.size
    is_single = value.primitive is WITH_GRADIENT

    def batched_rule(grads: list[Value | None], results: list[Value], *inputs: Value) -> list[Value | None]:
        seeds = [None if grad is None else placeholder(*spec) for grad, spec in zip(grads, specs, strict=False)]
        outs = [placeholder(*spec) for spec in specs[:count]]
        own = [placeholder(*spec) if flag else x for x, spec, flag in zip(inputs, specs[count:], flags, strict=True)]
        pulled = rule(seeds[0], outs[0], *own) if is_single else rule(seeds, outs, *own)
        pairs = zip([*seeds, *outs, *own], [*grads, *results, *inputs], strict=True)
        examples = {example: batch for example, batch in pairs if example is not batch}
        made = iter(batched([grad for grad in pulled if grad is not None], examples, size))  # type: ignore[arg-type]
        return [
            None if grad is None else _gradient_for(next(made), spec.shape, flag)
            for grad, spec, flag in zip(pulled, specs[count:], flags, strict=True)
        ]

    results, inputs = list(map(step.full, range(count))), step.inputs[count:]
    if is_single:
        return with_gradient(results[0], inputs, lambda grad, out, *rest: batched_rule([grad], [out], *rest))
    return with_gradients(results, inputs, batched_rule)


def _gradient_for(grads: Value, shape: Shape, is_batched: bool) -> Value:
    """The examples' gradients of a value of `shape`. A rule may leave it to its caller to undo broadcasting."""
    if not is_batched:
        return reduce_sum(grads, 0)
    extra = grads.ndim - 1 - len(shape)
    return reduce_sum(grads, range(1, 1 + extra)) if extra > 0 else views.expand_dims(grads, range(1, 1 - extra))


def _composite(step: _Step) -> Made:
    value = step.value
    if value.primitive.vjp is not None:  # which its expansion need not share
        return _in_turn(step)
    expanded = value.primitive.kernel(*value.inputs, **value.params)
    examples = {x: batch for x, batch, flag in zip(value.inputs, step.inputs, step.flags, strict=True) if flag}
    return batched([expanded], examples, step.size)[0]


def _loop(step: _Step) -> list[Value]:
    loop: Loop = step.params["loop"]
    edge = loop.states + loop.sequences
    flags = [True] * loop.states + step.flags[loop.states :]

    def body(states: list[Value], items: list[Value]) -> tuple[list[Value], list[Value]]:
        given = [*states, *items, *step.inputs[edge:]]
        own = [
            placeholder(*old.spec) if flag else x for old, x, flag in zip(loop.body.inputs, given, flags, strict=True)
        ]
        copies = loop.body.substitute(own)
        outputs = with_checks([copies[x] for x in loop.body.outputs], [copies[x] for x in loop.body.checks])
        results = batched(outputs, {x: batch for x, batch in zip(own, given, strict=True) if x is not batch}, step.size)
        return results[: loop.states], results[loop.states :]

    sequences = [
        views.swapaxes(step.inputs[at], 0, 1) if flags[at] else step.inputs[at] for at in range(loop.states, edge)
    ]
    last, stacked = scan(body, list(map(step.full, range(loop.states))), sequences, loop.reverse)
    return [*last, *[views.swapaxes(x, 0, 1) for x in stacked]]


def _in_turn(step: _Step) -> Made:
    """A host step runs once for each example."""

    def body(states: list[Value], items: list[Value]) -> tuple[list[Value], list[Value]]:
        remaining = iter(items)
        pairs = zip(step.inputs, step.flags, strict=True)
        made = step.value.with_inputs([next(remaining) if flag else x for x, flag in pairs])
        return [], made.parts() or [made]

    _, stacked = scan(body, [], [x for x, flag in zip(step.inputs, step.flags, strict=True) if flag])
    return stacked if step.value.results else stacked[0]


_RULES: dict[Kind, Callable[[_Step], Made]] = {
    Kind.ELEMENTWISE: _elementwise,
    Kind.VIEW: _view,
    Kind.PLACEMENT: _placement,
    Kind.REDUCTION: _reduction,
    Kind.CONTRACTION: _contraction,
    Kind.CONVOLUTION: _convolution,
    Kind.GATHER: _gather,
    Kind.SCATTER: _scatter,
    Kind.CHECK: _check,
    Kind.MARK: _mark,
    Kind.COMPOSITE: _composite,
    Kind.LOOP: _loop,
    Kind.PART: lambda step: step.inputs[0][step.params["index"]],
}
