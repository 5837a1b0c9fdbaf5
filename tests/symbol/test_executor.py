import numpy as np
import pytest

import autodiff as mx
from autodiff import nd, sym
from tests.support import assert_close, refuses, values
from tests.support.model_files import recorded, unpack


def test_a_vision_checkpoint_gives_mxnets_outputs_and_gradients_compiled(tmp_path):
    symbol, args, states = mx.model.load_checkpoint(unpack(1, tmp_path) / "vision", 0)
    executor = symbol.simple_bind(mx.cpu(), data=(2, 3, 9, 9))
    executor.copy_params_from(args, states)
    data = np.random.RandomState(0).uniform(-1, 1, (2, 3, 9, 9))
    assert_close(executor.forward(data=data, softmax_label=nd.array([2, 0]))[0], recorded(1)["vision"])
    executor.forward(is_train=True)
    executor.backward()
    grads = dict(executor.grad_dict)
    slope_grad = grads.pop("slope_gamma").sum().item()
    for name, grad in grads.items():
        np.testing.assert_allclose(grad.asnumpy(), recorded(1)[f"vision_grad/{name}"], 1e-3, 1e-5, err_msg=name)
    assert len(executor._cache.traces) == 2 and not executor._cache.eager
    assert executor.aux_dict["norm_moving_mean"].tolist() != states["norm_moving_mean"].tolist()
    losses = []
    for step in (0.01, -0.01):
        probabilities = executor.forward(True, slope_gamma=args["slope_gamma"] + step)[0].asnumpy()
        losses.append(-np.log(probabilities[[0, 1], [2, 0]]).sum())
    assert slope_grad == pytest.approx((losses[0] - losses[1]) / 0.02, rel=0.01)


def test_bound_arrays_are_the_callers_and_stay_off_the_tape():
    a, b, c = map(sym.var, "abc")
    arrays, grads = [nd.full(2, x) for x in (2, 3, 4)], [nd.ones(2) for _ in range(3)]
    executor = sym.Group([a * b, sym.BlockGrad(c)])._bind(mx.cpu(), arrays, grads, ["add", "write", "write"])
    output = executor.outputs[0]
    arrays[1][:] = 5
    executor.forward()
    for _ in range(2):
        executor.backward([nd.array([1, 2])])
    assert [x.tolist() for x in executor.grad_arrays] == [[11, 21], [2, 4], [0, 0]]
    assert output.tolist() == [10, 10] and executor.arg_dict["a"] is arrays[0] and arrays[0].grad is None


def test_a_changed_weight_is_noticed():
    executor = sym.FullyConnected(sym.var("x"), num_hidden=1, name="fc")._simple_bind(mx.cpu(), "null", x=(1, 2))
    for weight in (1, 2):
        executor.arg_dict["fc_weight"][:] = weight
        assert executor.forward(x=nd.ones((1, 2)))[0].item() == 2 * weight
    assert executor.grad_arrays == [None] * 3 and list(executor.output_dict) == ["fc_output"]


@pytest.mark.parametrize(
    "layer, slope",
    [
        (sym.LinearRegressionOutput, lambda x, y: (x - y) / 3),
        (sym.MAERegressionOutput, lambda x, y: np.sign(x - y) / 3),
        (sym.LogisticRegressionOutput, lambda x, y: (1 / (1 + np.exp(-x)) - y) / 3),
        (
            lambda x, y: sym.MakeLoss(x * sym.BlockGrad(x) * y, grad_scale=3, normalization="batch"),
            lambda x, y: 1.5 * x * y,
        ),
    ],
)
def test_output_layers_need_no_head_gradient(layer, slope):
    data, label = values(2, 3), values(2, 3, seed=1)
    executor = layer(sym.var("x"), sym.var("y")).simple_bind(mx.cpu(), x=(2, 3))
    executor.forward(is_train=True, x=data, y=label)
    executor.backward()
    assert_close(executor.grad_dict["x"], slope(data, label))


def test_softmax_output_keeps_the_shape_and_smooths():
    scores, labels = values(2, 2, 3), np.array([[0, 2], [1, 1]])
    layer = sym.SoftmaxOutput(sym.var("x"), preserve_shape=True, smooth_alpha=0.2, name="out")
    executor = layer.simple_bind(mx.cpu(), x=scores.shape)
    executor.forward(is_train=True, x=scores, out_label=labels)
    executor.backward()
    probabilities = np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)
    assert_close(executor.grad_dict["x"], probabilities - (0.1 + 0.7 * np.eye(3)[labels]))


def test_reshape_shares_the_weights():
    executor = sym.FullyConnected(sym.var("x"), num_hidden=1, name="fc").simple_bind(mx.cpu(), x=(3, 2))
    smaller = executor.reshape(x=(1, 2))
    executor.arg_dict["fc_bias"][:] = 7
    assert smaller.forward()[0].tolist() == [[7]] and smaller.grad_dict["fc_bias"] is executor.grad_dict["fc_bias"]
    assert executor.reshape(allow_up_sizing=True, x=(5, 2)).outputs[0].shape == (5, 1)
    assert executor.reshape(partial_shaping=True, x=(3, 1)).arg_dict["fc_weight"].shape == (1, 1)
    for shape, message in [((5, 2), "allow_up_sizing"), ((3, 1), "partial_shaping")]:
        with refuses(ValueError, message):
            executor.reshape(x=shape)


def test_a_shape_that_depends_on_values():
    kept = sym.contrib.boolean_mask(sym.var("x"), sym.var("keep")) * 2
    assert kept.eval(x=nd.array([[1], [2], [3]]), keep=nd.array([1, 0, 1]))[0].tolist() == [[2], [6]]


def test_mistakes_are_explained_and_change_nothing():
    graph = sym.var("a") * sym.var("b")
    executor = graph.bind(mx.cpu(), [nd.ones(2), nd.ones(2)])
    for mistake, message in [
        (lambda: graph.bind(mx.cpu(), {"a": nd.ones(2)}), "no array for b"),
        (lambda: graph.bind(mx.cpu(), [nd.ones(2), nd.ones(3)]), r"\(2,\).*\(3,\)"),
        (lambda: graph.bind(mx.cpu(), executor.arg_dict, {"a": nd.ones(3)}), "bind: a: a gradient"),
        (lambda: graph.simple_bind(mx.cpu()), "shape of a, b cannot be inferred"),
        (lambda: graph.simple_bind(mx.gpu(99), a=(1,)), r"gpu\(99\) cannot be used"),
        (lambda: executor.copy_params_from({"a": nd.zeros(2), "b": nd.zeros(3)}), r"b has shape \(3,\)"),
        (lambda: executor.forward(c=nd.ones(2)), "no argument 'c'"),
    ]:
        with pytest.raises(mx.MXNetError, match=message):
            mistake()
    assert executor.forward()[0].tolist() == [1, 1]


@pytest.mark.parametrize(("request_", "start"), [("write", 0), ("add", 1)])
def test_a_gradient_may_have_another_float_dtype(request_, start):
    symbol = mx.sym.softmax(mx.sym.var("x"), mx.sym.var("length"), use_length=True)
    inputs = [mx.nd.ones((1, 3), dtype="float16"), mx.nd.array([2], dtype="int32")]
    gradient = mx.nd.ones((1, 3))
    executor = symbol.bind(mx.cpu(), inputs, [gradient, mx.nd.zeros(1)], request_)
    for _ in range(2):
        executor.forward(is_train=True)
        executor.backward(mx.nd.array([[1, 2, 3]], dtype="float16"))
    step = 0.5 if request_ == "add" else 0.25
    assert gradient.tolist() == [[start - step, start + step, start]]


def test_a_shared_buffer_gives_the_arrays_that_fit():
    net, pool = sym.FullyConnected(sym.var("a"), num_hidden=2, name="f"), {}
    first = net.simple_bind(mx.cpu(), a=(2, 3), shared_buffer=pool)
    second = net.simple_bind(mx.cpu(), a=(5, 3), shared_buffer=pool)
    assert set(pool) == {"a", "f_weight", "f_bias", "grad of a", "grad of f_weight", "grad of f_bias"}
    assert first.arg_dict["f_weight"] is second.arg_dict["f_weight"]
    assert (first.arg_dict["a"].shape, second.arg_dict["a"].shape) == ((2, 3), (5, 3))


@pytest.mark.parametrize("before", [None, False, True], ids=["no_forward", "predicting", "training"])
def test_backward_follows_any_forward_or_none(before):
    executor = (sym.var("x") ** 2).bind(mx.cpu(), [nd.array([3])], [nd.zeros(1)])
    if before is not None:
        executor.forward(is_train=before)
    executor.backward()
    assert executor.grad_arrays[0].tolist() == [6]


def test_only_the_second_generations_bind_drops_a_gradient_that_is_not_requested():
    graph, arrays = sym.var("a") * sym.var("b"), [nd.ones(1) for _ in range(4)]
    for bind, kept in [(graph.bind, arrays[3]), (graph._bind, None)]:
        first, second = bind(mx.cpu(), arrays[:2], arrays[2:], ["write", "null"]).grad_arrays
        assert first is arrays[2] and second is kept
