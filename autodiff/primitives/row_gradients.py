"""Looking up rows of a table so that its gradient can be had as rows and their values, without a table of zeros."""

from __future__ import annotations

from autodiff.ir.value import Value
from autodiff.primitives.arithmetic import add
from autodiff.primitives.checks import with_gradient
from autodiff.primitives.gathering import scatter_nd, take
from autodiff.primitives.views import concatenate, reshape, zeros_like


def take_rows(table: Value, index: Value) -> Value:
    """`take(table, index, 0)`, with a gradient that `as_rows` can take apart."""
    return with_gradient(take(table, index, 0), [table, index], _table_gradient)


def _table_gradient(grad: Value, out: Value, table: Value, index: Value) -> list[Value | None]:
    rows = reshape(index, (index.size,))
    values = reshape(grad, (index.size, *table.shape[1:]))
    whole = scatter_nd(zeros_like(table), [rows], values, accumulate=True)
    return [with_gradient(whole, [rows, values], _values_gradient), None]


def _values_gradient(grad: Value, out: Value, rows: Value, values: Value) -> list[Value | None]:
    return [None, take(grad, rows, 0)]


def as_rows(grad: Value) -> tuple[Value, Value] | None:
    """Rows, which may repeat, and the values that add up in them to `grad`; None unless lookups alone gave it."""
    lookups = []
    pending = [grad]
    while pending:
        term = pending.pop()
        if term.params.get("rule") is _values_gradient and term.shape == grad.shape:
            lookups.append(term)
        elif term.primitive is add:
            pending += reversed(term.inputs)
        else:
            return None
    return concatenate([x.inputs[1] for x in lookups], 0), concatenate([x.inputs[2] for x in lookups], 0)
