"""Nothing is kept for each step, or for each shape. `benchmarks/memory_growth.py` measures the same at length."""

import gc

import pytest

from autodiff import autograd, gluon, np
from autodiff.backends.cpu.runtime import arenas, linker
from autodiff.engine import operator
from autodiff.tracing import generalizing, trace_cache
from tests.support import compiled

EITHER_WAY = pytest.mark.parametrize("hybridized", [False, True], ids=["eager", "hybridized"])


def training(hybridized):
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Dense(4, activation="tanh"), gluon.nn.Dropout(0.1))
    net.initialize()
    net.hybridize(hybridized, strict=True)
    trainer = gluon.Trainer(net.collect_params(), "adam")

    def step(rows):
        with autograd.record():
            loss = net(np.ones((rows, 3)))
        loss.backward()
        trainer.step(rows)

    return step


def growth(step, first, second):
    """How many more objects the collector tracks after the `second` batch sizes than after the `first`."""
    counts = []
    for sizes in (first, second):
        for rows in sizes:
            step(rows)
        gc.collect()
        counts.append(len(gc.get_objects()))
    return counts[1] - counts[0]


@EITHER_WAY
def test_a_step_keeps_nothing(hybridized):
    assert growth(training(hybridized), [5] * 5, [5] * 300) < 100


@EITHER_WAY
def test_a_step_leaves_no_cycles_so_its_memory_returns_at_once(hybridized):
    step = training(hybridized)
    step(5)
    gc.collect()
    gc.disable()
    try:
        for _ in range(5):
            step(5)
        assert gc.collect() == 0
    finally:
        gc.enable()


@EITHER_WAY
def test_old_shapes_are_forgotten(hybridized, monkeypatch):
    monkeypatch.setattr(operator, "_MOST_SPECIALIZATIONS", 4)
    monkeypatch.setattr(trace_cache, "MOST_SIGNATURES", 4)
    monkeypatch.setattr(generalizing, "_BOUND_BYTES", 40_000)
    # Keeping a shape's programs would cost hundreds of objects; small tables of sizes may gain a few.
    assert growth(training(hybridized), range(64, 64 * 49, 256), range(64 * 9, 64 * 49, 64)) < 40 * 20


@pytest.mark.parametrize("scratch", [False, True])
def test_idle_arenas_of_other_sizes_are_let_go(scratch):
    arenas.release()
    pools = dict.fromkeys(arenas.arena_pool(megabytes << 20, scratch) for megabytes in range(8, 400, 8))
    for arena_pool in pools:
        arena_pool.idle.append(arena_pool.borrow())
    held = sum(x.size * len(x.idle) for x in pools)
    arenas.release()
    assert held <= arena_pool.size + ((64 + 256 * scratch) << 20)


def test_code_that_the_linker_lets_go_lives_as_long_as_its_plan(monkeypatch):
    monkeypatch.setattr(linker, "_loaded", {})
    monkeypatch.setattr(linker, "_MOST_KEPT", 2)
    blocks, x = [compiled(function) for function in (np.abs, np.square, np.negative, np.sign)], np.array([-3.0])
    for _ in range(2):
        assert [block(x).item() for block in blocks] == [3, 9, 3, -1]
        gc.collect()
    assert len(linker._loaded) == 2
