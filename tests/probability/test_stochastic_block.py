import numpy as onp
import pytest

from autodiff import autograd, gluon, np
from autodiff.gluon import probability as P
from tests.support import assert_close, refuses, variable


class Penalised(P.StochasticBlock):
    @P.StochasticBlock.collectLoss
    def forward(self, x):
        self.add_loss(P.kl_divergence(P.Normal(x, 1), P.Normal()))
        return 2 * x


class Outer(P.StochasticBlock):
    def __init__(self):
        super().__init__()
        self.inner = Penalised()

    @P.StochasticBlock.collectLoss
    def forward(self, x):
        y = self.inner(x)
        self.add_loss(self.inner.losses[0])
        return y


def in_a_plain_block():
    net = gluon.nn.HybridSequential(Penalised())
    return net, net[0]


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("make", [lambda: [Penalised()] * 2, lambda: [Outer()] * 2, in_a_plain_block])
def test_losses_are_those_of_the_latest_call(make, hybridize):
    net, reporter = make()
    net.hybridize(hybridize, strict=True)
    for value in 1.0, 2.0, 3.0, 4.0, 5.0:
        x = variable(onp.array([value], "float32"))
        with autograd.record():
            total = net(x) + reporter.losses[0]
        total.backward()
        assert_close(total, [2 * value + value**2 / 2])
        assert_close(x.grad, [2 + value])
    reporter(np.array([10.0]))
    assert_close(reporter.losses, [[50]])


@pytest.mark.parametrize("hybridize", [False, True])
def test_sequence_has_a_list_of_losses_for_each_stochastic_child(hybridize):
    net, shared = P.StochasticSequential(), Penalised()
    net.add(shared, gluon.nn.Activation("relu"), shared)
    net.hybridize(hybridize, strict=True)
    for value in 1, 2, 3:
        assert net(np.array([value])).tolist() == [4 * value]
        assert_close(net.losses, [[[value**2 / 2]], [[2 * value**2]]])
    assert (len(net), type(net[1:])) == (3, P.StochasticSequential)


def test_forward_must_collect():
    class Forgetful(P.StochasticBlock):
        def forward(self, x):
            return x

    with refuses(ValueError, "decorate forward"):
        Forgetful()(np.ones(2))
    with refuses(ValueError, "add_loss: call it in a forward"):
        Penalised().add_loss(np.ones(2))


def test_export_serves_any_batch_and_gives_the_losses_after_the_result(tmp_path):
    class Noisy(P.StochasticBlock):
        @P.StochasticBlock.collectLoss
        def forward(self, x):
            posterior = P.Normal(x, 1e-6)
            self.add_loss(P.kl_divergence(P.Normal(x, 1), P.Normal()))
            return posterior.sample()

    net = Noisy()
    net.hybridize(strict=True)
    net(np.ones(3))
    symbol, values = net.export(tmp_path / "net")
    assert_close(gluon.SymbolBlock.imports(symbol, "data", values)(np.array([2, 4])), [[2, 4], [2, 8]], 1e-4)
