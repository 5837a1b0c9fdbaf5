"""The checks that every operator's record goes through."""

import itertools

import numpy as np
import pytest

import autodiff as mx
from autodiff.core.random_keys import keys
from autodiff.engine.operator import OPERATORS, Operator
from autodiff.symbol.namespaces import symbolic
from autodiff.tracing.graph import Graph
from autodiff.tracing.tracer import GraphTracer
from tests.operators.record import RECORDS
from tests.support import assert_close, compiled, refuses, values
from tests.support.eager_paths import general_paths, small_copies_lazy
from tests.support.operator_calls import applying, is_real, listed, only, run, slopes, widened


@only(lambda record: record.reference)
def test_matches_its_reference(record):
    for call in record.samples:
        with np.errstate(all="ignore"):
            expected = [np.asarray(x) for x in listed(call.on(record.reference, widened(call.arrays)))]
        results = run(record, applying(record, call), call.arrays)[0]
        floats = [array.dtype for array in call.arrays if is_real(array)]
        default = call.kwargs.get("dtype") or (np.result_type(*floats) if floats else "float32")
        assert len(results) == len(expected)
        for result, reference in zip(results, expected, strict=True):
            assert type(result) is (mx.nd.NDArray if record.legacy else mx.np.ndarray)
            assert result.dtype == np.dtype(record.dtype or (default if is_real(reference) else reference.dtype))
            assert_close(result, np.atleast_1d(reference) if record.legacy else reference, record.tolerance)


@only(lambda record: record.derivatives and any(is_real(x) for call in record.samples for x in call.arrays))
def test_derivatives_match_finite_differences(record):
    for call, order in itertools.product(record.samples, range(1, record.derivatives + 1)):
        arrays, step = widened(call.arrays), 1e-6
        positions = [position for position, array in enumerate(arrays) if is_real(array)]
        if not positions:
            continue
        for position, grad in zip(positions, slopes(record, call, arrays, order)[1], strict=True):
            direction = values(*grad.shape, seed=3, dtype="float64")
            moved = [
                [*arrays[:position], arrays[position] + s * direction, *arrays[position + 1 :]] for s in (step, -step)
            ]
            above, below = (slopes(record, call, list(map(np.asarray, x)), order)[0] for x in moved)
            assert (grad * direction).sum() == pytest.approx((above - below) / (2 * step), rel=1e-4, abs=1e-6)


@only(lambda record: record.derivatives and any(is_real(x) for call in record.samples for x in call.arrays))
def test_jvp_matches_finite_differences(record):
    for call in record.samples:
        arrays, step = widened(call.arrays), 1e-6
        directions = {at: values(*x.shape, seed=3, dtype="float64") for at, x in enumerate(arrays) if is_real(x)}

        def function(*reals, call=call, arrays=arrays, directions=directions):
            given = dict(zip(directions, reals, strict=True))
            inputs = [given[at] * 1 if at in given else record.array(x) for at, x in enumerate(arrays)]
            mx.random.seed(1)
            return list(filter(is_real, listed(call.on(record.function, inputs))))

        def moved(by, arrays=arrays, directions=directions):
            return [record.array(np.asarray(arrays[at] + by * x)) for at, x in directions.items()]

        with mx.autograd.pause(train_mode=record.training):
            _, slopes = mx.jvp(function, moved(0), [*map(record.array, directions.values())])
            for slope, above, below in zip(slopes, function(*moved(step)), function(*moved(-step)), strict=True):
                np.testing.assert_allclose(slope, (above - below).asnumpy() / (2 * step), rtol=1e-4, atol=1e-6)


@only(lambda record: record.compiles and any(call.arrays for call in record.samples))
def test_vmap_matches_a_loop(record):
    for call in record.samples:
        function, everything = applying(record, call), range(len(call.arrays))
        inputs = run(record, function, call.arrays)[2]
        is_random = keys.state != seeded_state()
        updates = any(x.asnumpy().tobytes() != old.tobytes() for x, old in zip(inputs, call.arrays, strict=True))
        alone = [{at} for at in everything if not updates and len(everything) > 1]
        first = [np.atleast_1d(x) if record.legacy else x for x in call.arrays]
        for mapped in [set(everything), *alone] if first else ():
            second = [np.asarray(x * 0.75) if at in mapped and is_varied(x) else x for at, x in enumerate(first)]
            batches = [np.stack([x, second[at]]) if at in mapped else x for at, x in enumerate(first)]
            each = [run(record, function, example)[0] for example in (first, second)]
            results = run(record, mx.vmap(function, [0 if at in mapped else None for at in everything]), batches)[0]
            for actual, *expected in zip(results, *each, strict=True):
                assert (actual.dtype, actual.shape) == (expected[0].dtype, (2, *expected[0].shape))
                if not is_random:
                    assert_close(actual, np.stack([x.asnumpy() for x in expected]), record.tolerance)


def is_varied(array):
    """Whether a smaller multiple of an input is as good. Whole numbers may be indexes or lengths."""
    return is_real(array) and not np.array_equal(array, np.round(array))


def seeded_state():
    mx.random.seed(1)
    return keys.state


@only(lambda record: any(call.arrays for call in record.samples))
def test_short_paths_and_lazy_inputs_change_no_bit(record):
    call = [call for call in record.samples if call.arrays][-1]
    function, weigh = applying(record, call), record.derivatives > 0
    with general_paths():
        expected = run(record, function, call.arrays, weigh)
    short = run(record, function, call.arrays, weigh)
    with small_copies_lazy():
        lazy = run(record, lambda *inputs: function(*[x.T.T if x.ndim else x for x in inputs]), call.arrays, weigh)
    for found in (short[:2], lazy[:2]):
        for actual, wanted in zip(itertools.chain(*found), itertools.chain(*expected[:2]), strict=True):
            assert type(actual) is type(wanted)
            np.testing.assert_array_equal(actual.asnumpy(), wanted.asnumpy(), strict=True)


@only(lambda record: record.compiles)
def test_compiled_matches_eager(record):
    for call in record.samples:
        function = applying(record, call)
        # A result that is a view of an input would stay eager, so each is copied.
        block = compiled(lambda *inputs: [y.copy() for y in listed(function(*inputs))])  # noqa: B023
        weigh = record.derivatives > 0
        eager, replayed = run(record, function, call.arrays, weigh), run(record, block, call.arrays, weigh)
        for expected, actual in zip(itertools.chain(*eager), itertools.chain(*replayed), strict=True):
            assert (type(actual), actual.dtype) == (type(expected), expected.dtype)
            assert_close(actual, expected, record.tolerance)


def through_json(record, call):
    """The call as a function of arrays, by way of a Symbol that is written as JSON and read back."""
    names = [f"input{position}" for position in range(len(call.arrays))]
    variables = [mx.sym.var(name) if record.legacy else mx.sym.var(name).as_np_ndarray() for name in names]
    written = mx.sym.Group(listed(symbolic(applying(record, call), None)(*variables))).tojson(remove_amp_cast=False)
    graph = Graph(mx.sym.load_json(written)._outputs)
    return lambda *inputs: graph.evaluate([inputs[names.index(node.name)] for node in graph.variables])


# Some calls of these read a shape, hold values in a list, mask or write in place, and a Symbol refuses them.
NEED_ARRAYS = {
    "nd.moveaxis", "nd.NDArray[]", "nd.NDArray[]=", "np.delete", "np.fill_diagonal",
    "np.insert", "np.nonzero", "np.percentile", "np.quantile",
    "np.cumulative_prod", "np.cumulative_sum", "np.fft.fft", "np.unstack",
}  # fmt: skip


@pytest.mark.filterwarnings("ignore:.*autodiff.*MXNet")
@only(lambda record: record.path != "np.diag_indices_from")  # a Symbol gives one array, as test_edges.py checks
def test_symbol_read_from_json_matches_eager(record):
    for call in record.samples:
        eager = run(record, applying(record, call), call.arrays)[0]
        try:
            read = run(record, through_json(record, call), call.arrays)[0]
        except (mx.MXNetError, AttributeError) as error:
            if record.path in NEED_ARRAYS and "Symbol" in str(error):
                continue
            raise
        for expected, actual in zip(eager, read, strict=True):
            assert actual.dtype == expected.dtype
            assert_close(actual, expected, record.tolerance)


@only(lambda record: record.bad)
def test_bad_calls_raise_the_same_error_eagerly_and_compiled(record):
    for call, pattern in record.bad:
        function, errors = applying(record, call), []
        for form in (function, compiled(function)) if record.compiles else (function,):
            with pytest.raises(mx.MXNetError, match=pattern) as caught:
                run(record, form, call.arrays)
            errors.append((caught.type, str(caught.value)))
        assert len(set(errors)) == 1
        assert errors[0][1].startswith(("np.", "npx.", "nd.", "NDArray"))


def test_every_operator_has_a_record(monkeypatch):
    called, record_call, execute = set(), GraphTracer._record, Operator.execute
    monkeypatch.setattr(
        GraphTracer, "_record", lambda tracer, op, *rest: called.add(op) or record_call(tracer, op, *rest)
    )
    monkeypatch.setattr(Operator, "execute", lambda op, *rest: called.add(op) or execute(op, *rest))
    for operator in OPERATORS.values():  # a dynamic call ends the dry run, and the next may be spelled like an old one
        operator._spellings.clear()
    for record in RECORDS:
        for call in record.samples:
            with mx.tracing.tracer.dry_run():  # so that no call takes the short eager path
                call.on(record.function, [record.array(array) for array in call.arrays])
    covered = {operator.body for operator in called}  # twins share a body
    missing = {op.name for op in OPERATORS.values() if op.body not in covered and op.title.startswith(("n", "ND"))}
    assert not missing


def test_every_operator_refuses_an_unknown_keyword_and_has_a_docstring():
    for operator in set(OPERATORS.values()):
        assert operator.__doc__, operator
        with refuses(TypeError, "no argument 'no_such_keyword'"):
            operator(no_such_keyword=1)
