"""SoftmaxOutput's ignored labels and normalization modes."""

import numpy as np
import pytest
from scipy.special import softmax

import autodiff as mx
from tests.support import assert_close, values


def run_softmax_output(api, scores, labels, **options):
    """Return the output of SoftmaxOutput and the gradient of its scores."""
    x, y = mx.nd.array(scores), mx.nd.array(labels)
    if api == "nd":
        x.attach_grad()
        with mx.autograd.record():
            out = mx.nd.SoftmaxOutput(x, y, **options)
        out.backward()
        return out, x.grad
    grad = mx.nd.ones(scores.shape)  # must be overwritten, ignored rows included
    graph = mx.sym.SoftmaxOutput(mx.sym.Variable("scores"), mx.sym.Variable("labels"), **options)
    executor = graph.bind(mx.cpu(), args={"scores": x, "labels": y}, args_grad={"scores": grad})
    out = executor.forward(is_train=True)[0]
    executor.backward()
    return out, grad


@pytest.mark.parametrize("api", ["sym", "nd"])
@pytest.mark.parametrize("normalization, divisor", [("null", 1), ("batch", 5), ("valid", 3)])
def test_softmax_output_with_ignored_labels(api, normalization, divisor):
    """Ignored rows get no gradient; the rest is divided by 1, the batch size or the rows kept."""
    scores, labels = values(5, 3), np.array([1, 2, 0, 2, 1])
    out, grad = run_softmax_output(api, scores, labels, use_ignore=True, ignore_label=2, normalization=normalization)
    assert_close(out, softmax(scores, axis=-1))
    assert_close(grad, (softmax(scores, axis=-1) - np.eye(3)[labels]) * (labels != 2)[:, None] / divisor)


@pytest.mark.parametrize("normalization, divisor", [("null", 1), ("batch", 4), ("valid", 4)])
def test_softmax_output_with_no_label_ignored(normalization, divisor):
    """When no row carries the ignored label, every row counts, and grad_scale multiplies."""
    scores, labels = values(4, 3), np.array([2, 1, 1, 2])
    out, grad = run_softmax_output(
        "sym", scores, labels, use_ignore=True, ignore_label=0, normalization=normalization, grad_scale=0.5
    )
    assert_close(out, softmax(scores, axis=-1))
    assert_close(grad, 0.5 * (softmax(scores, axis=-1) - np.eye(3)[labels]) / divisor)


@pytest.mark.parametrize("api", ["sym", "nd"])
@pytest.mark.parametrize("normalization", ["null", "batch", "valid"])
def test_softmax_output_with_every_label_ignored(api, normalization):
    """With nothing left to count, the gradient is zero, not NaN."""
    scores = values(3, 4)
    out, grad = run_softmax_output(
        api, scores, np.full(3, -1), use_ignore=True, ignore_label=-1, normalization=normalization
    )
    assert_close(out, softmax(scores, axis=-1))
    assert_close(grad, np.zeros((3, 4)))


@pytest.mark.parametrize("normalization, divisor", [("null", 4), ("batch", 8), ("valid", 5)])
def test_softmax_output_per_position(normalization, divisor):
    """With multi_output, "valid" divides by the labels kept; the others also by the positions."""
    scores, labels = values(2, 3, 4), np.array([[1, 0, 2, 2], [0, 0, 1, 2]])
    out, grad = run_softmax_output(
        "sym", scores, labels, multi_output=True, use_ignore=True, ignore_label=0, normalization=normalization
    )
    one_hot = np.eye(3)[labels].transpose(0, 2, 1)
    assert_close(out, softmax(scores, axis=1))
    assert_close(grad, (softmax(scores, axis=1) - one_hot) * (labels != 0)[:, None, :] / divisor)
