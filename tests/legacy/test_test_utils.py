"""`mx.test_utils`. Each check must pass on what is right, and fail on what is wrong."""

import gzip
import os
import struct

import numpy as np
import pytest
from scipy import stats

import autodiff as mx
from autodiff import sym
from autodiff import test_utils as utils
from tests.support import Apply, refuses, values

A, B = np.array([1.0, 2.0]), np.array([3.0, 4.0])
PRODUCT = sym.var("a") * sym.var("b")
SETTINGS = [{"ctx": mx.cpu(), "a": (2,), "b": (2,), "type_dict": dict.fromkeys("ab", x)} for x in ("f4", "f8")]
HALVES = [(0, 0.5), (0.5, 1)], [0.5, 0.5]
SGD = mx.optimizer.SGD


@pytest.fixture(autouse=True)
def seeded():
    state = np.random.get_state()
    np.random.set_state(np.random.RandomState(0).get_state())
    yield
    np.random.set_state(state)


def scaled(factor):
    return lambda: mx.gluon.nn.HybridLambda(lambda F, x: x * factor)


# Each is right for a `fault` of 0, and wrong for one of 1.
CHECKS = {
    "with_err": lambda fault: utils.assert_almost_equal_with_err(A, [1 + fault, 3.0], etol=0.5),
    "ignore_nan": lambda fault: utils.assert_almost_equal_ignore_nan(A, [1 + fault, np.nan]),
    "tuples": lambda fault: utils.compare_ndarray_tuple((A, (None, B)), (A, (B, B + fault))),
    "forward": lambda fault: utils.check_symbolic_forward(PRODUCT, {"a": A, "b": B}, [A * B + fault]),
    "backward": lambda fault: utils.check_symbolic_backward(PRODUCT, [A, B], [A], [A * B, A * A + fault]),
    "added": lambda fault: utils.check_symbolic_backward(
        PRODUCT, [A, B], [A], {"a": A * B + fault}, grad_req={"a": "add"}
    ),
    "numeric": lambda fault: utils.check_numeric_gradient(PRODUCT + sym.BlockGrad(PRODUCT) * fault, [A, B]),
    "consistency": lambda fault: utils.check_consistency([PRODUCT + fault, PRODUCT], SETTINGS),
    "hybridize": lambda fault: utils.check_gluon_hybridize_consistency(
        scaled(2 + fault), [mx.nd.array(A)], lambda x: 2 * x
    ),
    "optimizers": lambda fault: utils.compare_optimizer(SGD(momentum=0.9), SGD(momentum=0.9, wd=fault), (2, 3), "f4"),
    "generator": lambda fault: utils.verify_generator(lambda n: np.random.rand(n) ** (1 + fault), *HALVES, 1000),
}


@pytest.mark.parametrize("name", CHECKS)
def test_a_check_tells_right_from_wrong(name):
    CHECKS[name](0)
    with pytest.raises(AssertionError):
        CHECKS[name](1)


@pytest.mark.parametrize("test_grad", [False, True])
def test_the_hybridize_check_repeats_random_draws_and_refuses_eager_code(test_grad):
    x = mx.nd.array(values(4, 3))
    utils.check_gluon_hybridize_consistency(lambda: mx.gluon.nn.Dropout(0.5), [x], test_grad=test_grad)
    utils.check_gluon_hybridize_consistency(lambda: mx.gluon.nn.Dense(2), [x], test_grad=test_grad)
    with pytest.raises(mx.error.HybridizeError, match="reads an array's value"):
        utils.check_gluon_hybridize_consistency(lambda: Apply(lambda x: x * x.sum().asscalar()), [x], None, test_grad)


def test_an_inconsistency_may_be_a_warning():
    with pytest.warns(UserWarning, match="of setting 0"):
        utils.check_consistency([PRODUCT + 1, PRODUCT], SETTINGS, raise_on_err=False)


def test_finite_differences_through_states_and_random_draws():
    net = sym.Dropout(sym.BatchNorm(sym.var("x"), fix_gamma=False), p=0.5)
    utils.check_numeric_gradient(net, [values(4, 2), A, B], [A, B], grad_nodes={"x": "add"})
    executor = PRODUCT.simple_bind(mx.cpu(), a=(2,), b=(2,))
    slopes = utils.numeric_grad(executor, {"a": A, "b": B}, eps=1e-2)
    np.testing.assert_allclose([slopes["a"], slopes["b"]], [B, A], 1e-3)
    with refuses(ValueError, "location does not fit"):
        utils.check_symbolic_forward(PRODUCT, {"c": A}, [A])


def test_answers_are_mxnets():
    assert utils.simple_forward(PRODUCT, a=A, b=B).tolist() == [3, 8]
    assert utils.get_tols(A, A.astype("f4"), None, {np.float32: 5}) == (1e-4, 5)
    assert utils.np_reduce(np.ones((2, 3, 4)), (0, -1), True, np.sum).tolist() == [[[8], [8], [8]]]
    assert utils.collapse_sum_like(np.ones((2, 3, 4)), (3, 1)).tolist() == [[8], [8], [8]]
    assert utils.gen_buckets_probs_with_ppf(lambda x: x, 2) == HALVES
    assert [utils.mean_check(lambda n, x=x: np.full(n, x), 0, 1, 100) for x in (0.29, 0.31)] == [True, False]
    spreads = [utils.var_check(lambda n, x=x: np.resize([-1, 1], n) * x**0.5, 1, 10000) for x in (1.04, 1.045)]
    assert spreads == [True, False]
    assert [utils.same_symbol_structure(PRODUCT, x) for x in (sym.var("c") * sym.var("d"), PRODUCT + 1)] == [
        True,
        False,
    ]
    assert list(utils.check_consistency(PRODUCT, SETTINGS)) == [*PRODUCT.list_outputs(), "a", "b"]


def test_chi_square_is_scipys():
    p_value, observed, _ = utils.chi_square_check(lambda n: np.arange(n) % 3, [0, 1, 2], [0.3, 0.3, 0.4], 90)
    assert observed.tolist() == [30] * 3 and p_value == pytest.approx(stats.chisquare(observed, [27, 27, 36]).pvalue)


def test_samples():
    assert {utils.rand_shape_2d(1, 2) for _ in range(30)} == {(1, 1), (1, 2)} and utils.rand_shape_3d(1, 1, 1) == (
        1,
        1,
        1,
    )
    assert utils.rand_coord_2d(0, 1, 5, 6) == (0, 5) and sorted(utils.random_sample("abc", 3)) == list("abc")
    assert [x.shape for x in utils.random_arrays((2,), ())] == [(2,), ()] and utils.random_arrays((2,)).dtype == "f4"
    assert (abs(utils.random_uniform_arrays((50,), low=3, high=4)[0] - 3.5) <= 0.5).all()
    endless = utils.DummyIter(mx.io.NDArrayIter(A, batch_size=1))
    assert [next(endless).data[0].item() for _ in range(3)] == [1, 1, 1]


def test_mnist_from_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for part in "train", "t10k":
        pixels, labels = struct.pack(">4I", 2051, 2, 28, 28) + bytes([51]) * 1568, struct.pack(">2I2B", 2049, 2, 7, 1)
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(pixels))
        (tmp_path / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))
    found = utils.get_mnist()
    np.testing.assert_array_equal(found["test_data"], np.full((2, 1, 28, 28), 0.2, "f4"), strict=True)
    np.testing.assert_array_equal(found["train_label"], np.int8([7, 1]), strict=True)


def test_surroundings(capsys, monkeypatch):
    monkeypatch.setenv("KEPT", "1")
    with utils.environment({"KEPT": None, "ADDED": "2"}), utils.discard_stderr():
        print("unseen", file=os.sys.stderr)
        assert (os.environ.get("KEPT"), os.environ["ADDED"]) == (None, "2")
    assert (os.environ["KEPT"], os.environ.get("ADDED"), capsys.readouterr().err) == ("1", None, "")
    with mx.cpu():
        utils.set_default_context(mx.cpu(2))
        assert mx.nd.ones(1).context == utils.default_context() == mx.cpu(2)
    tries = iter(range(9))
    flaky = utils.retry(3)(lambda wanted: np.testing.assert_equal(next(tries), wanted))
    flaky(2)
    with pytest.raises(AssertionError):
        flaky(6)
