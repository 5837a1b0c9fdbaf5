"""Each operator's record on a GPU, against the CPU, which `tests/operators` holds to the references."""

import contextlib
import copy
import itertools

import pytest

import autodiff as mx
from tests.support import assert_close, compiled
from tests.support.operator_calls import applying, is_real, listed, only, run, slopes, widened


def placed(record, device):
    """The record with its arrays on `device`. The default device stays the CPU, so nothing may rely on that."""
    moved = copy.copy(record)
    moved.array = lambda data: (mx.nd if record.legacy else mx.np).array(data, dtype=data.dtype, ctx=device)
    return moved


def default_for(call, device):
    return contextlib.nullcontext() if call.arrays else device


@only(lambda record: True)
def test_matches_the_cpu_eagerly_and_compiled(record, gpu, twice):
    for call in record.samples:
        function, weigh = applying(record, call), record.derivatives > 0
        expected = [*itertools.chain(*run(record, function, call.arrays, weigh))]
        forms = [function]
        if record.compiles:
            forms.append(compiled(lambda *inputs: [y.copy() for y in listed(function(*inputs))]))  # noqa: B023
        for form in forms:

            def on_gpu(form=form, call=call, weigh=weigh, expected=expected):
                with default_for(call, gpu):
                    arrays = [*itertools.chain(*run(placed(record, gpu), form, call.arrays, weigh))]
                assert [(type(x), x.dtype, x.device) for x in arrays] == [(type(x), x.dtype, gpu) for x in expected]
                return [x.asnumpy() for x in arrays]

            for actual, wanted in zip(twice(on_gpu), expected, strict=True):
                assert_close(actual, wanted, record.tolerance)


SECOND_ORDER = "np.tanh np.matmul np.max np.take np.sort np.linalg.inv nd.Convolution nd.BatchNorm nd.softmax nd.RNN"


@only(lambda record: record.path in SECOND_ORDER.split())
def test_second_derivatives_match_the_cpu(record, gpu):
    call = next(call for call in record.samples if any(map(is_real, call.arrays)))
    expected, actual = (slopes(x, call, widened(call.arrays), 2)[1] for x in (record, placed(record, gpu)))
    for got, wanted in zip(actual, expected, strict=True):
        assert got == pytest.approx(wanted, rel=1e-9, abs=1e-9)


@only(lambda record: record.bad)
def test_bad_calls_raise_what_the_cpu_does(record, gpu):
    for call, pattern in record.bad:
        function = applying(record, call)
        with pytest.raises(mx.MXNetError, match=pattern) as expected:
            run(record, function, call.arrays)
        for form in (function, compiled(function)) if record.compiles else (function,):
            with pytest.raises(expected.type) as caught, default_for(call, gpu):
                run(placed(record, gpu), form, call.arrays)
            assert str(caught.value) == str(expected.value)
