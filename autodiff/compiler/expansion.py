"""The pass that rewrites high-level primitives into those that have kernels. It runs after differentiation."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from autodiff import primitives as P
from autodiff.compiler.contractions import Contract, Labels
from autodiff.ir.program import Program, ancestors
from autodiff.primitives import Kind, Value
from autodiff.primitives.attention import ATTEND, ATTEND_BACKWARD


class Products(NamedTuple):
    """How one kind of device computes a contraction, and a convolution or one of its gradients."""

    contract: Contract
    convolve: Callable[[Value], Value]
    attend: Callable[[Value], list[Value]] | None = None  # without it, attention is its products and its softmax


def expand(program: Program, products: Products) -> Program:
    """An equal program without composites, convolutions or general contractions."""
    return program.rewrite(functools.partial(_expanded, products))


def _untransposed(x: Value, labels: Labels) -> tuple[Value, Labels]:
    """A matrix with its labels in the order in which it lies, as the weights in `x @ w.T`."""
    return (x.inputs[0], labels[::-1]) if x.primitive is P.TRANSPOSE and x.params["axes"] == (1, 0) else (x, labels)


def _attention(products: Products, value: Value) -> Sequence[Value]:
    if products.attend:
        return products.attend(value)
    return expand(Program(value.inputs, value.primitive.kernel(*value.inputs, **value.params)), products).outputs


def _expanded(products: Products, value: Value) -> Value:
    if value.primitive is P.CONTRACT:
        *labels, out = value.params["labels"]
        (a, left), (b, right) = map(_untransposed, value.inputs, labels)
        result = products.contract(a, left, b, right, out)
    elif value.primitive.kind is Kind.CONVOLUTION:
        result = products.convolve(value)
    elif value.primitive in (ATTEND, ATTEND_BACKWARD):
        result = P.with_gradients(_attention(products, value), [], lambda *_: [])[0].inputs[0]  # all results as one
    elif value.primitive.kind is Kind.COMPOSITE:
        result = value.primitive.kernel(*value.inputs, **value.params)
    else:
        return value
    for part in ancestors([result], value.inputs):
        part.origin = value.origin
    return result
