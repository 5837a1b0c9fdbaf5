"""Eight threads share one hybridized block, from its first call on."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as onp
import pytest

from autodiff import autograd, np
from autodiff.gluon import nn
from tests.support import assert_close, values

THREADS = 8


@pytest.fixture(autouse=True)
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def together(work):
    barrier = threading.Barrier(THREADS)

    def run(number):
        barrier.wait()
        return work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


def test_each_thread_gets_its_own_results_and_gradients():
    net = nn.Dense(200, activation="tanh", in_units=100)
    net.initialize()
    net.hybridize(strict=True)
    weight = net.weight.data().asnumpy().astype("float64")

    def work(number):
        for turn in range(12):
            data = values((3, 150, 151)[(number + turn) % 3], 100, seed=number)
            x, expected = np.array(data), onp.tanh(data @ weight.T)
            x.attach_grad()
            with autograd.record() if number % 2 else autograd.pause():
                y = net(x)
            assert_close(y, expected)
            if number % 2:
                assert_close(autograd.grad(y, x)[0], (1 - expected**2) @ weight)
            assert not autograd.is_recording()

    together(work)


def test_threads_agree_on_parameters_that_the_first_call_initializes():
    for _ in range(5):
        net, x = nn.HybridSequential(), np.array(values(4, 300))
        net.add(nn.Dense(300), nn.Dense(300))
        net.initialize()
        net.hybridize(strict=True)
        results = together(lambda number, net=net, x=x: net(x))
        first, second = (layer.weight.data().asnumpy() for layer in net)
        for result in results:
            assert_close(result, x.asnumpy() @ first.T @ second.T)


def test_threads_draw_different_masks_and_keep_their_own_modes():
    net = nn.Dropout(0.5)
    net.hybridize(strict=True)

    def work(number):
        with autograd.train_mode() if number % 2 else autograd.predict_mode():
            return [net(np.ones(128)).asnumpy().tobytes() for _ in range(50)]

    masks = together(work)
    assert set().union(*masks[::2]) == {onp.ones(128, "float32").tobytes()}
    assert len(set().union(*masks[1::2])) == 50 * THREADS // 2
