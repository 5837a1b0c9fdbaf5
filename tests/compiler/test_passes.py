"""Each pass saves something that can be counted, so a compiler without it fails here, though its values are right."""

from collections import Counter

from autodiff import autograd, np, npx
from autodiff.backends.cpu.runtime.table import KernelCall
from autodiff.gluon import nn, rnn
from tests.support import assert_close, compiled, values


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
    plan = plan_of(nn.Conv2D(8, 3, use_bias=False), (2, 4, 6, 6))
    assert len(plan.forward_table.steps) == 3
    assert kernels(plan.forward_table) == ["loop", "product", "loop"]
    assert kernels(plan.packings[0].table) == ["loop"]


def test_results_are_written_in_their_places():
    plan = plan_of(compiled(lambda x: np.concatenate([x.sum(1), x.max(1)])), (8, 16))
    assert (len(kernels(plan.forward_table)), plan.arena_size) == (2, 0)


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

    assert chain(12) == chain(4)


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
