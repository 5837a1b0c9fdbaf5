import numpy as np
import pytest

import autodiff as mx
from autodiff import nd, sym
from tests.support import assert_close, compiled, values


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
    with pytest.raises(mx.MXNetError, match="lasts for one backward"):
        outputs[0].backward()


def test_a_symbol_makes_its_missing_inputs_and_survives_json():
    symbol = sym.load_json(sym.Custom(data=sym.var("x"), name="layer", op_type="scale", factor=2).tojson())
    assert symbol.list_arguments() == ["x", "layer_weight"]
    executor = symbol[0].simple_bind(mx.cpu(), x=DATA.shape)
    assert_close(executor.forward(True, x=nd.array(DATA), layer_weight=nd.array(WEIGHT))[0], DATA * WEIGHT * 2)
    executor.backward(nd.ones((2, 3)))
    assert_close(executor.grad_dict["layer_weight"], DATA.sum(0) * 2)


def test_bad_calls():
    x = nd.ones((2, 3))
    with pytest.raises(ValueError, match=r"'absent', and the registered ones are .*'scale'"):
        nd.Custom(x, op_type="absent")
    with pytest.raises(TypeError, match="weight is missing"):
        nd.Custom(x, op_type="scale")
    with pytest.raises(ValueError, match=r"weight has shape \(2, 3\).*asks for \(3,\)"):
        nd.Custom(x, x, op_type="scale")
