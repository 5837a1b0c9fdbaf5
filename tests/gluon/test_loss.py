"""The edges of the losses. Their ordinary values are checked in test_recorded.py."""

import numpy as np
import pytest

import autodiff as mx
from autodiff import autograd, nd
from autodiff.gluon import loss
from tests.support import assert_close, refuses


def value_and_gradient(block, pred, *others):
    pred = mx.np.array(pred, dtype="float32")
    pred.attach_grad()
    with autograd.record():
        result = block(pred, *[mx.np.array(other, dtype="float32") for other in others])
    result.backward()
    return result, pred.grad


@pytest.mark.parametrize("label", [-1, 3, np.nan])
@pytest.mark.parametrize("hybridize", [False, True])
def test_class_out_of_range_raises(label, hybridize, space):
    block = loss.SoftmaxCrossEntropyLoss()
    block.hybridize(hybridize, strict=True)
    block(space.ones((1, 3)), space.zeros(1))
    with refuses(IndexError, "out of range"):
        block(space.ones((1, 3)), space.array([label], dtype="float32"))


def test_ctc_label_out_of_range_raises():
    with pytest.raises(mx.MXNetError, match="label"):
        loss.CTCLoss()(nd.ones((1, 2, 3)), nd.array([[5]]))


def test_binary_cross_entropy_is_exact_at_zero_and_far_from_it():
    result, gradient = value_and_gradient(loss.SigmoidBCELoss(), [0, 0, 30, -30, 200], [0, 1, 1, 0, 0])
    np.testing.assert_allclose(result, [np.log(2), np.log(2), np.exp(-30), np.exp(-30), 200], rtol=1e-5)
    assert_close(gradient, [0.5, -0.5, 0, 0, 1])


def test_full_poisson_loss_is_finite_for_a_count_of_zero():
    result, gradient = value_and_gradient(loss.PoissonNLLLoss(compute_full=True), [0, 0], [0, 2])
    assert_close(result, [1, 1 + 2 * np.log(2) - 2 + np.log(4 * np.pi) / 2])
    assert_close(gradient, [1, -1])


def test_cosine_loss_of_a_zero_vector_has_a_finite_gradient():
    result, gradient = value_and_gradient(loss.CosineEmbeddingLoss(), [[0, 0]], [[1, 1]], [1])
    assert result.item() == 1 and np.isfinite(gradient.asnumpy()).all()


def test_triplet_loss_takes_sample_weights():
    assert_close(value_and_gradient(loss.TripletLoss(), [[0], [0]], [[2], [2]], [[1], [1]], [1, 3])[0], [4, 12])


@pytest.mark.parametrize("block", [loss.L2Loss, loss.L1Loss, loss.HingeLoss, loss.SigmoidBCELoss, loss.HuberLoss])
@pytest.mark.parametrize("dtype", ["int32", "int64", "bool", "float64"])
def test_labels_may_have_another_dtype(block, dtype, space):
    pred, label = space.array([[0.5], [2]]), space.array([0, 1])
    assert_close(block()(pred, label.astype(dtype)).astype("float32"), block()(pred, label))


def test_label_of_another_size_raises(space):
    with refuses(ValueError, r"\(3,\)"):
        loss.L2Loss()(space.ones((2, 2)), space.ones(3))


def test_helpers_of_custom_losses(space):
    terms, weights = loss._reshape_like(nd, space.ones(2), space.ones((2, 1))), space.array([[1], [3]])
    for result in (
        loss._apply_weighting(nd, terms, 2, weights),
        loss._apply_weighting(terms, 2, sample_weight=weights),
    ):
        assert (type(result), result.tolist()) == (type(weights), [[2], [6]])


@pytest.mark.parametrize("ignored", [-1, 255])
@pytest.mark.parametrize("hybridize", [False, True])
def test_a_class_out_of_range_is_ignored_only_without_weight(ignored, hybridize, space):
    block = loss.SoftmaxCrossEntropyLoss(axis=1)
    block.hybridize(hybridize, strict=True)
    scores, labels = space.array([[[0, 5], [1, 5], [2, 5]]]), space.array([[1, ignored]], dtype="int32")
    scores.attach_grad()
    with autograd.record():
        result = block(scores, labels, space.array([[[2, 0]]]))
    result.backward()
    chances = np.exp([0, 1, 2]) / np.exp([0, 1, 2]).sum()
    assert_close(result, [-np.log(chances[1])])
    assert_close(scores.grad[0].T, [chances - [0, 1, 0], [0, 0, 0]])
    with refuses(IndexError, str(ignored)):
        block(scores, labels, space.array([[[0, 1e-9]]]))


def test_ctc_refuses_more_labels_than_steps_but_not_more_padding():
    with pytest.raises(mx.MXNetError, match=r"3 labels.* 2 steps"):
        loss.CTCLoss()(nd.ones((1, 2, 5)), nd.array([[0, 1, 2]]))
    assert_close(loss.CTCLoss()(nd.ones((1, 2, 5)), nd.array([[0, 1, -1]])), [2 * np.log(5)])


@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize("array", [nd.array, mx.np.array])
@pytest.mark.parametrize("divergence", [False, True])
def test_a_masked_class_without_a_label_costs_nothing(divergence, array, hybridized):
    block = loss.KLDivLoss(from_logits=False) if divergence else loss.SoftmaxCELoss(sparse_label=False)
    block.hybridize(hybridized, strict=True)
    scale = 1 / 3 if divergence and array is mx.np.array else 1
    scores = array([[0, np.log(3), -np.inf]])
    scores.attach_grad()
    with autograd.record():
        result = block(scores, array([[1, 0, 0]]))
    result.backward()
    assert_close(result, [scale * np.log(4)])
    assert_close(scores.grad, scale * np.array([[-0.75, 0.75, 0]]))
    assert block(scores, array([[0, 0, 1]])).item() == np.inf
