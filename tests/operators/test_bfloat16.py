"""bfloat16 as a dtype: every operator, promotion, training, files and exchange."""

import pickle

import ml_dtypes
import numpy as np
import pytest

import autodiff as mx
from autodiff import autograd, gluon, nd, npx
from autodiff.core.dlpack import _dtype_field
from tests.operators.record import RECORDS
from tests.support import assert_close, both_dialects, compiled, eager_and_compiled, refuses, values, with_gradients
from tests.support.operator_calls import applying, is_real, run

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
DATA = values(3, 4).astype(BFLOAT16)


def results_and_gradients(record, call, dtype):
    """For the call's floats rounded to bfloat16, and then held in `dtype`."""
    arrays = [x.astype(BFLOAT16).astype(dtype) if is_real(x) else x for x in call.arrays]
    results, grads, _ = run(record, applying(record, call), arrays, record.derivatives > 0)
    return [x.asnumpy() for x in results + grads]


def test_every_operator_and_gradient_is_near_its_float32_form():
    """That form is checked against a reference and finite differences. One test for all keeps this quick."""
    calls = [(record, record.samples[0]) for record in RECORDS if any(map(is_real, record.samples[0].arrays))]
    assert len(calls) > 400
    for record, call in calls:
        narrow, wide = (results_and_gradients(record, call, dtype) for dtype in (BFLOAT16, "float32"))
        for found, expected in zip(narrow, wide, strict=True):
            assert found.dtype in (BFLOAT16, expected.dtype), record.path
            if record.reference:
                bound = 0.03 * np.abs(expected[np.isfinite(expected)].astype("float64")).max(initial=1)
                np.testing.assert_allclose(found.astype("float64"), expected, atol=bound, err_msg=record.path)


@both_dialects
@pytest.mark.parametrize("spelling", ["bfloat16", ml_dtypes.bfloat16, np.dtype([("bfloat16", "u2")])], ids=str)
def test_it_has_numpys_spelling_and_mxnets(F, spelling):
    x = F.array([1 + 2**-8, 1 + 3 * 2**-8, 3e38], dtype=spelling)
    assert x.dtype == mx.np.bfloat16 == BFLOAT16
    assert x.asnumpy().tolist() == [1, 1 + 2**-6, 226 * 2.0**120]  # ties go to even


@eager_and_compiled
def test_promotion(form):
    others = ["bool", "int64", "bfloat16", "float16", "float32", "float64"]
    add = form(lambda x, *ys: [x * 0.1, *[x + y for y in ys]])
    found = add(mx.np.ones(2, "bfloat16"), *[mx.np.ones(2, dtype) for dtype in others])
    assert [x.dtype.name for x in found] == ["bfloat16"] * 4 + ["float32", "float32", "float64"]


@eager_and_compiled
def test_long_sums_do_not_stall(form):
    ones = np.ones((1024, 2), BFLOAT16)
    for function in (lambda x: x.sum(axis=0), lambda x: (x.T @ x)[0], lambda x: mx.np.cumsum(x, axis=0)[-1]):
        assert form(function)(mx.np.array(ones)).tolist() == [1024, 1024]


def test_a_compiled_layer_rounds_its_exact_result_and_gradients():
    x, w = (values(*shape).astype(BFLOAT16) for shape in [(9, 40), (40, 21)])
    exact_x, exact_w = x.astype("float64"), w.astype("float64")
    expected = [exact_x @ exact_w, np.ones((9, 21)) @ exact_w.T, exact_x.T @ np.ones((9, 21))]
    for found, exact in zip(with_gradients(compiled(nd.dot), x, w), expected, strict=True):
        assert found.dtype == BFLOAT16
        np.testing.assert_allclose(found.astype("float64"), exact, rtol=2**-8, atol=1e-5)


def test_master_weights_add_up_small_steps_and_are_saved(tmp_path):
    def trained(steps, states=None):
        net = gluon.nn.Dense(1, use_bias=False, in_units=1, dtype="bfloat16")
        net.initialize(mx.init.One())
        trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 2**-10, "multi_precision": True})
        if states:
            trainer.load_states(states)
        for _ in range(steps):
            with autograd.record():
                y = net(nd.ones((1, 1), dtype="bfloat16"))
            y.backward()
            trainer.step(1)
        trainer.save_states(tmp_path / "states")
        return net.weight.data().asscalar()

    assert trained(1) == 1
    assert trained(3, tmp_path / "states") == 1 - 2**-8


@pytest.mark.parametrize("name", ["x.params", "x.safetensors", "x.npz", "x.npy"])
def test_a_file_gives_float32_unless_asked(name, tmp_path):
    path, x = tmp_path / name, mx.np.array(DATA)
    npx.savez(path, x=x) if name == "x.npz" else npx.save(path, x if name == "x.npy" else {"x": x})
    for options, expected in [({}, DATA.astype("float32")), ({"keep_bfloat16": True}, DATA)]:
        loaded = npx.load(path, **options)
        np.testing.assert_array_equal((loaded if name == "x.npy" else loaded["x"]).asnumpy(), expected, strict=True)


def test_a_parameter_takes_what_it_holds_exactly(tmp_path):
    saved, narrow, wide = (gluon.nn.Dense(3, in_units=4, dtype=dtype) for dtype in (BFLOAT16, BFLOAT16, "float32"))
    saved.initialize()
    saved.save_parameters(tmp_path / "net.params")
    for net in (narrow, wide):
        net.load_parameters(tmp_path / "net.params")
        np.testing.assert_array_equal(net.weight.data().asnumpy(), saved.weight.data().asnumpy())
    assert (narrow.weight.dtype, wide.weight.dtype) == (BFLOAT16, np.float32)
    wide.weight.set_data(values(3, 4))
    wide.save_parameters(tmp_path / "net.params")
    with refuses(TypeError, "cast_dtype=True"):
        narrow.load_parameters(tmp_path / "net.params")


@both_dialects
def test_pickles_keep_it(F):
    found = pickle.loads(pickle.dumps(F.array(DATA, dtype=BFLOAT16)))
    np.testing.assert_array_equal(found.asnumpy(), DATA, strict=True)


def test_dlpack_shares_it():
    x = mx.np.array(DATA)
    capsule = x.to_dlpack_for_write()
    assert tuple(_dtype_field(capsule)) == (4, 16)  # kDLBfloat
    for shared in (npx.from_dlpack(capsule), mx.np.from_dlpack(x)):
        assert shared.dtype == BFLOAT16 and mx.np.shares_memory(shared, x)


def test_a_network_exports_and_runs(tmp_path):
    pytest.importorskip("onnxruntime")
    from tests.support.onnx_runtime import runner

    nn = gluon.nn
    inner = nn.HybridSequential(nn.Conv1D(4, 2), nn.BatchNorm(), nn.MaxPool1D(), nn.Dense(3, "tanh"), nn.LayerNorm())
    net = nn.HybridSequential(nn.HybridLambda(lambda x: x.astype("bfloat16")), inner)
    net.add(nn.HybridLambda(lambda x: x.astype("float32")))
    net.initialize()
    net.cast("bfloat16")
    x = nd.array(values(2, 3, 6))
    expected = net(x)
    assert_close(runner(mx.onnx.export(net, tmp_path / "net.onnx", x))(x)[0], expected, 3e-2)
    net.hybridize(strict=True)
    net(x)
    imported = gluon.SymbolBlock.imports(*(files := net.export(tmp_path / "net"))[:1], "data", files[1])
    imported.cast("bfloat16")
    assert_close(imported(x), expected)
