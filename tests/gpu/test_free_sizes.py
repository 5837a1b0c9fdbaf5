"""What free sizes and writes in place ask of a GPU in particular. `--on-gpu` runs the general tests of both."""

import numpy as onp
import pytest

import autodiff as mx
from autodiff import amp, np, npx
from autodiff.backends.cuda import cublas
from tests.support import assert_close, values


def test_a_long_sum_of_free_length_is_accurate(gpu):
    total = mx.jit(lambda x: x.sum(), strict=True, free_axes={"data": {0: "length"}})
    for length in (5, 300_001, 33, 70_000):
        x = onp.full(length, 0.1, "float32")
        assert_close(total(np.array(x, device=gpu)).asnumpy(), x.sum(dtype="float64"), 2e-6)


def test_a_failed_check_leaves_a_cache_as_eager_code_does(gpu):
    table, cache = np.array(values(4, 3), device=gpu), np.zeros((6, 3), device=gpu)

    @mx.jit(strict=True)
    def store(index, position):
        cache[position] = table[index][0]

    for position in range(4):
        store(np.array([position], "int64", device=gpu), position)
    with pytest.raises(IndexError):
        store(np.array([4], "int64", device=gpu), 5)
    assert onp.array_equal(cache.asnumpy(), onp.concatenate([values(4, 3), onp.zeros((2, 3))]))


def test_nested_loops_of_free_lengths_with_a_host_step(gpu):
    def row(x, total):
        return npx.foreach(lambda y, total: (np.sort(y) + total, total + y), x, total)

    nested = mx.jit(lambda x: npx.foreach(row, x, np.zeros(3, device=gpu))[0], strict=True)
    for rows, columns in [(2, 4), (3, 5), (6, 2), (4, 7)]:
        x = values(rows * columns, 3)
        found = nested(np.array(x.reshape(rows, columns, 3), device=gpu))
        assert_close(found.asnumpy().reshape(-1, 3), onp.sort(x) + x.cumsum(0) - x)


def test_bfloat16_reaches_cublas_unwidened(gpu, monkeypatch):
    def gemm(form, tf32, original=cublas.gemm):
        operands.append(form.operands.name)
        return original(form, tf32)

    operands = []
    monkeypatch.setattr(cublas, "gemm", gemm)
    a, b = values(37, 48), values(48, 41)
    with amp.autocast("bfloat16"):
        product = mx.jit(np.matmul, strict=True)(np.array(a, device=gpu), np.array(b, device=gpu))
    assert_close(product.astype("float32").asnumpy(), a @ b, 3e-2)
    assert set(operands) == {"bfloat16" if gpu._backend.capability >= (8, 0) else "float32"}


def test_a_loop_of_free_length_is_not_written_out(gpu):
    net = mx.gluon.rnn.LSTM(2)
    net.initialize(ctx=gpu)
    net.hybridize(strict=True, free_axes={"data": {0: "length"}})
    steps = set()
    for length in (5, 40, 40, 40):
        x = np.array(values(length, 2, 3), device=gpu)
        assert_close(net(x).asnumpy(), net.forward(x).asnumpy())
        steps |= {len(x.current_plan().forward_table.steps) for x in net._trace_cache.free.bound.values()}
    assert len(steps) == 1
