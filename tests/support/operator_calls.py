"""Making the calls in an operator's record."""

import numpy as np
import pytest

import autodiff as mx
from autodiff.core.dtypes import is_float
from tests.operators import records  # noqa: F401
from tests.operators.record import RECORDS
from tests.support import values


def only(condition):
    return pytest.mark.parametrize("record", list(filter(condition, RECORDS)), ids=lambda record: record.path)


def listed(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def is_real(array):
    return is_float(np.dtype(array.dtype))


def widened(arrays):
    return [array.astype("float64") if is_real(array) else array for array in arrays]


def run(record, function, arrays, weigh=False):
    """Results, and with `weigh` the gradients of a weighted sum of them. Random draws repeat."""
    inputs = [record.array(array) for array in arrays]
    variables = [x for x in inputs if weigh and is_real(x)]
    for x in variables:
        x.attach_grad()
    mx.random.seed(1)
    with (mx.autograd.record if weigh else mx.autograd.pause)(train_mode=record.training):
        results = listed(function(*inputs))
    heads = [y for y in results if variables and is_real(y) and y._link]
    if heads:
        mx.autograd.backward(heads, [record.array(values(*y.shape, seed=7, dtype=y.dtype)) for y in heads])
    return results, [x.grad for x in variables], inputs


def applying(record, call):
    return lambda *inputs: call.on(record.function, inputs)


def slopes(record, call, arrays, order):
    """The gradients of a weighted sum of the results (order 1), or of the gradients (order 2)."""
    inputs = [record.array(array) for array in arrays]
    variables = list(filter(is_real, inputs))
    for x in variables:
        x.attach_grad()
    mx.random.seed(1)
    with mx.autograd.record(train_mode=record.training):
        terms = list(filter(is_real, listed(call.on(record.function, inputs))))
        for level in range(order):
            weighted = [
                y.astype("float64") * record.array(values(*y.shape, seed=level, dtype="float64")) for y in terms
            ]
            total = sum(y.sum() for y in weighted) + sum((x.detach() * 0 + x * 0).sum() for x in variables)
            terms = mx.autograd.grad(total, variables, create_graph=level + 1 < order)
    return total.item(), [grad.asnumpy() for grad in terms]
