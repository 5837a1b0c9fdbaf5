"""PReLU when another axis is as long as the channel axis."""

import numpy as np
import pytest

import autodiff as mx
from tests.support import assert_close, values


def prelu_by_simple_bind(data, slopes, head):
    graph = mx.sym.LeakyReLU(data=mx.sym.Variable("x"), gamma=mx.sym.Variable("slopes"), act_type="prelu")
    executor = graph.simple_bind(mx.cpu(), x=data.shape)
    out = executor.forward(is_train=True, x=mx.nd.array(data), slopes=mx.nd.array(slopes))[0]
    executor.backward([mx.nd.array(head)])
    return out, executor.grad_dict["x"], executor.grad_dict["slopes"]


def prelu_by_nd(data, slopes, head):
    x, gamma = mx.nd.array(data), mx.nd.array(slopes)
    x.attach_grad()
    gamma.attach_grad()
    with mx.autograd.record():
        out = mx.nd.LeakyReLU(x, gamma, act_type="prelu")
    out.backward(mx.nd.array(head))
    return out, x.grad, gamma.grad


def prelu_by_gluon(data, slopes, head, hybridize):
    layer = mx.gluon.nn.PReLU(in_channels=len(slopes))
    layer.initialize()
    layer.alpha.set_data(mx.np.array(slopes))
    layer.hybridize(hybridize, strict=True)
    x = mx.np.array(data)
    x.attach_grad()
    with mx.autograd.record():
        out = layer(x)
    out.backward(mx.np.array(head))
    return out, x.grad, layer.alpha.grad()


@pytest.mark.parametrize("api", ["simple_bind", "nd", "gluon_eager", "gluon_hybridized"])
@pytest.mark.parametrize(
    "shape", [(2, 3, 3, 4), (2, 3, 4, 3), (3, 3, 3, 3)], ids=["h_equals_c", "w_equals_c", "all_equal"]
)
def test_prelu_slopes_follow_the_channel_axis(api, shape):
    """The slopes belong to axis 1 whatever the other sizes, in the output and in both gradients."""
    data, head = values(*shape), values(*shape, seed=1)
    slopes = np.array([0.1, -0.5, 2.0], dtype="float32")
    if api.startswith("gluon"):
        mx.npx.set_np()
        out, data_grad, slopes_grad = prelu_by_gluon(data, slopes, head, api == "gluon_hybridized")
    else:
        run = prelu_by_simple_bind if api == "simple_bind" else prelu_by_nd
        out, data_grad, slopes_grad = run(data, slopes, head)
    gain = np.where(data > 0, 1, slopes[None, :, None, None])
    assert_close(out, data * gain)
    assert_close(data_grad, head * gain)
    assert_close(slopes_grad, (head * np.minimum(data, 0)).sum(axis=(0, 2, 3)))
