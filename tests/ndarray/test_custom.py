import numpy as np
import pytest

import autodiff as mx
from autodiff import nd, sym
from autodiff.ndarray import custom_steps
from tests.support import assert_close, compiled, refuses, values


class Scale(mx.operator.CustomOp):
    def __init__(self, factor):
        self.factor = factor

    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0].asnumpy() * in_data[1].asnumpy() * self.factor)
        self.assign(out_data[1], req[1], is_train)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * in_data[1] * self.factor)
        self.assign(in_grad[1], req[1], (out_grad[0] * in_data[0]).sum(axis=0) * self.factor)


@mx.operator.register("scale")
class ScaleProp(mx.operator.CustomOpProp):
    def __init__(self, factor="1"):
        super().__init__()
        self.factor = float(factor)

    def list_arguments(self):
        return ["data", "weight"]

    def list_outputs(self):
        return ["output", "training"]

    def infer_shape(self, in_shape):
        return [in_shape[0], in_shape[0][1:]], [in_shape[0], [1]]

    def create_operator(self, ctx, shapes, dtypes):
        return Scale(self.factor)


class Noise(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.noise = nd.array(np.random.default_rng(int(aux[0].asscalar())).random(in_data[0].shape))
        aux[0][:] += 1
        self.assign(out_data[0], req[0], in_data[0] * self.noise)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * self.noise)


@mx.operator.register("noise")
class NoiseProp(mx.operator.CustomOpProp):
    def list_auxiliary_states(self):
        return ["calls"]

    def create_operator(self, ctx, shapes, dtypes):
        return Noise()


class Mask(mx.operator.CustomOp):
    """Each call multiplies by the next whole number, so a repeated or a lost call shows."""

    calls = 0

    def forward(self, is_train, req, in_data, out_data, aux):
        Mask.calls += 1
        self.factor = Mask.calls + 1
        self.assign(out_data[0], req[0], in_data[0] * self.factor)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * self.factor)


@mx.operator.register("mask")
class MaskProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return Mask()


def mask(x):
    return nd.Custom(x, op_type="mask")


eager_and_compiled = pytest.mark.parametrize("wrap", [lambda function: function, compiled], ids=["eager", "compiled"])
DATA, WEIGHT = values(2, 3), values(3)


@eager_and_compiled
def test_values_gradients_and_mode(wrap):
    function = wrap(lambda x, w: nd.Custom(x + 1, weight=w, op_type="scale", factor=2.5))
    x, w = nd.array(DATA), nd.array(WEIGHT)
    x.attach_grad()
    w.attach_grad()
    with mx.autograd.record():
        out, training = function(x, w)
    out.backward(retain_graph=True)
    out.backward()
    assert_close(out, (DATA + 1) * WEIGHT * 2.5)
    assert_close(x.grad, np.tile(WEIGHT * 2.5, (2, 1)))
    assert_close(w.grad, (DATA + 1).sum(0) * 2.5)
    assert (training.item(), function(x, w)[1].item()) == (1, 0)


@eager_and_compiled
def test_each_call_keeps_its_own_state_and_updates_auxiliary_ones(wrap):
    function, x, calls = wrap(lambda x, calls: nd.Custom(x, calls, op_type="noise")), nd.ones(3), nd.zeros(1)
    x.attach_grad()
    with mx.autograd.record():
        outputs = [function(x, calls), function(x, calls)]
    for seed, out in enumerate(outputs):
        out.backward(retain_graph=True)
        assert_close(x.grad, np.random.default_rng(seed).random(3))
    assert calls.item() == 2
    outputs[0].backward()
    assert_close(x.grad, np.random.default_rng(0).random(3))


def test_state_lasts_as_long_as_its_place_on_the_tape():
    x, calls = nd.ones(3), nd.zeros(1)
    x.attach_grad()
    before = len(custom_steps._waiting)
    with mx.autograd.record():
        total = nd.add_n(*[nd.Custom(x, calls, op_type="noise") for _ in range(300)])
    total.backward()
    assert_close(x.grad, sum(np.random.default_rng(seed).random(3) for seed in range(300)))
    assert len(custom_steps._waiting) <= before


def test_a_symbol_makes_its_missing_inputs_and_survives_json():
    symbol = sym.load_json(sym.Custom(data=sym.var("x"), name="layer", op_type="scale", factor=2).tojson())
    assert symbol.list_arguments() == ["x", "layer_weight"]
    executor = symbol[0].simple_bind(mx.cpu(), x=DATA.shape)
    assert_close(executor.forward(True, x=nd.array(DATA), layer_weight=nd.array(WEIGHT))[0], DATA * WEIGHT * 2)
    executor.backward(nd.ones((2, 3)))
    assert_close(executor.grad_dict["layer_weight"], DATA.sum(0) * 2)


def test_bad_calls():
    x = nd.ones((2, 3))
    with refuses(ValueError, r"'absent', and the registered ones are .*'scale'"):
        nd.Custom(x, op_type="absent")
    with refuses(TypeError, "weight is missing"):
        nd.Custom(x, op_type="scale")
    with refuses(ValueError, r"weight has shape \(2, 3\).*asks for \(3,\)"):
        nd.Custom(x, x, op_type="scale")


def each_row(function, x):
    return nd.contrib.foreach(lambda row, states: (function(row), states), x, [])[0]


def two_steps(x):
    return nd.contrib.while_loop(lambda x: x.sum() > 0, lambda x: ([], [mask(x)]), [x], max_iterations=2)[1][0]


@eager_and_compiled
@pytest.mark.parametrize(
    ("function", "result", "gradient", "calls"),
    [
        (lambda x: [mask(x) + mask(x)], [5, 5], [5, 5], 2),
        (lambda x: [mask(x) ** 2, x * 3], [4, 4], [8, 8], 1),
        (lambda x: [each_row(lambda row: mask(row) ** 2, x)], [4, 9], [8, 18], 2),
        (lambda x: [each_row(lambda row: mask(x[0]), x), x * 3], [2, 3], [5, 0], 2),
        (lambda x: [nd.contrib.cond(x.sum() > 0, lambda: mask(x) ** 2, lambda: x)], [4, 4], [8, 8], 1),
        (lambda x: [two_steps(x)], [6, 6], [6, 6], 2),
    ],
    ids=["twice", "unused result", "foreach", "invariant", "cond", "while_loop"],
)
def test_forward_runs_once_for_each_call(wrap, function, result, gradient, calls):
    function, x = wrap(function), nd.ones((2, 1))
    x.attach_grad()
    for _ in range(2):  # the second call knows which results are used
        Mask.calls = 0
        with mx.autograd.record():
            y = function(x)[0]
        y.backward()
        assert (y.T.tolist(), x.grad.T.tolist(), Mask.calls) == ([result], [gradient], calls)


@eager_and_compiled
def test_a_gradient_that_read_its_result_leads_back_through_it(wrap):
    def doubled(x):
        return nd.Custom(x, nd.ones(2), op_type="scale", factor=2)[0]

    x, weight = nd.ones((1, 2)), nd.ones(2)
    x.attach_grad()
    weight.attach_grad()
    with mx.autograd.record():
        y, _ = wrap(lambda x, weight: (doubled(x) * weight, x * 3))(x, weight)
        (slope,) = mx.autograd.grad(y, [weight], create_graph=True)
    slope.backward()
    assert (slope.tolist(), x.grad.tolist()) == ([2, 2], [[2, 2]])
