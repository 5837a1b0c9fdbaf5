"""The pass that rewrites high-level primitives into those that have kernels. It runs after differentiation."""

from __future__ import annotations

from autodiff import primitives as P
from autodiff.compiler.contractions import expand_contraction
from autodiff.compiler.convolutions import expand_convolution
from autodiff.primitives import Kind, Value
from autodiff.primitives.program import Program, ancestors


def expand(program: Program) -> Program:
    """An equal program without composites, convolutions or general contractions."""
    return program.rewrite(_expanded)


def _expanded(value: Value) -> Value:
    if value.primitive is P.CONTRACT:
        (a, b), (left, right, out) = value.inputs, value.params["labels"]
        result = expand_contraction(a, left, b, right, out)
    elif value.primitive.kind is Kind.CONVOLUTION:
        result = expand_convolution(value)
    elif value.primitive.kind is Kind.COMPOSITE:
        result = value.primitive.kernel(*value.inputs, **value.params)
    else:
        return value
    for part in ancestors([result], value.inputs):
        part.origin = value.origin
    return result
