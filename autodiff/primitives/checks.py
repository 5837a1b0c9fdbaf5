"""Primitives that pass a value on unchanged: checks of data, and changes to its gradient."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.core.errors import ArgumentError, MXNetError
from autodiff.ir.value import Kind, Primitive, Spec, Value


def _first_spec(x: Value, *others: Value, **params: Any) -> Spec:
    return x.spec


def _check(x: Data, fine: Data, message: str, error: type[MXNetError]) -> Data:
    if not fine.all():
        values, verdicts = np.broadcast_arrays(x, fine)
        raise error(message.format(values.flat[verdicts.argmin()]))
    return x


_REQUIRE = Primitive("require", Kind.CHECK, _check, _first_spec, lambda grad, out, x, fine, **_: [grad, None])
_STOP_GRADIENT = Primitive("stop_gradient", Kind.MARK, lambda x: x, _first_spec)
WITH_GRADIENT = Primitive(
    "with_gradient",
    Kind.MARK,
    lambda result, *inputs, rule: result,
    _first_spec,
    lambda grad, out, result, *inputs, rule: [None, *rule(grad, out, *inputs)],
)
_WITH_GRADIENTS = Primitive(
    "with_gradients",
    Kind.MARK,
    lambda *values, count, rule: list(values[:count]),
    lambda *values, count, rule: [x.spec for x in values[:count]],
    lambda grads, outs, *values, count, rule: [*[None] * count, *rule(grads, outs, *values[count:])],
)


def require(x: Value, fine: Value, message: str, error: type[MXNetError] = ArgumentError) -> Value:
    """`x`, once `fine` holds everywhere; else raise `error` with the first bad element in `message`'s `{}`.

    Use the result in place of `x`: that is what makes the check run before its consumers.
    """
    return _REQUIRE(x, fine, message=message, error=error)


def after(x: Value, checks: Sequence[Value]) -> Value:
    """`x`, such that a program that holds it holds `checks` too."""
    return with_gradient(x, [x, *checks], lambda grad, out, x, *rest: [grad, *[None] * len(rest)]) if checks else x


def with_checks(outputs: Sequence[Value], checks: Sequence[Value]) -> list[Value]:
    """`outputs`, such that whatever holds one of them holds the `checks` too."""
    single = [x.parts()[0] if x.results else x for x in checks]
    return [after(x, single) for x in outputs]


def stop_gradient(x: Value) -> Value:
    """`x`, with no gradient."""
    return _STOP_GRADIENT(x)


def with_gradient(result: Value, inputs: Sequence[Value], rule: Callable[..., Sequence[Value | None]]) -> Value:
    """`result`, whose gradients for `inputs` are `rule(grad, result, *inputs)` instead of the derived ones.

    `rule` may close over numbers and shapes, but must reach values only through its arguments.
    """
    return WITH_GRADIENT(result, *inputs, rule=rule)


def with_gradients(
    results: Sequence[Value], inputs: Sequence[Value], rule: Callable[..., Sequence[Value | None]]
) -> list[Value]:
    """`with_gradient` for several results. `rule` gets lists, with None for a gradient of zero."""
    return _WITH_GRADIENTS(*results, *inputs, count=len(results), rule=rule).parts()


def distinct(x: Value) -> Value:
    """`x` as a value of its own, so that it can have a gradient of its own."""
    return with_gradient(x, [x], lambda grad, *_: [grad])
