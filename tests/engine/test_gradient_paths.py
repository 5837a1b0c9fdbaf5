"""Every path from a variable to a result counts once in its gradient."""

import numpy as np
import pytest

import autodiff as mx
from tests.support import assert_close, dense, values, variable


def test_grad_req_add_with_a_layer_used_many_times(numpy_mode):
    """With grad_req="add", every use of a shared weight in every backward pass counts once."""
    uses, data = 10, values(4, 3)
    weight = np.eye(3, dtype="float32") + 0.1 * values(3, 3, seed=1)
    powers = [np.linalg.matrix_power(weight.astype("float64"), n) for n in range(uses)]
    one_pass = sum((np.ones((4, 3)) @ powers[uses - 1 - n]).T @ (data @ powers[n].T) for n in range(uses))
    for hybridize in (False, True):
        layer, net = dense(weight), mx.gluon.nn.HybridSequential()
        net.add(*[layer] * uses)
        layer.weight.grad_req = "add"
        net.hybridize(hybridize, strict=True)
        for passes in (1, 2):
            with mx.autograd.record():
                out = net(mx.np.array(data))
            out.backward()
            assert_close(layer.weight.grad(), passes * one_pass)


def test_repeated_indices_add_their_gradients():
    """An element picked several times receives the sum of the gradients of its copies."""
    data, head = values(3, 4), values(5, seed=1)
    rows, columns = [2, 0, 2, 2, 0], [3, 1, 3, 0, 1]
    expected = np.zeros((3, 4))
    np.add.at(expected, (rows, columns), head)
    for pick in (lambda x: mx.nd.gather_nd(x, mx.nd.array([rows, columns])), lambda x: x[rows, columns]):
        x = mx.nd.array(data)
        x.attach_grad()
        with mx.autograd.record():
            out = pick(x)
        out.backward(mx.nd.array(head))
        assert_close(out, data[rows, columns])
        assert_close(x.grad, expected)


def test_retained_graph_gives_the_same_gradient_each_time():
    """Repeated backward passes through one half of a split see no leftovers from earlier ones."""
    data = values(3, 4)
    s = 1 / (1 + np.exp(-data))
    x = mx.nd.array(data)
    x.attach_grad()
    with mx.autograd.record():
        halves = mx.nd.split(mx.nd.sigmoid(x), num_outputs=2, axis=1)
        losses = [(half * half).sum() for half in halves]
    for side in (1, 1, 0, 1, 0, 0):
        losses[side].backward(retain_graph=True)
        assert_close(x.grad, 2 * s * s * (1 - s) * (np.arange(4) // 2 == side))


def test_gradient_penalty_through_a_dense_layer(numpy_mode):
    """A layer's input gradient can itself be differentiated, along every path to the weight."""
    data, weight = values(4, 3), values(2, 3, seed=1)
    slope = 2 * data @ weight.T @ weight  # of sum((x @ weight.T) ** 2) with respect to x
    for hybridize in (False, True):
        layer, x = dense(weight), variable(data)
        layer.hybridize(hybridize, strict=True)
        with mx.autograd.record():
            energy = mx.np.square(layer(x))
            first = mx.autograd.grad(energy, [x], create_graph=True, retain_graph=True)[0]
        first.backward(mx.np.array(2 * slope))  # the penalty is sum(first ** 2)
        assert_close(first, slope)
        assert_close(layer.weight.grad(), 4 * weight @ (data.T @ slope + slope.T @ data))


def test_product_with_a_zero_factor_has_a_finite_gradient():
    """The gradient of a product is the product of the other factors, also where one is zero."""
    x = mx.nd.array([[2, 3, 5], [2, 0, 5], [0, 3, 0]])
    x.attach_grad()
    with mx.autograd.record():
        out = mx.nd.prod(x, axis=1)
    out.backward()
    assert_close(out, [30, 0, 0])
    assert_close(x.grad, [[15, 10, 6], [0, 10, 0], [0, 0, 0]])


@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize("F", [mx.nd, mx.np])
def test_gradients_reach_the_arrays_in_a_list_that_an_operator_takes(F, hybridized):
    class Nesting(mx.gluon.HybridBlock):
        def forward(self, x):
            return F.sum([x, 2 * x]) + (x + [x * x, [1, 1]]).sum()  # noqa: RUF005

    block, x = Nesting(), F.array([1, 2], dtype="float64")
    block.hybridize(hybridized, strict=True)
    x.attach_grad()
    with mx.autograd.record():
        y = block(x)
    y.backward()
    assert (y.item(), x.grad.tolist()) == (22, [7, 9])
    assert F.sum([x, x]).dtype == x.dtype
