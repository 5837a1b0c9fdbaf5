"""The emulator finds the faults that a GPU would punish."""

import itertools

import numpy as np
import pytest

import autodiff as mx
from autodiff import primitives as P
from autodiff.backends.cuda import generator, tiling
from autodiff.backends.cuda.gpu import Gpu
from autodiff.core.errors import DeviceError
from tests.gpu.support import normal, runner


@pytest.fixture(autouse=True)
def fresh_kernels(gpu, emulator):
    gpu._backend.lowering.kernel.cache_clear()
    forms = dict(emulator.forms)
    yield
    emulator.recover()
    emulator.forms = forms
    gpu._backend.lowering.kernel.cache_clear()


@pytest.fixture
def check(gpu, twice):
    """Two folds that cross warps, and loops with a shifted operand and a ragged end."""

    def run():
        x = normal(3, 1028)

        def function(x):
            return [P.reduce_sum(x, 1), P.reduce_sum(x * x, 1), P.slice_axis(x, 1, 1, 1025) + 1]

        expected = [x.sum(1), (x * x).sum(1), x[:, 1:1025] + 1]
        for got, wanted in zip(twice(runner(function, [x], gpu)), expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-4)
        np.testing.assert_array_equal(runner(lambda x: [-x], [x[0, :5]], gpu)()[0], -x[0, :5])

    return run


def test_sound_kernels_pass(check):
    check()


@pytest.mark.parametrize("missing", [0, 1])  # before the totals are read, and before they are overwritten
def test_a_missing_barrier(missing, check, monkeypatch):
    barrier, count = generator._Emitter.barrier, itertools.count()
    monkeypatch.setattr(generator._Emitter, "barrier", lambda e: next(count) == missing or barrier(e))
    with pytest.raises(AssertionError):
        check()


def test_a_missing_bound(check, monkeypatch):
    monkeypatch.setattr(generator._Generator, "_has_place", lambda self: generator.ir.IntType(1)(1))
    with pytest.raises(DeviceError, match="ILLEGAL_ADDRESS"):
        check()


def test_a_shuffle_across_warps(check, monkeypatch):
    swapped = generator._Emitter.swapped
    monkeypatch.setattr(generator._Emitter, "swapped", lambda e, word, gap: swapped(e, word, 2 * gap))
    with pytest.raises(AssertionError):
        check()


def test_a_misaligned_vector(check, monkeypatch):
    monkeypatch.setattr(tiling, "_offsets", lambda access: [])
    with pytest.raises(DeviceError, match="MISALIGNED_ADDRESS"):
        check()


def test_a_scatter_whose_threads_collide(gpu, twice, monkeypatch):
    monkeypatch.setattr(tiling, "_owners", lambda places, terms, targets: (1, 1))
    plain = tiling.LoopForm
    monkeypatch.setattr(tiling, "LoopForm", lambda *form: plain(*form)._replace(kept=1, reduced=0))
    monkeypatch.setattr(tiling, "Geometry", lambda places, terms, sharers: (terms, 1, 1))
    scatter = runner(lambda *x: [P.scatter(*x, 0)], [normal(3), np.arange(99) % 3, normal(99)], gpu)
    with pytest.raises(AssertionError, match="two runs differ"):
        twice(scatter)


def test_memory_that_is_freed_without_waiting(gpu, monkeypatch):
    monkeypatch.setattr(Gpu, "synchronize", lambda self: None)
    y = mx.np.ones(77, ctx=gpu) + 1
    gpu.empty_cache()
    with pytest.raises(DeviceError, match="ILLEGAL_ADDRESS"):
        y.asnumpy()
