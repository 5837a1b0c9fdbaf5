"""Each operator, traced under `jit` with every axis free, does at other sizes what it does eagerly."""

import numpy as np

import autodiff as mx
from autodiff.tracing.free_axes import numbered
from tests.support import assert_close
from tests.support.operator_calls import applying, listed, only, run


def grown(arrays, size, by):
    """The arrays, with more of the same elements along each axis of that size."""
    return [x[np.ix_(*[np.arange(n + by * (n == size)) % max(n, 1) for n in x.shape])] if x.ndim else x for x in arrays]


def outcome(record, function, arrays):
    try:
        results, grads, _ = run(record, function, arrays, weigh=record.derivatives > 0)
    except mx.MXNetError as error:
        return type(error)
    return [x.asnumpy() for x in results + grads]


@only(lambda record: record.compiles and any(call.arrays for call in record.samples))
def test_a_free_trace_serves_other_sizes(record):
    for call in filter(lambda call: call.arrays, record.samples):
        function = applying(record, call)
        names = numbered("data", len(call.arrays))
        axes = {name: dict(enumerate(map(str, x.shape))) for name, x in zip(names, call.arrays, strict=True)}
        free = mx.jit(lambda *inputs: [y.copy() for y in listed(function(*inputs))], strict=True, free_axes=axes)  # noqa: B023
        sizes = sorted({size for x in call.arrays for size in x.shape if size > 1})
        for arrays in [call.arrays, *[grown(call.arrays, size, by) for size in sizes for by in (1, 13)]]:
            expected, found = (outcome(record, form, arrays) for form in (function, free))
            if isinstance(expected, type):
                assert found is expected
                continue
            for actual, wanted in zip(found, expected, strict=True):
                assert_close(actual, wanted, record.tolerance)
