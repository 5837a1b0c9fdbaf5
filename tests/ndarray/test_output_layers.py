"""Gradients that are not those of an operator's result."""

import numpy as np
import pytest
from scipy.special import expit, softmax

import autodiff as mx
from autodiff import nd
from tests.support import assert_close, compiled, refuses, values

X, TARGET, LABEL, HEAD = values(3, 4), values(3, 4, seed=1), np.array([1, 3, 0]), 3
HOT, P = np.eye(4)[LABEL], softmax(X, 1)
SHORTFALL = np.maximum(1.2 - (2 * HOT - 1) * X, 0)
BOXES = np.array([[0.2, 0, 0, 1, 1], [0.3, 0, 0, 1, 1], [0.9, 2, 2, 3, 3]])

CASES = [
    (nd.SoftmaxOutput, [X, LABEL], {"grad_scale": 2, "normalization": "batch"}, (P - HOT) * 2 / 3),
    (nd.SoftmaxOutput, [X, LABEL], {"smooth_alpha": 0.3, "out_grad": True}, (P - HOT * 0.6 - 0.1) * HEAD),
    (nd.SoftmaxOutput, [X, TARGET], {"normalization": "batch"}, P - TARGET),
    (nd.SoftmaxOutput, [X, [1, -1, 0]], {"normalization": "valid"}, (P - HOT * [[1], [0], [1]]) / 2),
    (nd.SoftmaxOutput, [X, LABEL], {"use_ignore": True, "ignore_label": 3}, (P - HOT) * [[1], [0], [1]]),
    (nd.SoftmaxOutput, [X[None], LABEL[None]], {"preserve_shape": True, "normalization": "batch"}, (P - HOT)[None] / 3),
    (nd.SoftmaxOutput, [X.T[None], LABEL[None]], {"multi_output": True}, (P - HOT).T[None] / 3),
    (nd.LinearRegressionOutput, [X, TARGET], {"grad_scale": 2}, (X - TARGET) / 2),
    (nd.LogisticRegressionOutput, [X, TARGET], {}, (expit(X) - TARGET) / 4),
    (nd.MAERegressionOutput, [X, TARGET], {}, np.sign(X - TARGET) / 4),
    (nd.SVMOutput, [X, LABEL], {"margin": 1.2, "regularization_coefficient": 5}, (1 - 2 * HOT) * SHORTFALL * 10),
    (nd.SVMOutput, [X, LABEL], {"margin": 1.2, "use_linear": True}, (1 - 2 * HOT) * (SHORTFALL > 0)),
    (nd.MakeLoss, [X], {"grad_scale": 2, "normalization": "batch"}, np.full((3, 4), 2 / 3)),
    (nd.MakeLoss, [X], {"normalization": "valid", "valid_thresh": 0.5}, np.full((3, 4), 1 / (X > 0.5).sum())),
    (nd.MakeLoss, [X.reshape(3, 2, 2)], {"normalization": "batch"}, np.full((3, 2, 2), 1 / 6)),
    (nd.MakeLoss, [X[0]], {"normalization": "batch"}, np.ones(4)),
    (nd.make_loss, [X], {}, np.ones((3, 4))),
    (nd.BlockGrad, [X], {}, np.zeros((3, 4))),
    (nd.contrib.gradientmultiplier, [X], {"scalar": -2}, np.full((3, 4), -2 * HEAD)),
    (nd.contrib.round_ste, [X], {}, np.full((3, 4), HEAD)),
    (nd.contrib.sign_ste, [X], {}, np.full((3, 4), HEAD)),
    (nd.contrib.box_nms, [BOXES], {"coord_start": 1, "score_index": 0}, np.outer([0, HEAD, HEAD], np.ones(5))),
]


def gradient(function, arrays):
    x, *others = map(nd.array, arrays)
    x.attach_grad()
    with mx.autograd.record():
        out = function(x, *others)
    out.backward(nd.full(out.shape, HEAD))
    return x.grad


@pytest.mark.parametrize(("operator", "arrays", "options", "expected"), CASES, ids=[case[0].__name__ for case in CASES])
def test_gradient(operator, arrays, options, expected):
    def function(*inputs):
        return operator(*inputs, **options)

    assert_close(gradient(function, arrays), expected)
    assert_close(gradient(compiled(function), arrays), expected)


@pytest.mark.parametrize("operator", [nd.SoftmaxOutput, nd.SVMOutput])
def test_a_label_out_of_range_matters_only_to_the_gradient(operator):
    for form in (operator, compiled(operator)):
        assert form(nd.array(X), nd.array([1, 4, 0])).shape == X.shape
        with refuses(IndexError, "4"):
            gradient(form, [X, [1, 4, 0]])


@pytest.mark.parametrize("compile_layer", [False, True])
@pytest.mark.parametrize("compile_all", [False, True])
@pytest.mark.parametrize("report", [nd.BlockGrad, lambda y: nd.argmax(y, 1), lambda y: nd.BlockGrad(y) * 2 > 1])
def test_a_loss_gives_its_gradient_behind_what_passes_on_zeros(report, compile_layer, compile_all):
    def layer(x):
        return nd.SoftmaxOutput(x * 2, nd.array(LABEL))

    def function(x):
        return report((compiled(layer) if compile_layer and not compile_all else layer)(x)), layer(x).detach() + 0 * x

    x = nd.array(X / 2)
    x.attach_grad()
    with mx.autograd.record():
        reported, detached = (compiled(function) if compile_all else function)(x)
    detached.backward(retain_graph=True)
    assert not x.grad.asnumpy().any()
    reported.backward()
    assert_close(x.grad, (P - HOT) * 2)
