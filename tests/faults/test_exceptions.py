"""An exception, or an allocation that cannot be met, leaves nothing behind."""

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, nd, np
from autodiff.core.modes import modes
from autodiff.gluon import nn
from tests.faults.processes import linux_only, run
from tests.support import Apply, assert_close, compiled, values

FAILURES = pytest.mark.parametrize("failure", [ZeroDivisionError, KeyboardInterrupt])
EITHER_WAY = pytest.mark.parametrize("wrap", [Apply, compiled], ids=["eager", "hybridized"])


def switches():
    return modes.recording, modes.training, modes.np_shape, modes.np_array, modes.device, modes.tracer


@pytest.fixture(autouse=True)
def modes_are_restored():
    before = switches()
    yield
    assert switches() == before


@FAILURES
@EITHER_WAY
def test_an_exception_inside_a_nested_forward(wrap, failure):
    pending, layer = [failure], nn.Dense(2)
    layer.initialize()

    def inner(x):
        y = layer(x)
        with autograd.pause(train_mode=True), mx.cpu(1):
            if pending:
                raise pending.pop()
        return y

    child, x = wrap(inner), np.array(values(3, 4))
    block = wrap(lambda x: 2 * child(x))
    with autograd.record(train_mode=False):
        inside = switches()
        with pytest.raises(failure):
            block(x)
        assert switches() == inside
        y = block(x)
    y.backward()
    assert_close(y, 2 * x.asnumpy() @ layer.weight.data().asnumpy().T)
    assert_close(layer.weight.grad(), onp.tile(2 * x.asnumpy().sum(0), (2, 1)))


@FAILURES
@EITHER_WAY
@pytest.mark.parametrize(
    "differentiate",
    [lambda y, x: y.backward() or x.grad, lambda y, x: autograd.grad(y, x)[0]],
    ids=["backward", "grad"],
)
@pytest.mark.parametrize("kind", ["Function", "CustomOp"])
def test_an_exception_inside_a_custom_backward(kind, differentiate, wrap, failure):
    pending = [failure]

    def doubled(grad):
        if pending:
            autograd.set_recording(True)
            raise pending.pop()
        return 2 * grad

    class Double(autograd.Function):
        def forward(self, x):
            return 2 * x

        def backward(self, grad):
            return doubled(grad)

    class DoubleOp(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            self.assign(out_data[0], req[0], 2 * in_data[0])

        def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
            self.assign(in_grad[0], req[0], doubled(out_grad[0]))

    @mx.operator.register(name := f"failing_double_{id(pending)}_{wrap.__name__}")
    class Declaration(mx.operator.CustomOpProp):
        def create_operator(self, ctx, shapes, dtypes):
            return DoubleOp()

    block = wrap(lambda x: Double()(x * x) if kind == "Function" else nd.Custom(x * x, op_type=name))
    x, before = nd.array([1, 2]), switches()
    x.attach_grad()

    def gradient():
        with autograd.record():
            y = block(x)
        return differentiate(y, x)

    with pytest.raises(failure):
        gradient()
    assert switches() == before
    assert gradient().tolist() == [4, 8]


SIDE = 2**24  # its square is more bytes than an address space has


@EITHER_WAY
@pytest.mark.parametrize(
    "impossible",
    [
        pytest.param(lambda x: np.zeros((x.size, x.size)) + x[0], id="creation"),
        pytest.param(lambda x: x[:, None] * x, id="result"),
        pytest.param(lambda x: np.sort(x[:, None] * x, 0)[0], id="scratch"),
        pytest.param(lambda x: x[:, None].repeat(2, 1) @ x[None].repeat(2, 0), id="product"),
        pytest.param(lambda x: np.random.gamma(2, 1, (x.size, x.size)), id="samples"),
    ],
)
def test_an_impossible_allocation_raises_memory_error(wrap, impossible):
    block = wrap(impossible)
    with pytest.raises(MemoryError):
        block(np.ones(SIDE))
    assert onp.isfinite(block(np.ones(3)).asnumpy()).all()


@linux_only
def test_a_training_step_past_the_memory_limit_can_be_retried_smaller():
    script = """
        import resource
        expected = train()
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (300 << 20), -1))
        net = mx.gluon.nn.HybridSequential()
        net.add(mx.gluon.nn.Dense(2000, activation="tanh"), mx.gluon.nn.Dense(1))
        net.initialize()
        net.hybridize(strict=True)
        try:
            with mx.autograd.record():
                net(mx.np.ones((100_000, 2)))
        except MemoryError:
            print(mx.autograd.is_recording(), net(mx.np.ones((10, 2))).size, train() == expected)
    """
    assert run(script) == ["False", "10", "True"]
