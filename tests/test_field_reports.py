"""Faults that users of Apache MXNet reported, each restated as a rule that must hold."""

import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autodiff as mx
from tests.support import values
from tests.test_founding_reports import BAD_CALL, check


def dense(weight):
    """A Dense layer without bias that computes x @ weight.T (NumPy mode)."""
    layer = mx.gluon.nn.Dense(weight.shape[0], in_units=weight.shape[1], use_bias=False)
    layer.initialize()
    layer.weight.set_data(mx.np.array(weight))
    return layer


def tracked(data, grad_req="write"):
    """An mx.np array with a gradient attached."""
    x = mx.np.array(data, dtype=data.dtype)
    x.attach_grad(grad_req)
    return x


# --- hybridized equals eager ---


def test_shape_read_in_forward_is_that_of_the_current_input(numpy_mode):
    """A number taken from x.shape is not frozen at the first call."""

    class RowMean(mx.gluon.HybridBlock):
        def forward(self, x):
            return x.sum(axis=1) / x.shape[1]

    block = RowMean()
    for hybridize in (False, True):
        block.hybridize(hybridize, strict=True)
        for shape in [(2, 3), (2, 5), (4, 1), (2, 3)]:
            data = values(*shape)
            check(block(mx.np.array(data)), data.mean(axis=1))


def test_branch_on_training_mode_is_taken_on_every_call(numpy_mode):
    """A branch on autograd.is_training() follows the mode of each call, not of the first."""

    class HalveInTraining(mx.gluon.HybridBlock):
        def forward(self, x):
            return x * 0.5 if mx.autograd.is_training() else x + 1

    data = values(2, 3)
    x, block = mx.np.array(data), HalveInTraining()
    for hybridize in (False, True):
        block.hybridize(hybridize, strict=True)
        for training in (True, False, True):
            with mx.autograd.record(train_mode=training):
                out = block(x)
            check(out, data * 0.5 if training else data + 1)
        check(block(x), data + 1)


def test_optional_argument_may_come_and_go(numpy_mode):
    """An argument may be None on one call, an array on the next, and left out on a third."""

    class WeightedSum(mx.gluon.HybridBlock):
        def forward(self, x, weights=None):
            return (x if weights is None else x * weights).sum(axis=1)

    data, weights = values(2, 3), values(2, 3, seed=1)
    x, block = mx.np.array(data), WeightedSum()
    for hybridize in (False, True):
        block.hybridize(hybridize, strict=True)
        check(block(x, None), data.sum(axis=1))
        check(block(x, mx.np.array(weights)), (data * weights).sum(axis=1))
        check(block(x), data.sum(axis=1))


def test_unused_input_and_discarded_layer_are_harmless(numpy_mode):
    """An ignored input, or a lazily shaped layer whose result is dropped, changes nothing."""

    class KeepOneHead(mx.gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.kept = mx.gluon.nn.Dense(2, use_bias=False)
            self.dropped = mx.gluon.nn.Dense(4)

        def forward(self, x, side, ignored):
            self.dropped(side)
            return self.kept(x)

    data = values(5, 3)
    for hybridize in (False, True):
        block = KeepOneHead()
        block.initialize(mx.init.One())
        block.hybridize(hybridize, strict=True)
        x = tracked(data)
        with mx.autograd.record():
            out = block(x, mx.np.ones((5, 6)), mx.np.ones((7,)))
        out.backward()
        check(out, data @ np.ones((3, 2)))
        check(x.grad, np.full((5, 3), 2.0))


def test_index_in_hybrid_forward_selects_a_row():
    """x[0] inside hybrid_forward is the first row, not the first output of a symbol."""

    class FirstRow(mx.gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            return F.relu(x)[0]

    data, block = values(4, 3), FirstRow()
    for hybridize in (False, True):
        block.hybridize(hybridize, strict=True)
        check(block(mx.nd.array(data)), np.maximum(data[0], 0))


def test_constant_may_be_returned_beside_a_trained_output(numpy_mode):
    """Returning a constant untouched does not stop the backward pass of the other output."""
    data, weight, grid = values(4, 3), values(2, 3, seed=1), values(2, seed=2)

    class WithGrid(mx.gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.project = dense(weight)
            self.grid = mx.gluon.Parameter("grid", shape=(2,), grad_req="null")
            self.grid.initialize()
            self.grid.set_data(mx.np.array(grid))

        def forward(self, x):
            return self.project(x), self.grid.data()

    for hybridize in (False, True):
        block = WithGrid()
        block.hybridize(hybridize, strict=True)
        with mx.autograd.record():
            out, constant = block(mx.np.array(data))
            loss = (out * constant).sum()
        loss.backward()
        check(constant, grid)
        check(block.project.weight.grad(), np.outer(grid, data.sum(axis=0)))


def test_output_survives_the_next_call(numpy_mode):
    """A result belongs to the caller: later calls do not overwrite it, even with static_alloc."""
    weight, batches = values(2, 3), [values(4, 3, seed=i) for i in (1, 2, 3)]
    for options in ({}, {"static_alloc": True, "static_shape": True}):
        layer = dense(weight)
        layer.hybridize(strict=True, **options)
        outputs = [layer(mx.np.array(batch)) for batch in batches]
        for out, batch in zip(outputs, batches, strict=False):
            check(out, batch @ weight.T)


def test_seed_fixes_dropout_masks_with_or_without_hybridize(numpy_mode):
    """One seed gives one series of dropout masks, fresh on each call and reused by backward."""

    def masks(hybridize):
        layer = mx.gluon.nn.Dropout(0.5)
        layer.hybridize(hybridize, strict=True)
        mx.random.seed(11)
        series = []
        for _ in range(3):
            x = tracked(np.ones((8, 16), dtype="float32"))
            with mx.autograd.record():
                out = layer(x)
            out.backward()
            series.append(out.asnumpy())
            check(x.grad, series[-1])
        return np.stack(series)

    eager = masks(False)
    assert set(np.unique(eager)) == {0, 2}
    assert (eager[0] != eager[1]).any() and (eager[1] != eager[2]).any()
    np.testing.assert_array_equal(masks(True), eager)
    np.testing.assert_array_equal(masks(True), eager)


def test_batch_norm_without_scale_or_center_still_tracks_the_mean(numpy_mode):
    """Each training step moves the running mean once, even if no gradient reaches BatchNorm."""
    batches = [values(6, 3, seed=i) + 2 for i in range(3)]
    for hybridize in (False, True):
        norm = mx.gluon.nn.BatchNorm(momentum=0.75, scale=False, center=False, in_channels=3)
        norm.initialize()
        net = mx.gluon.nn.HybridSequential()
        net.add(norm, dense(values(2, 3)))
        net.hybridize(hybridize, strict=True)
        expected = np.zeros(3)
        for batch in batches:
            with mx.autograd.record():
                out = net(mx.np.array(batch))
            out.backward()
            expected = 0.75 * expected + 0.25 * batch.mean(axis=0)
        mx.npx.waitall()
        check(norm.running_mean.data(), expected)


# --- gradients ---


def test_grad_req_add_with_a_layer_used_many_times(numpy_mode):
    """With grad_req="add", every use of a shared weight in every backward pass counts once."""
    uses, data = 10, values(4, 3)
    weight = np.eye(3, dtype="float32") + 0.1 * values(3, 3, seed=1)
    powers = [np.linalg.matrix_power(weight.astype("float64"), n) for n in range(uses)]
    one_pass = sum((np.ones((4, 3)) @ powers[uses - 1 - n]).T @ (data @ powers[n].T) for n in range(uses))
    for hybridize in (False, True):
        layer, net = dense(weight), mx.gluon.nn.HybridSequential()
        net.add(*[layer] * uses)
        layer.weight.grad_req = "add"
        net.hybridize(hybridize, strict=True)
        for passes in (1, 2):
            with mx.autograd.record():
                out = net(mx.np.array(data))
            out.backward()
            check(layer.weight.grad(), passes * one_pass)


def test_repeated_indices_add_their_gradients():
    """An element picked several times receives the sum of the gradients of its copies."""
    data, head = values(3, 4), values(5, seed=1)
    rows, columns = [2, 0, 2, 2, 0], [3, 1, 3, 0, 1]
    expected = np.zeros((3, 4))
    np.add.at(expected, (rows, columns), head)
    for pick in (lambda x: mx.nd.gather_nd(x, mx.nd.array([rows, columns])), lambda x: x[rows, columns]):
        x = mx.nd.array(data)
        x.attach_grad()
        with mx.autograd.record():
            out = pick(x)
        out.backward(mx.nd.array(head))
        check(out, data[rows, columns])
        check(x.grad, expected)


def test_retained_graph_gives_the_same_gradient_each_time():
    """Repeated backward passes through one half of a split see no leftovers from earlier ones."""
    data = values(3, 4)
    s = 1 / (1 + np.exp(-data))
    x = mx.nd.array(data)
    x.attach_grad()
    with mx.autograd.record():
        halves = mx.nd.split(mx.nd.sigmoid(x), num_outputs=2, axis=1)
        losses = [(half * half).sum() for half in halves]
    for side in (1, 1, 0, 1, 0, 0):
        losses[side].backward(retain_graph=True)
        check(x.grad, 2 * s * s * (1 - s) * (np.arange(4) // 2 == side))


def test_gradient_penalty_through_a_dense_layer(numpy_mode):
    """A layer's input gradient can itself be differentiated, along every path to the weight."""
    data, weight = values(4, 3), values(2, 3, seed=1)
    slope = 2 * data @ weight.T @ weight  # of sum((x @ weight.T) ** 2) with respect to x
    for hybridize in (False, True):
        layer, x = dense(weight), tracked(data)
        layer.hybridize(hybridize, strict=True)
        with mx.autograd.record():
            energy = mx.np.square(layer(x))
            first = mx.autograd.grad(energy, [x], create_graph=True, retain_graph=True)[0]
        first.backward(mx.np.array(2 * slope))  # the penalty is sum(first ** 2)
        check(first, slope)
        check(layer.weight.grad(), 4 * weight @ (data.T @ slope + slope.T @ data))


# --- zero-size and 0-d arrays ---


def test_empty_slices_can_be_reduced_and_updated(numpy_mode):
    """A sum over an empty slice has NumPy's shape, and adding into an empty slice does nothing."""
    target, source = values(2, 5), values(2, 4, 3, seed=1)
    x, y = mx.np.array(target), mx.np.array(source)
    check(y[:, :0].sum(axis=1), np.zeros((2, 3)))
    check(y[:, :0].sum(axis=-1), np.zeros((2, 0)))
    for width in range(3):
        x[:, :width] += y[:, :width].sum(axis=-1)
        target[:, :width] += source[:, :width].sum(axis=-1)
        check(x, target)


# --- NumPy mode and legacy mode together ---


def test_parameters_saved_in_legacy_mode_load_in_numpy_mode(tmp_path):
    """A file written in legacy mode fills a lazily shaped layer in NumPy mode."""
    weight, bias, data = values(2, 3), values(2, seed=1), values(4, 3, seed=2)
    path = str(tmp_path / "layer.params")
    mx.nd.save(path, {"weight": mx.nd.array(weight), "bias": mx.nd.array(bias)})
    mx.npx.set_np()
    layer = mx.gluon.nn.Dense(2)
    layer.load_parameters(path)
    out = layer(mx.np.array(data))
    assert isinstance(out, mx.np.ndarray)
    check(out, data @ weight.T + bias)


# --- bad arguments ---


def test_group_norm_with_no_groups_raises():
    """num_groups=0 is refused as a bad argument, not divided by."""
    data = values(2, 4, 6)
    x, gamma, beta = mx.nd.array(data), mx.nd.ones((4,)), mx.nd.zeros((4,))
    expected = (data - data.mean(axis=2, keepdims=True)) / np.sqrt(data.var(axis=2, keepdims=True) + 1e-5)
    check(mx.nd.GroupNorm(x, gamma, beta, num_groups=4, eps=1e-5), expected)
    with pytest.raises(BAD_CALL):
        mx.nd.GroupNorm(x, gamma, beta, num_groups=0).asnumpy()


def test_index_list_out_of_range_raises():
    """An index past either end raises inside a list just as it does on its own."""
    data = values(4, 2)
    x = mx.nd.array(data)
    check(x[[3, -4]], data[[3, -4]])
    for indices in ([1, 4], [-5], [10**6]):
        with pytest.raises(BAD_CALL):
            x[indices].asnumpy()


# --- NaN and infinity ---


def test_masked_log_softmax_keeps_masked_entries_out(numpy_mode):
    """Masked entries give -inf and zero gradient, however large, and a fully masked row no NaN."""
    scores = np.array([[0.5, 900, -1], [2, 1, 0], [3, -4, 5]], dtype="float32")
    mask = np.array([[True, False, True], [True, True, True], [False, False, False]])
    head = values(3, 3) * mask
    expected, expected_grad = np.full((3, 3), -np.inf), np.zeros((3, 3))
    for row, keep in enumerate(mask[:2]):
        log_p = scores[row, keep] - np.log(np.exp(scores[row, keep]).sum())
        expected[row, keep] = log_p
        expected_grad[row, keep] = head[row, keep] - np.exp(log_p) * head[row].sum()
    x, keep = tracked(scores), mx.np.array(mask, dtype="bool")
    with mx.autograd.record():
        out = mx.npx.masked_log_softmax(x, keep)
    out.backward(mx.np.array(head))
    check(out, expected)
    check(x.grad, expected_grad)


def test_product_with_a_zero_factor_has_a_finite_gradient():
    """The gradient of a product is the product of the other factors, also where one is zero."""
    x = mx.nd.array([[2, 3, 5], [2, 0, 5], [0, 3, 0]])
    x.attach_grad()
    with mx.autograd.record():
        out = mx.nd.prod(x, axis=1)
    out.backward()
    check(out, [30, 0, 0])
    check(x.grad, [[15, 10, 6], [0, 10, 0], [0, 0, 0]])


# --- dtype promotion ---


def test_float_scalar_promotes_integer_and_boolean_arrays(numpy_mode):
    """Arithmetic with a Python float gives floats; the scalar is never truncated."""
    for dtype in ("int32", "int64", "uint8", "bool"):
        data = np.array([3, 0, 1]).astype(dtype)
        x = mx.np.array(data, dtype=dtype)
        for compute in (lambda a: a * 2.5, lambda a: 0.25 * a, lambda a: a + 0.75):
            out = compute(x)
            check(out, compute(data))
            assert out.asnumpy().dtype.kind == "f"


# --- save, load and export ---


def test_export_and_import_in_numpy_mode(numpy_mode, tmp_path):
    """A network exported in NumPy mode comes back as one that takes and gives mx.np arrays."""
    first, second = values(4, 3), values(2, 4, seed=1)
    net = mx.gluon.nn.HybridSequential()
    net.add(dense(first), mx.gluon.nn.Activation("tanh"), dense(second))
    net.hybridize(strict=True)
    net(mx.np.ones((5, 3)))
    stem = str(tmp_path / "net")
    net.export(stem)
    restored = mx.gluon.SymbolBlock.imports(stem + "-symbol.json", ["data"], stem + "-0000.params")
    for rows in (5, 2):
        data = values(rows, 3, seed=2)
        out = restored(mx.np.array(data))
        assert isinstance(out, mx.np.ndarray)
        check(out, np.tanh(data @ first.T) @ second.T)


# --- threads ---


@pytest.fixture
def frequent_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def test_first_hybridized_call_from_several_threads(numpy_mode, frequent_thread_switches):
    """Threads that make the first call of one hybridized network together each get their result."""
    weights = [0.5 * values(3, 3, seed=i) for i in range(6)]
    batches = [values(2, 3, seed=10 + i) for i in range(4)]
    combined = np.linalg.multi_dot([weight.T for weight in weights])

    def predict(net, start, batch):
        mx.npx.set_np()
        start.wait(timeout=60)
        for _ in range(5):
            check(net(mx.np.array(batch)), batch @ combined)

    for _ in range(10):
        net = mx.gluon.nn.HybridSequential()
        net.add(*[dense(weight) for weight in weights])
        net.hybridize(strict=True)
        start = threading.Barrier(len(batches))
        with ThreadPoolExecutor(len(batches)) as pool:
            for job in [pool.submit(predict, net, start, batch) for batch in batches]:
                job.result()


# --- memory ---


def test_dropped_network_is_freed_at_once(numpy_mode):
    """Dropping a trained network frees it and its parameters without the cycle collector."""

    def train_and_drop(hybridize):
        layer, net = dense(values(2, 3)), mx.gluon.nn.HybridSequential()
        net.add(layer)
        net.hybridize(hybridize, strict=True)
        with mx.autograd.record():
            out = net(mx.np.ones((4, 3)))
        out.backward()
        check(layer.weight.grad(), np.full((2, 3), 4.0))
        return [weakref.ref(item) for item in (net, layer, layer.weight)]

    for hybridize in (False, True):
        train_and_drop(hybridize)  # work done once per process is not counted
        gc.disable()
        try:
            assert [ref() is None for ref in train_and_drop(hybridize)] == [True, True, True]
        finally:
            gc.enable()
