"""Each pass saves something that can be counted, so a compiler without it fails here, though its values are right."""

from collections import Counter

import numpy as onp
import pytest

from autodiff import autograd, np, npx
from autodiff.backends.cpu.runtime.table import KernelCall
from autodiff.gluon import nn, rnn
from tests.support import assert_close, compiled, refuses, values


def plan_of(block, *shapes, record=False):
    if not block._active:
        block.initialize()
        block.hybridize(strict=True)
    inputs = [np.array(values(*shape)) for shape in shapes]
    for _ in range(2):  # the first call gives the parameters their shapes
        with autograd.record() if record else autograd.pause():
            block(*inputs)
    return block._trace_cache.latest.current_plan()


def kernels(table):
    """What each kernel is: "loop" or "product"."""
    return [step.note.summary.split()[0] for step in table.steps if isinstance(step, KernelCall)]


def test_scheduling_keeps_a_chain_in_registers():
    plan = plan_of(compiled(lambda x: np.tanh(x.T * 2 + 1).T - x), (8, 16))
    assert (len(kernels(plan.forward_table)), plan.arena_size) == (1, 0)


def test_fusion_reads_an_input_once_for_several_results():
    plan = plan_of(compiled(lambda x: (x + 1, x * 3, x.sum(1), x.max(1))), (8, 16))
    assert len(kernels(plan.forward_table)) == 1


def test_what_fusion_leaves_unread_is_not_stored():
    def twice(x):
        costly = np.tanh(x)
        return costly + 1, costly * 3

    plan = plan_of(compiled(twice), (8, 16))
    assert (len(kernels(plan.forward_table)), plan.arena_size) == (1, 0)


def test_simplification_computes_a_repeat_once():
    once = plan_of(compiled(lambda x: (x @ x) * 2), (16, 16))
    twice = plan_of(compiled(lambda x: x @ x + x @ x), (16, 16))
    assert kernels(twice.forward_table) == kernels(once.forward_table)


def test_simplification_drops_an_empty_product_before_it_is_expanded():
    plan = plan_of(
        compiled(lambda x: npx.fully_connected(x[:, :0], x[:, :0], num_hidden=16, no_bias=True) + x), (16, 16)
    )
    assert kernels(plan.forward_table) == ["loop"]


def test_simplification_packs_an_operand_of_two_products_once():
    plan = plan_of(compiled(lambda x, y, w: (x @ w.T, y @ w.T)), *[(64, 64)] * 3)
    assert 0 < plan.arena_size < 2 * 64 * 64 * 4
    assert (
        sum(step.note.bytes for step in plan.forward_table.steps if step.note.summary.startswith("loop"))
        == 2 * 64 * 64 * 4
    )


def test_a_convolution_becomes_a_product_whose_weights_are_packed_once():
    plan = plan_of(nn.Conv2D(32, 3, use_bias=False), (2, 4, 6, 6))  # whole vectors on any CPU
    assert len(plan.forward_table.steps) == 3
    assert kernels(plan.forward_table) == ["loop", "product", "loop"]
    assert kernels(plan.packings[0].table) == ["loop"]


def test_results_are_written_in_their_places():
    plan = plan_of(compiled(lambda x: np.concatenate([x.sum(1), x.max(1)])), (8, 16))
    assert (len(kernels(plan.forward_table)), plan.arena_size) == (1, 0)


def test_a_step_of_a_recurrent_layer_is_one_product_and_one_loop():
    short, long = (plan_of(rnn.RNN(8), (length, 2, 4), record=True) for length in (5, 6))
    for half in ("forward_table", "backward_table"):
        added = Counter(kernels(getattr(long, half))) - Counter(kernels(getattr(short, half)))
        assert added == {"product": 1, "loop": 1}


def test_memory_is_reused():
    def chain(count):
        def function(x):
            for _ in range(count):
                x = npx.softmax(x @ x)
            return x

        return plan_of(compiled(function), (32, 32)).arena_size

    assert chain(24) == chain(12)


def test_a_buffer_that_is_filled_row_by_row_is_written_in_place():
    def function(x):
        rows = np.zeros((20, 64))
        for step in [*range(20), 0]:
            rows[step] = x = np.tanh(x)
        return rows

    block = compiled(function)
    plan = plan_of(block, (64,))
    assert sum(step.note.bytes for step in plan.forward_table.steps) < 10 * 20 * 64 * 4
    assert_close(block(np.array(values(64))), function(np.array(values(64))))


def test_a_cache_gains_a_row_where_it_lies_and_not_if_a_check_fails(monkeypatch):
    monkeypatch.setenv("AUTODIFF_CHECK_MEMORY", "1")

    def function(cache, row, at, label):
        cache[:, at] = row
        return cache[0, label] * 2

    block, cache, expected = compiled(function), np.zeros((3, 5000, 4)), onp.zeros((3, 5000, 4), "float32")
    for at in range(3):
        expected[:, [at]] = values(3, 1, 4, seed=at)
        arguments = (cache, np.array(expected[:, [at]]), np.array([at], "int64"))
        assert_close(block(*arguments, np.array([1], "int64")), expected[0, [1]] * 2)
    assert_close(cache, expected)
    plan = block._trace_cache.latest.current_plan()
    assert plan.arena_size + sum(step.note.bytes for step in plan.forward_table.steps if step.note) < 5000
    with refuses(IndexError, "6000"):
        block(cache, np.ones((3, 1, 4)), np.array([6000], "int64"), np.array([1], "int64"))
    assert_close(cache, expected)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(7, 5, 3), (49, 600, 37), (150, 20, 64)])
@pytest.mark.parametrize("activation", [npx.relu, npx.gelu])
def test_what_follows_a_product_is_its_epilogue(rows, depth, columns, activation):
    def function(x, w, bias, residual):
        sums = x @ w
        return sums, np.pad(activation(sums + bias) + residual, 1)

    shapes = [(rows, depth), (depth, columns), (columns,), (rows, columns)]
    x, w, bias, residual = (values(*shape, seed=seed) for seed, shape in enumerate(shapes))
    block = compiled(function)
    sums, padded = block(*map(np.array, (x, w, bias, residual)))
    assert_close(sums, x @ w)
    assert_close(padded, onp.pad(activation(np.array(x @ w + bias)).asnumpy() + residual, 1))
    notes = [step.note for step in block._trace_cache.latest.current_plan().forward_table.steps]
    assert [bool(note.flops) for note in notes if any(x and x.title == "np.add" for x in note.origins)] == [True]


@pytest.mark.parametrize("rows", [3, 5])
def test_a_few_rows_read_large_weights_where_they_lie(rows):
    weight, x = np.array(values(601, 450)), values(rows, 450, seed=1)
    block = compiled(lambda x: x @ weight.T)
    assert_close(block(np.array(x)), x @ weight.asnumpy().T)
    assert sum(x.size for x in block._trace_cache.latest.current_plan().packings) < 4 * weight.size // 10
