"""Attention as one step, so that a back end may compute it in blocks and never store the scores.

`ATTEND` is `weighting(softmax(scoring(q @ k.T))) @ v`. Both chains are elementwise, and read the step's other inputs,
its operands, which have the scores' shape. The weighting is linear. All inputs have the same batch axes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from autodiff.core.dtypes import Data, is_float
from autodiff.ir.interpreter import Interpreter
from autodiff.ir.program import Program
from autodiff.ir.value import Kind, Primitive, Spec, Value
from autodiff.primitives.checks import distinct, stop_gradient
from autodiff.primitives.contraction import matmul
from autodiff.primitives.differentiation import gradients
from autodiff.primitives.normalization import softmax
from autodiff.primitives.reductions import reduce_max, reduce_sum
from autodiff.primitives.transcendental import exp
from autodiff.primitives.views import swapaxes, zeros_like


class Link(NamedTuple):
    """A step of a chain. What the chain has computed so far is its input at `position`; the `others` are operands."""

    primitive: Primitive
    params: tuple[tuple[str, Any], ...]
    position: int
    others: tuple[int, ...]


Chain = tuple[Link, ...]


def chained(chain: Chain, x: Value, operands: Sequence[Value]) -> Value:
    """What a chain makes of `x`."""
    for primitive, params, position, others in chain:
        inputs = [operands[at] for at in others]
        inputs.insert(position, x)
        x = Primitive.__call__(primitive, *inputs, **dict(params))
    return x


def _attended(q: Value, k: Value, v: Value, *operands: Value, scoring: Chain, weighting: Chain) -> list[Value]:
    """The result, and for each query its largest score and the inverse of its sum of powers."""
    scores = chained(scoring, matmul(q, swapaxes(k, -1, -2)), operands)
    top = reduce_max(scores, -1, keepdims=True)
    inverse = 1 / reduce_sum(exp(scores - top), -1, keepdims=True)
    return [matmul(chained(weighting, softmax(scores, -1), operands), v), stop_gradient(top), stop_gradient(inverse)]


def _pulled(grad: Value, level: Value, top: Value, inverse: Value, *inputs: Value, **chains: Any) -> list[Value]:
    """The gradients for q, k and v. The statistics only spare a kernel work."""
    found = _pulled_through(functools.partial(_attended, **chains), [grad, None, None], inputs)
    return [zeros_like(x) if given is None else given for given, x in zip(found[:3], inputs, strict=False)]


def _pulled_through(
    body: Callable[..., list[Value]], grads: Sequence[Value | None], inputs: Sequence[Value]
) -> list[Value | None]:
    own = [distinct(x) if is_float(x.dtype) else x for x in inputs]
    return gradients(body(*own), grads, own)


def _attend_vjp(grads: list[Value | None], results: list[Value], *inputs: Value, **chains: Any) -> list[Value | None]:
    grad, (out, top, inverse) = grads[0], results
    if grad is None:
        return [None] * len(inputs)
    level = reduce_sum(grad * out, -1, keepdims=True)
    of_operands = _pulled_through(functools.partial(_attended, **chains), [grad, None, None], inputs)[3:]
    return [*ATTEND_BACKWARD(grad, level, top, inverse, *inputs, **chains).parts(), *of_operands]


def _backward_vjp(grads: list[Value | None], results: list[Value], *inputs: Value, **chains: Any) -> list[Value | None]:
    return _pulled_through(functools.partial(_pulled, **chains), grads, inputs)


def _evaluator(body: Callable[..., list[Value]]) -> Callable[..., list[Data]]:
    def evaluate(*arrays: Data, **chains: Any) -> list[Data]:
        program = Program.trace(functools.partial(body, **chains), [Spec(x.shape, x.dtype) for x in arrays])
        return Interpreter(program)(arrays)

    return evaluate


def _attend_specs(q: Value, k: Value, v: Value, *operands: Value, **chains: Any) -> list[Spec]:
    return [Spec((*q.shape[:-1], width), q.dtype) for width in (v.shape[-1], 1, 1)]


ATTEND = Primitive("attend", Kind.COMPOSITE, _evaluator(_attended), _attend_specs, _attend_vjp, _attended)
ATTEND_BACKWARD = Primitive(
    "attend_backward",
    Kind.COMPOSITE,
    _evaluator(_pulled),
    lambda *inputs, **_: [x.spec for x in inputs[4:7]],
    _backward_vjp,
    _pulled,
)
