"""How to declare a composite whose Program is built once, and not again for each shape of the operator that uses it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from autodiff.ir.interpreter import Interpreter
from autodiff.ir.program import Program
from autodiff.ir.sources import placeholder
from autodiff.ir.value import Kind, Primitive, Spec, Value


def composite(body: Callable[..., Value]) -> Primitive:
    """`body(*values, **params)` as one step, with no gradient. Compiled, it is `body` again."""

    @functools.lru_cache(1024)
    def prepared(specs: tuple[Any, ...], **params: Any) -> tuple[Interpreter, Spec]:
        inputs = [placeholder(*spec) for spec in specs]
        result = body(*inputs, **params)
        return Interpreter(Program(inputs, [result])), result.spec

    def find(inputs: tuple[Any, ...], params: dict[str, Any]) -> tuple[Interpreter, Spec]:
        return prepared(tuple((x.shape, x.dtype) for x in inputs), **params)

    return Primitive(
        body.__name__.strip("_"),
        Kind.COMPOSITE,
        evaluate=lambda *arrays, **params: find(arrays, params)[0](arrays)[0],
        infer=lambda *values, **params: find(values, params)[1],
        kernel=body,
    )
