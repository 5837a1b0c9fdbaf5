"""Threads that trace one block together."""

import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autodiff as mx
from autodiff.compiler.gc_pause import without_cycle_collection
from tests.support import assert_close, dense, values


@pytest.fixture
def frequent_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.cpu_only
def test_first_hybridized_call_from_several_threads(numpy_mode, frequent_thread_switches):
    """Threads that make the first call of one hybridized network together each get their result."""
    weights = [0.5 * values(3, 3, seed=i) for i in range(6)]
    batches = [values(2, 3, seed=10 + i) for i in range(4)]
    combined = np.linalg.multi_dot([weight.T for weight in weights])

    def predict(net, start, batch):
        mx.npx.set_np()
        start.wait(timeout=60)
        for _ in range(5):
            assert_close(net(mx.np.array(batch)), batch @ combined)

    for _ in range(10):
        net = mx.gluon.nn.HybridSequential()
        net.add(*[dense(weight) for weight in weights])
        net.hybridize(strict=True)
        start = threading.Barrier(len(batches))
        with ThreadPoolExecutor(len(batches)) as pool:
            for job in [pool.submit(predict, net, start, batch) for batch in batches]:
                job.result()


def test_a_trace_that_ends_in_another_thread_lets_no_collection_into_this_one():
    """A finaliser or a callback of the collector would pass for an effect of `forward`."""
    turns = [threading.Event() for _ in range(2)]

    def pause_first():
        with without_cycle_collection():
            turns[0].set()
            turns[1].wait(60)

    other = threading.Thread(target=pause_first)
    other.start()
    turns[0].wait(60)
    with without_cycle_collection():
        turns[1].set()
        other.join()
        assert not gc.isenabled()
    assert gc.isenabled()
