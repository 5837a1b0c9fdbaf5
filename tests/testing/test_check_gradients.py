"""`check_gradients` passes true derivatives, and finds and locates planted ones."""

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, nd, np
from autodiff.gluon import loss, nn
from autodiff.testing import CheckFailed, check_gradients
from tests.support import refuses, values
from tests.testing import faults
from tests.testing.faults import Host, Legacy, batch, line_of


def failure(*args, **options):
    with pytest.raises(CheckFailed) as caught:
        check_gradients(*args, **options)
    return caught.value.report


class Square(autograd.Function):
    def __init__(self, factor):
        self.factor = factor

    def forward(self, x):
        self.save_for_backward(x)
        return x * x

    def backward(self, grad):
        return grad * self.factor * self.saved_tensors[0]


@pytest.mark.parametrize("F", [np, nd])
def test_a_network_with_dropout_and_statistics_passes_to_the_third_order(F):
    report = check_gradients(Host(), batch(F), order=3)
    assert [row[:3] for row in report.rows[-2:]] == [
        ("order 3", "input gradients", 1),
        ("order 3", "parameter gradients", 6),
    ]


def test_nested_arguments_with_indexes_kept_as_floats():
    assert check_gradients(Legacy(), *Legacy.inputs()).rows[0].arrays == 3


def test_labels_kept_as_floats_need_no_slope():
    assert check_gradients(loss.CTCLoss(), np.array(values(2, 6, 4)), np.array([[0, 1, -1], [2, 2, 1]]))
    assert check_gradients(loss.CosineEmbeddingLoss(), batch(), batch() ** 2, np.array([1, -1] * 3))


def test_a_gradient_of_nan_fails():
    assert "nan by the tape" in failure(lambda x: np.where(x > 0, np.sqrt(x), 0), batch()).problem


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 1e-12,
        lambda x: np.exp(x * 20),
        lambda x: np.sin(x.astype("float32")),
        lambda x: np.sin(x.astype("float32")).astype("float64"),
        lambda x: np.where(x > 0, x, -onp.inf),
        lambda x: (x[:0], np.floor(x), x.argmax()),
        lambda x: Square(2)(x),
    ],
)
def test_awkward_but_true_gradients_pass(function):
    assert check_gradients(function, batch())


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_slope_that_is_off_by_a_thousandth_is_located(dtype):
    report = failure(lambda x: np.exp(faults.bad_slope(x * 2)), batch().astype(dtype))
    assert (report.culprit.operator, report.culprit.direction) == ("bad_slope", "backward")
    assert "faults.bad_slope" in line_of(report.culprit)


def test_a_wrong_second_derivative_needs_the_second_order():
    net = Host(lambda x: faults.bad_curvature(x))
    assert check_gradients(net, batch())
    report = failure(net, batch(), order=2)
    assert "order 2" in report.problem
    assert (report.culprit.operator, report.culprit.path) == ("bad_curvature", "Host.middle (Apply)")


def test_of_two_functions_the_wrong_one_is_located():
    def function(x):
        wrong = Square(3)(x + 1)
        return Square(2)(np.tanh(wrong)) + x

    culprit = failure(function, batch()).culprit
    assert (culprit.operator, line_of(culprit)) == ("Square", "wrong = Square(3)(x + 1)")


@pytest.mark.parametrize("data", [values(3), onp.array([1.0, 2.0, 3.0])])
def test_a_stray_detach_is_located(data):
    def function(x):
        cut = Square(2)(x).detach()
        return np.sin(cut)

    culprit = failure(function, np.array(data)).culprit
    assert (culprit.operator, line_of(culprit)) == ("detach", "cut = Square(2)(x).detach()")


def test_a_fault_that_only_a_parameter_sees_is_found():
    layer = nn.Dense(2, in_units=4)
    layer.initialize()
    report = failure(lambda x: x @ faults.bad_slope(layer.weight.data()).T, batch())
    assert "for layer.weight" in report.problem


def test_what_cannot_be_traced_is_checked_but_not_located():
    report = failure(lambda x: x * np.array(x.asnumpy()), batch())
    assert "input[0]" in report.problem
    assert report.culprit is None


def test_bad_calls_are_refused():
    with pytest.raises(mx.MXNetError, match="order must be"):
        check_gradients(np.sin, batch(), order=0)
    with pytest.raises(mx.MXNetError, match="nothing to differentiate"):
        check_gradients(np.sin, np.array([1], "int32"))


@pytest.mark.parametrize("function", [lambda x: None, lambda x: (x * x).asnumpy(), lambda x: x.argmax()])
def test_it_does_not_pass_with_no_result_to_differentiate(function):
    with refuses(ValueError, "returns no float array"):
        check_gradients(function, np.array(values(3)))


def test_the_order_may_be_a_numpy_integer():
    assert [row.case for row in check_gradients(np.sin, batch(), order=onp.int64(2)).rows] == ["order 1", "order 2"]
