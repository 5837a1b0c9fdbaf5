"""From an attention step, or its gradient, to one launch of a blockwise kernel."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff import primitives as P
from autodiff.backends.cpu.kernels.descriptions import ATTENTION_KEYS, AttentionForm
from autodiff.backends.cpu.lowering.inline_bodies import inline_form
from autodiff.backends.cpu.lowering.launches import CYCLE, Launch, Stream, even_tile
from autodiff.backends.cpu.runtime.target import current_target
from autodiff.compiler import loop_ir as S
from autodiff.compiler.loop_bodies import Body, address_unit
from autodiff.compiler.loop_ir import Access, Expr
from autodiff.compiler.loop_stages import Axis
from autodiff.compiler.scheduling import Scheduler
from autodiff.compiler.simplification import simplify
from autodiff.compiler.steps import Work
from autodiff.core.dtypes import Data, Shape
from autodiff.core.formulas import derived, is_free, is_long, same, typical, typical_size
from autodiff.ir.program import Program
from autodiff.primitives import Kind, Primitive, Spec, Value
from autodiff.primitives.attention import ATTEND, ATTEND_BACKWARD, Chain, chained
from autodiff.primitives.differentiation import gradients

_LEAST_TILES = 8  # for threads to share; a backward pass cuts the queries into parts for that, and adds theirs up
_MOST_TILE_CYCLES = 100_000_000  # since Ctrl-C waits for a tile
_MASKING = {"where", "add", "subtract"}
_MONOTONE = _MASKING | {"multiply", "negative", "tanh", "maximum", "minimum", "stop_gradient", "cast"}


def expand_attention(value: Value) -> list[Value]:
    """The results of `ATTEND` or of `ATTEND_BACKWARD`."""
    is_backward = value.primitive is ATTEND_BACKWARD
    first, (q, k, v, *operands) = value.inputs[: 4 * is_backward], value.inputs[4 * is_backward :]
    limits = _limits(q, k, [v, *first[:1]]) if _may_skip(value.params["scoring"], k, operands) else []
    operands += [P.broadcast_to(x, (*q.shape[:-1], k.shape[-2])) for x in limits]
    params = value.params | {"inlined": len(operands), "skips": bool(limits)}
    if not is_backward:
        return _FORWARD(q, k, v, *operands, **params).parts()
    parts = max(min(_LEAST_TILES // typical_size(q.shape[:-2]), typical(q.shape[-2]) // 64), 1)
    of_q, *partials = _BACKWARD(*first, q, k, v, *operands, parts=parts, **params).parts()
    return [of_q, *[P.reduce_sum(x, 0) if parts > 1 else P.squeeze(x, 0) for x in partials]]


def _may_skip(scoring: Chain, k: Value, operands: Sequence[Value]) -> bool:
    """Whether there is a mask, and the scores of a block can be bounded from it."""
    masks = [operands[at] for link in scoring if link.primitive.name in _MASKING for at in link.others]
    is_monotone = all(x.primitive.name in _MONOTONE or (x.primitive is P.divide and not x.position) for x in scoring)
    is_masked = any(P.uniform_value(x) is None for x in masks)
    return is_monotone and is_masked and typical(k.shape[-2]) >= 2 * ATTENTION_KEYS


def _limits(q: Value, k: Value, factors: Sequence[Value]) -> list[Value]:
    """A bound on the products of queries and keys, and the score below which a weight is exactly zero.

    That is NaN, so that no block is skipped, if a zero weight could meet a factor that is not finite.
    """
    largest = [P.reduce_max(P.absolute(x), range(x.ndim)) for x in (q, k, *factors)]
    bound = largest[0] * largest[1] * (1.01 * q.shape[-1])
    vanishing = math.log(float(np.finfo(q.dtype).smallest_subnormal)) - 2
    return [bound, math.prod(largest[2:], start=bound * (1.01 * factors[0].shape[-1])) * 0 + vanishing]


def _elementwise(function: Callable[..., Sequence[Value]], inputs: Sequence[Expr]) -> list[Expr]:
    """A function of single numbers, on expressions."""
    program = simplify(Program.trace(function, [Spec((), x.dtype) for x in inputs]))
    exprs = dict(zip(program.inputs, inputs, strict=True))
    for step in program.steps:
        is_number = step.primitive is P.CONSTANT
        given = [exprs[x] for x in step.inputs]
        exprs[step] = (
            S.number(step.params["data"].item(), step.dtype)
            if is_number
            else S.apply(step.primitive, step.dtype, *given, **step.params)
        )
    return [exprs[x] for x in program.outputs]


def _vanishes(top: Value, operands: Sequence[Value], scoring: Chain, weighting: Chain) -> Value:
    """Whether a weight is zero whatever its query and key are, in a line whose largest score is `top` or more."""
    bound, vanishing = operands[-2:]
    ceiling = P.maximum(chained(scoring, bound, operands), chained(scoring, -bound, operands))
    factors = tuple(link for link in weighting if link.primitive.name != "where")
    return (ceiling - top < vanishing) & P.equal(chained(factors, P.zeros_like(top), operands), 0)


def _forward_lines(operands: list[Expr], dtype: Any, scoring: Chain, weighting: Chain, skips: bool) -> list[Expr]:
    """Each is given one value: the score from a product, the weight from a power, and `_vanishes` from a top."""

    def lines(x: Value, *others: Value) -> list[Value]:
        made = [chained(scoring, x, others), chained(weighting, x, others)]
        return made + ([_vanishes(x, others, scoring, weighting)] if skips else [])

    return _elementwise(lines, [S.given(0, dtype), *operands])


def _backward_lines(operands: list[Expr], dtype: Any, scoring: Chain, weighting: Chain, skips: bool) -> list[Expr]:
    """From a product and a weight's gradient: that product's gradient, the weight, and `_vanishes`."""

    def lines(
        product: Value, of_weight: Value, level: Value, top: Value, inverse: Value, *others: Value
    ) -> list[Value]:
        score = chained(scoring, product, others)
        share = P.exp(score - top) * inverse
        weight = chained(weighting, share, others)
        (of_share,) = gradients([weight], [of_weight], [share])
        of_score = None if of_share is None else share * (of_share - level)
        (of_product,) = gradients([score], [of_score], [product])
        made = [P.zeros_like(product) if of_product is None else of_product, weight]
        return made + ([_vanishes(top + 0 * (inverse + level), others, scoring, weighting)] if skips else [])

    return _elementwise(lines, [S.given(0, dtype), S.given(1, dtype), *operands])


def _in_rows(scheduler: Scheduler, x: Value) -> Access:
    """`x` in memory, with its features side by side."""
    access = scheduler.stored(x)
    return access if _has_rows(access, x.shape) else scheduler.copied(x).access


def _has_rows(access: Access, shape: Shape) -> bool:
    return same(access.strides[-1], 1) or shape[-1] == 1


def _result(scheduler: Scheduler, value: Value, like: Access) -> Access:
    """Where the first result goes. It lies as the queries do, so that merging its heads takes no copy."""
    shape = value.shape
    target = scheduler.destination_of_part(value, 0)
    order = [axis for axis in S.memory_order(shape, [like]) if axis != len(shape) - 1]
    return target if target and _has_rows(target, shape) else S.fresh(shape, value.dtype, [*order, len(shape) - 1])


def _schedule_forward(scheduler: Scheduler, value: Value) -> list[Access]:
    q, k, v, *operands = value.inputs
    arrays = [_in_rows(scheduler, q), scheduler.stored(k), scheduler.stored(v)]
    results = [_result(scheduler, value, arrays[0]), *[S.fresh(*spec) for spec in value.results[1:]]]
    chains = [value.params[name] for name in ("scoring", "weighting", "skips")]
    lines = _forward_lines([*map(scheduler.expr, operands)], value.dtype, *chains)
    _add_launches(scheduler, value, [q, k, v], arrays, results, lines)
    return results


def _schedule_backward(scheduler: Scheduler, value: Value) -> list[Access]:
    grad, *statistics, q, k, v = value.inputs[:7]
    arrays = [_in_rows(scheduler, q), scheduler.stored(k), scheduler.stored(v), _in_rows(scheduler, grad)]
    results = [_result(scheduler, value, arrays[0])]
    lanes = current_target().vector_bytes // value.dtype.itemsize
    for (*lead, features), dtype in value.results[1:]:
        padded = (*lead, -(-features // lanes) * lanes)
        results.append(S.fresh(padded, dtype))
        scheduler.add_loop(padded, [S.Store(results[-1], S.number(0, dtype))])
    for_each_key = [S.load(x._replace(strides=(*x.strides[:-1], 0))) for x in map(scheduler.stored, statistics)]
    chains = [value.params[name] for name in ("scoring", "weighting", "skips")]
    lines = _backward_lines([*for_each_key, *map(scheduler.expr, value.inputs[7:])], value.dtype, *chains)
    _add_launches(scheduler, value, [q, k, v], arrays, results, lines)
    return results


def _form(value: Value, body: Body, roots: Sequence[int], features: Shape) -> AttentionForm:
    target = current_target()
    lanes = target.vector_bytes // value.dtype.itemsize
    vectors = 4 if target.registers == 32 and target.vector_bytes == 16 else 2
    by_key = tuple(not same(strides[-2], 0) for _, strides in body.streams)
    inline = inline_form(body, lanes, 2)
    depth, width = features
    return AttentionForm(
        value.dtype, lanes, vectors, depth, width, "parts" in value.params, inline, by_key, tuple(roots)
    )


def _query_tile(queries: int, batch: int, cycles_each: int, block: int, parts: int) -> int:
    if parts:
        return min(-(-queries // (parts * block)) * block, queries)
    shared = queries * batch // (4 * _LEAST_TILES)
    return even_tile(queries, min(shared, _MOST_TILE_CYCLES // 32 // cycles_each), block)


def _summary(is_backward: bool, batch: int, queries: int, keys: int, features: int) -> str:
    return f"attention{' gradient' * is_backward} {batch} x [{queries}, {keys}] of {features}"


def _add_launches(
    scheduler: Scheduler, value: Value, qkv: list[Value], arrays: list[Access], results: list[Access], lines: list[Expr]
) -> None:
    """The kernel's body has keys on its outer axis, and vectors of queries. A long backward pass goes in turns."""
    q, k, v = qkv
    *batch, queries, _ = q.shape
    keys, features, parts = k.shape[-2], (q.shape[-1], v.shape[-1]), value.params.get("parts", 0)
    body = Body()
    swapped = S.mapped(lines, lambda x: x.access._replace(strides=(*x.access.strides[:-2], *x.access.strides[:-3:-1])))
    form = _form(value, body, [*map(body.line, swapped or ())], features)
    multiplications = keys * (3 * features[0] + 2 * features[1] if parts else sum(features))
    cycles_each = multiplications // (2 * form.lanes) + 2 * keys
    axes = [axis for axis in reversed(range(len(batch))) if is_long(batch[axis])]

    def launch(first: int, count: int) -> Any:
        tile = derived(_query_tile, count, math.prod(batch), cycles_each, form.queries, parts)
        grid = [Axis(count, tile), *[Axis(batch[axis], 1) for axis in axes], Axis(1, 1)]

        def stream(access: Access, by_query: int, by_part: int = 0) -> Stream:
            steps = [by_query * tile + by_part, *[access.strides[axis] for axis in axes], 0]
            return Stream(access.buffer, access.offset + first * by_query, steps)

        streams, arguments = [], [keys]
        for position, access in enumerate([*arrays, *results]):
            if len(access.strides) > q.ndim:
                streams.append(stream(access._replace(strides=access.strides[1:]), 0, access.strides[0]))
            else:
                streams.append(stream(access, 0 if position in (1, 2) else access.strides[-2]))
            arguments += [stride * value.dtype.itemsize for stride in access.strides[-2:]]
        for (buffer, strides), offset in body.streams.items():
            streams.append(stream(Access(buffer, offset, strides), strides[-1]))
            arguments += [stride * address_unit(buffer) for stride in strides[-2:]]
        rows = math.prod(batch) * count
        summary = derived(_summary, bool(parts), math.prod(batch), count, keys, features[0])
        work = Work(summary, 2 * rows * multiplications, 0, [value.origin])
        written = [x.buffer for x in results]
        return Launch(form, grid, streams, arguments + body.arguments, written, rows * cycles_each * CYCLE, work)

    if not parts or is_free(queries):
        scheduler.statements.append(launch(0, queries))
        return
    turn = even_tile(queries, parts * _MOST_TILE_CYCLES // typical(cycles_each), form.queries)
    scheduler.statements += [launch(first, min(turn, queries - first)) for first in range(0, queries, turn)]


def _evaluate(primitive: Primitive, arrays: Sequence[Data], skips: bool, inlined: int, **chains: Chain) -> list[Data]:
    results: list[Data] = primitive.evaluate(*arrays[: len(arrays) - 2 * skips], **chains)
    return results


def _evaluate_backward(*arrays: Data, parts: int, **params: Any) -> list[Data]:
    of_q, *others = _evaluate(ATTEND_BACKWARD, arrays, **params)
    return [of_q, *[np.stack([x, *[np.zeros_like(x)] * (parts - 1)]) for x in others]]


def _backward_specs(*inputs: Value, parts: int, **_: Any) -> list[Spec]:
    return [inputs[4].spec, *[Spec((parts, *x.shape), x.dtype) for x in inputs[5:7]]]


# With `skips`, the last two operands are the `_limits`.
_FORWARD = Primitive(
    "blockwise_attention",
    Kind.BACKEND,
    lambda *arrays, **params: _evaluate(ATTEND, arrays, **params),
    ATTEND.infer,
    kernel=_schedule_forward,
)
_BACKWARD = Primitive(
    "blockwise_attention_backward", Kind.BACKEND, _evaluate_backward, _backward_specs, kernel=_schedule_backward
)
