"""The checking mode passes sound Plans, and finds planted strays."""

import numpy
import pytest

from autodiff import autograd, np
from autodiff.backends.cpu import backend
from autodiff.backends.cpu.lowering import loop_tiling
from autodiff.compiler.memory_checks import StrayWriteError
from tests.support import Apply

X = numpy.linspace(1, 2, 3 * 37, dtype="float32").reshape(3, 37)


def run(function):
    block, x = Apply(function), np.array(X)
    block.hybridize(strict=True)
    x.attach_grad()
    with autograd.record():
        y = block(x)
    y.backward()
    return y.asnumpy(), x.grad.asnumpy()


def centred(x):
    return x - x.mean(axis=1, keepdims=True)


@pytest.fixture(autouse=True)
def checking(monkeypatch):
    monkeypatch.setenv("AUTODIFF_CHECK_MEMORY", "1")


def plant(monkeypatch, chosen):
    """Move the streams that `chosen(stream, is_written)` picks on by one element."""

    def faulty(loop, flush):
        launches = loop_tiling.tile_loop(loop, flush)
        for x in launches:
            x.streams = [s._replace(offset=s.offset + chosen(s, s.buffer in x.written)) for s in x.streams]
        return launches

    monkeypatch.setattr(backend, "tile_loop", faulty)


def test_a_sound_plan_gives_its_usual_results():
    y, grad = run(lambda x: centred(x) ** 2)
    numpy.testing.assert_allclose(y, centred(X) ** 2, atol=1e-6)
    numpy.testing.assert_allclose(grad, 2 * centred(X), atol=1e-6)


@pytest.mark.parametrize(("scratch", "message"), [(True, "free memory"), (False, "beside array")])
def test_a_stray_write_raises(monkeypatch, scratch, message):
    plant(monkeypatch, lambda stream, written: written and stream.buffer.is_scratch == scratch)
    with pytest.raises(StrayWriteError, match=message):
        run(centred)


@pytest.mark.parametrize("scratch", [True, False])
def test_a_stray_read_gives_nan(monkeypatch, scratch):
    plant(monkeypatch, lambda stream, written: not written and stream.buffer.is_scratch == scratch)
    assert numpy.isnan(run(centred)[0][-1, -1])
