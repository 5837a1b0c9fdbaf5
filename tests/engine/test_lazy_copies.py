"""Transposes, reshapes and strided slices are copies that cost nothing until one side is written."""

import copy
import pickle
import threading
import tracemalloc
import warnings
import weakref

import numpy as onp
import pytest

from autodiff import autograd, nd, np
from autodiff.engine import lazy_copies
from tests.support import assert_close, both_dialects, compiled, values, variable
from tests.support.writes import WRITES

SHAPE = (200, 120)
COPIES = {
    "T": lambda x: x.T,
    "reshape": lambda x: x.reshape(120, -1),
    "columns": lambda x: x[:, :90],
    "steps": lambda x: x[::-2],
    "split": lambda x: (onp if isinstance(x, onp.ndarray) else np).split(x, 2, 1)[1],
    "chain": lambda x: x.reshape(20, 10, 120).swapaxes(0, 1)[::-1, 1:],
    "reshaped T": lambda x: x.T.reshape(2, 60, 200),
}
each_copy = pytest.mark.parametrize("make", COPIES.values(), ids=COPIES)
pytestmark = pytest.mark.filterwarnings(
    "error::pytest.PytestUnraisableExceptionWarning",
    "error:this writes to a copy",
    "ignore:this slice is not contiguous",
)


def allocated(function):
    """The most bytes that a warm call takes."""
    function()
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@each_copy
@pytest.mark.parametrize("recording", [False, True])
def test_no_memory_is_taken_by_the_copy_or_by_asking_for_its_shape(make, recording):
    x = variable(values(*SHAPE))
    with autograd.record() if recording else autograd.pause():
        assert allocated(lambda: (make(x).shape, make(x).dtype, len(make(x)))) < x.size


def test_legacy_arrays_and_arithmetic_take_none_either():
    x = nd.array(values(*SHAPE))
    assert allocated(lambda: (x.T, nd.reshape(x, (-1,)), x[:, 1:], nd.slice_axis(x, 1, 0, 99))) < x.size
    assert allocated(lambda: nd.reshape(x, (-1,)) * 2 + 1) < 9 * x.size
    assert allocated(lambda: nd.flatten(x).sum(axis=0)) < 4 * x.size


@pytest.mark.parametrize("rows", [1, 5])
def test_a_product_reads_a_transposed_matrix_where_it_lies(rows):
    left, right, seed = values(rows, 256), values(301, 256, seed=1), values(rows, 301, seed=2)
    x, table = variable(left), variable(right)
    assert allocated(lambda: x @ table.T) < table.size
    with autograd.record():
        assert allocated(lambda: x @ table.T) < table.size
        transposed = table.T
        y = x @ transposed
    table[...] = 0
    assert_close(y, left @ right.T, 1e-4)
    assert_close(autograd.grad(y, transposed, np.array(seed), retain_graph=True)[0], left.T @ seed)
    y.backward(np.array(seed), retain_graph=True)
    assert_close(x.grad, seed @ right, 1e-4)
    assert_close(table.grad, seed.T @ left)
    with autograd.record():
        (slope,) = autograd.grad(y, x, np.array(seed), create_graph=True)
    assert_close(slope, seed @ right, 1e-4)
    assert_close(autograd.grad(slope, table)[0], seed.T @ onp.ones_like(left))


def test_second_derivatives_of_a_compiled_product_of_a_reshape_hold_at_every_call():
    left, right = values(3, 256), values(256 * 131, seed=1)
    x, flat = variable(left), variable(right)
    for _ in range(3):
        with autograd.record():
            (slope,) = autograd.grad((x @ flat.reshape(256, -1)) ** 2 / 2, x, create_graph=True)
        slope.backward()
        matrix = right.reshape(256, -1).astype(float)
        assert_close(x.grad / 100, onp.ones((3, 256)) @ matrix @ matrix.T / 100, 1e-4)


def test_a_batched_product_reads_both_operands_in_any_order_of_axes():
    left, right = values(40, 31, 9), values(33, 9, 40, seed=1)
    a, b = variable(left), variable(right)
    with autograd.record():
        lazy = [a.transpose(2, 1, 0), b.transpose(1, 2, 0)]
        y = np.matmul(*lazy)
    y.backward(np.array(seed := values(9, 31, 33, seed=2)))
    assert all(type(x._held) is lazy_copies.LazyCopy for x in lazy)
    assert_close(y, onp.einsum("kmb,nbk->bmn", left, right), 1e-4)
    assert_close(a.grad, onp.einsum("bmn,nbk->kmb", seed, right), 1e-4)
    assert_close(b.grad, onp.einsum("bmn,kmb->nbk", seed, left), 1e-4)


@each_copy
@pytest.mark.parametrize("write", WRITES)
def test_a_write_reaches_one_side_only(make, write):
    data = values(*SHAPE)
    x = np.array(data)
    untouched, written = make(x), make(x)
    WRITES[write](written)
    after = written.asnumpy()
    assert (after != make(data)).any()
    assert (x.asnumpy() == data).all()
    WRITES[write](x)
    assert (x.asnumpy() != data).any()
    assert (untouched.asnumpy() == make(data)).all()
    assert (written.asnumpy() == after).all()


@each_copy
def test_a_gradient_sees_the_old_values_after_writes_to_both_sides(make):
    data = values(*SHAPE)
    x, weight = np.array(data), variable(values(*make(data).shape, seed=1))
    lazy = make(x)
    with autograd.record():
        y = weight * lazy
    x[...] = 1
    lazy[...] = 2
    y.backward()
    assert (weight.grad.asnumpy() == make(data)).all()
    assert lazy.min().item() == 2


def test_a_compiled_backward_pass_spares_a_copy_of_its_buffer_that_only_the_tape_holds():
    x, weight = variable(values(*SHAPE)), variable(values(SHAPE[0] * SHAPE[1]))
    x.grad[...] = 3
    with autograd.record():
        earlier = weight * x.grad.reshape(-1)
        later = compiled(lambda x: x * 7)(x)
    later.backward()
    earlier.backward()
    assert (x.grad.min().item(), weight.grad.max().item()) == (7, 3)


def test_memory_that_another_library_writes_to_is_copied_at_once():
    data = values(*SHAPE)
    shared = data.copy()
    transposed = nd.from_numpy(shared).T
    shared[...] = 0
    assert (transposed.asnumpy() == data.T).all()


@pytest.mark.parametrize(
    "use",
    [compiled(lambda x: x + 0), copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), onp.from_dlpack, np.array],
)
def test_other_code_gets_contiguous_data(use):
    data = values(*SHAPE)
    assert (onp.asarray(use(np.array(data).T)) == data.T).all()


def test_a_row_of_a_lazy_copy_is_a_view_of_that_copy():
    x = np.zeros(SHAPE)
    for lazy in (x.T, x.reshape(2, -1)):
        row = lazy[1]
        row[...] = 1
        assert (lazy.sum().item(), x.sum().item()) == (row.size, 0)


@pytest.mark.parametrize("make", [lambda x: x[:, :20], lambda x: x.T[:20], lambda x: np.split(x, 6, 1)[0]])
def test_a_small_part_does_not_keep_the_rest_alive(make):
    data = values(600, 120)
    x, weight = np.array(data), variable(values(1))
    memory, unused, used = weakref.ref(x._data), make(x), make(x)
    with autograd.record():
        y = used * weight
    del x
    assert memory() is None
    assert_close(y, unused.asnumpy() * weight.item())
    assert unused.asnumpy().ravel()[:20].tolist() in (data[0, :20].tolist(), data[:20, 0].tolist())


def test_a_read_is_done_again_if_another_thread_wrote_meanwhile():
    x = np.ones(SHAPE)
    lazy, writer = x.T, threading.Thread(target=x.__setitem__, args=(..., 2))

    def interrupted(views):
        if writer.ident is None:
            writer.start()
            writer.join()
        return views[0].max()

    assert lazy_copies.borrowing([lazy._held], interrupted) == 1


def test_a_copy_stays_as_it_was_while_another_thread_writes():
    x, weight, row = np.zeros((256, 256)), variable(values(256 * 256)), np.ones((1, 256))
    for number in range(60):
        flat, transposed = x.reshape(-1), x.T
        writer = threading.Thread(target=x.__iadd__, args=(1.0,))
        writer.start()
        with autograd.record():
            y = flat * weight
        y.backward()
        seen = [flat + 0, weight.grad, row @ transposed / 256]
        writer.join()
        assert [(each.min().item(), each.max().item()) for each in seen] == [(number, number)] * 3


LOST = [
    "x.T[0] = 1",
    "x.T[0] += 1",
    "x.T[0][1] = 1",
    "F.reshape(x, (-1,))[3] = 1",
    "x[:, 0][1] = 1",
    "x[1].T[0] = 1",
    "x.T.T[0] = 1",
    "y = x[::2]; y *= 2; y.shape; del y",
    "F.exp(x.T, out=x.T)",
]
SEEN = [
    "x[:, 0] += 1",
    "x[0][1] = 1",
    "y = x.T; y[0] = 1; y.sum()",
    "y = x.T; y += 1; y + 1",
    "y = x.T; y[0] = 1; y.asnumpy()",
    "y = x.T; row = y[0]; y[0] = 1; row.max()",
    "y = x.T; row = y[0]; row[...] = 1; del row; y.max()",
    "y = x.T; other = y.detach(); y[0] = 1; del y; other.max()",
    "y = x.T; rows = list(y); y[0] = 1; rows[0].max()",
    "y = x.T; y.attach_grad(); y -= 1",
    "y = (x + 1).T; y[0] = 1",
    "y = x.copy(); y[0] = 1",
]


@both_dialects
@pytest.mark.parametrize("shape", [(6, 5), SHAPE])
@pytest.mark.parametrize("code", LOST + SEEN)
def test_a_write_to_a_copy_is_reported_only_if_nothing_reads_it(code, shape, F):
    scope = {"F": F, "x": (x := F.ones(shape))}
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        exec(compile(f"\n{code}", "program.py", "exec"), scope)
        scope.clear()
    assert [(each.filename, each.lineno) for each in said] == [("program.py", 2)] * (code in LOST)
    assert code in SEEN or x.min().asscalar() == x.max().asscalar() == 1
