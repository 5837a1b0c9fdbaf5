"""Arrays on a GPU: copies, views, writes, gradients across devices, files and DLPack."""

import copy
import gc
import pickle

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, nd, np
from autodiff.core import dlpack
from tests.support import assert_close, compiled, refuses, values

X = values(4, 6)


@pytest.mark.parametrize("space", [nd, np])
@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "float16", "float32", "float64"])
def test_values_travel_both_ways(space, dtype, gpu):
    data = (X * 3).astype(dtype)
    there = space.array(data, dtype=dtype).as_in_context(gpu)
    back = there.copyto(mx.cpu())
    assert (there.device, back.device, there.as_in_context(gpu) is there) == (gpu, mx.cpu(), True)
    for array in (there, back, there.copyto(space.zeros(X.shape, dtype=dtype)), copy.copy(there), copy.deepcopy(there)):
        onp.testing.assert_array_equal(array.asnumpy(), data, strict=True)
    assert "gpu(0)" in repr(there)


def test_empty_and_0d_arrays(gpu):
    assert np.zeros((0, 3), ctx=gpu).sum(axis=0).tolist() == [0, 0, 0]
    assert np.array(2.5, ctx=gpu).to_device(mx.cpu()).shape == ()
    assert np.array(onp.zeros((2, 0)), ctx=gpu).asnumpy().shape == (2, 0)


@pytest.mark.parametrize(
    "call",
    [lambda a, b: a + b, lambda a, b: np.concatenate([a, b]), lambda a, b: a @ b.T, lambda a, b: a.__iadd__(b)],
)
@pytest.mark.parametrize("hybridize", [False, True])
def test_mixing_devices_names_both(call, hybridize, gpu):
    call = compiled(call) if hybridize else call
    for pair in [(mx.cpu(), gpu), (gpu, mx.cpu())]:
        with refuses(ValueError, r"arrays on (cpu\(0\) and on gpu\(0\)|gpu\(0\) and on cpu\(0\))"):
            call(*[np.array(X, ctx=device) for device in pair])


def test_two_gpus_do_not_mix_either(gpu, other_gpu):
    x = np.array(X, ctx=gpu)
    assert_close((x * 2).to_device(other_gpu) + 1, X * 2 + 1)
    with refuses(ValueError, r"gpu\(0\) and on gpu\(1\)"):
        x + x.to_device(other_gpu)


def test_plain_operands_and_indexes_follow_the_array(gpu):
    x = np.array(X, ctx=gpu)
    assert_close(x + X, 2 * X)
    for rows in ([2, 0], onp.array([2, 0]), np.array([2, 0], dtype="int32")):
        assert_close(x[rows], X[[2, 0]])
    assert_close(x[np.array(X) > 0], X[X > 0])
    assert_close(np.array(X)[x > 0], X[X > 0])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("key", [..., 1, slice(1, 3), (2, 3), (slice(None), 2), (1, slice(1, 4)), [0, 3], slice(2, 2)])
def test_writes(key, dtype, gpu):
    expected = (X * 9).astype(dtype)
    x, piece = np.array(expected, ctx=gpu), (X * 5)[key].astype("float32").round()
    for value in (7, 0, piece, np.array(piece), np.array(piece + 1, ctx=gpu), np.array(-3, ctx=gpu)):
        x[key], expected[key] = value, onp.asarray(value)
        onp.testing.assert_array_equal(x.asnumpy(), expected)


def test_views_share_memory_wherever_they_start(gpu):
    expected = values(41)
    x = np.array(expected, ctx=gpu)
    view = x[1:33]
    view *= 2
    x[5:] = x[:-5]
    expected[1:33] *= 2
    expected[5:] = expected[:-5].copy()
    assert_close(view + view, 2 * expected[1:33])
    assert np.shares_memory(view, x) and not np.shares_memory(x[:1], view) and not np.shares_memory(x, np.ones(2))


def test_an_optimizer_updates_a_view_that_starts_between_vectors(gpu):
    whole = nd.ones(9, gpu)
    mx.optimizer.SGD(learning_rate=0.5).update(0, whole[1:], nd.ones(8, gpu), None)
    assert whole.asnumpy().tolist() == [1, *[0.5] * 8]


def test_a_saved_array_may_be_overwritten(gpu):
    x, y = np.array(X, ctx=gpu), np.array(X, ctx=gpu)
    x.attach_grad()
    with autograd.record():
        z = x * y
    y[1] = 0
    z.backward()
    assert_close(x.grad, X)


def test_gradients_cross_devices_to_any_order(gpu):
    x = np.array(X)
    x.attach_grad("add")
    with autograd.record():
        y = (x.to_device(gpu) ** 3).to_device(mx.cpu()) + x
        (slope,) = autograd.grad(y, [x], create_graph=True)
    slope.backward()
    assert (slope.device, x.grad.device) == (mx.cpu(), mx.cpu())
    assert_close(slope, 3 * X**2 + 1)
    assert_close(x.grad, 6 * X)


def test_gradients_accumulate(gpu):
    x = np.array(X, ctx=gpu)
    x.attach_grad("add")
    for _ in range(2):
        with autograd.record():
            y = x * x + x[::-1]
        y.backward(np.full(X.shape, 2.0, ctx=gpu))
    assert_close(x.grad, 8 * X + 4)


def test_a_block_that_moves_arrays_runs_eagerly(gpu):
    block = mx.gluon.nn.HybridLambda(lambda x: (x * 2).to_device(mx.cpu()) + 1)
    block.hybridize()
    with pytest.warns(mx.HybridizeWarning, match=r"copies an array from gpu\(0\) to cpu\(0\)"):
        assert_close(block(np.array(X, ctx=gpu)), X * 2 + 1)


@pytest.mark.parametrize("hybridize", [False, True])
def test_a_function_of_the_user_gets_arrays_on_the_gpu(hybridize, gpu):
    class Scale(autograd.Function):
        def forward(self, x):
            self.save_for_backward(x)
            return x * 2

        def backward(self, grad):
            assert grad.device is gpu
            return grad * self.saved_tensors[0]

    def function(x):
        return Scale()(x)

    x = np.array(X, ctx=gpu)
    x.attach_grad()
    with autograd.record():
        y = (compiled(function) if hybridize else function)(x)
    y.backward()
    assert_close(x.grad, X)


def test_random_draws_equal_the_cpus(gpu):
    def draws(device):
        mx.random.seed(3)
        with device, autograd.train_mode():
            made = np.random.uniform(size=1000), np.random.randint(99, size=50), mx.npx.dropout(np.ones(500), 0.3)
            return [x.asnumpy() for x in (*made, np.random.normal(size=1000))]

    (*exact, normal), (*expected, expected_normal) = draws(gpu), draws(mx.cpu())
    assert all(map(onp.array_equal, exact, expected))
    onp.testing.assert_allclose(normal, expected_normal, rtol=1e-6)


def test_a_failed_check_inside_a_loop_raises_at_the_call(gpu):
    table = nd.array(X, gpu)

    def look_up(rows):
        return nd.contrib.foreach(lambda row, total: (row, total + nd.take(table, row, mode="raise")), rows, table[:1])[
            1
        ]

    block = compiled(look_up)
    with refuses(IndexError, "index 9 is out of range"):
        block(nd.array([[0], [9], [1]], gpu))
    assert_close(block(nd.array([[0], [3], [1]], gpu)), X[[0, 0, 3, 1]].sum(0, keepdims=True))


def test_files_and_pickles_move_between_devices(gpu, tmp_path, monkeypatch):
    nd.save(tmp_path / "x", [nd.array(X, gpu)])
    with gpu:
        assert nd.load(tmp_path / "x")[0].device is gpu
    assert_close(nd.load(tmp_path / "x")[0] + nd.zeros(1), X)

    net = mx.gluon.nn.Dense(3, in_units=6)
    net.initialize(ctx=[gpu, mx.cpu()])
    net.hybridize(strict=True)
    expected, stored = net(nd.array(X, gpu)), pickle.dumps(net)
    assert_close(pickle.loads(stored)(nd.array(X, gpu)), expected)
    monkeypatch.setattr(mx.core.devices, "num_gpus", lambda: 0)
    elsewhere = pickle.loads(stored)
    assert elsewhere.weight.list_ctx() == [mx.cpu()]
    assert_close(elsewhere(nd.array(X)), expected)


def test_numpy_gets_a_copy_or_an_error(gpu):
    x = np.array(X, ctx=gpu)
    assert_close(onp.asarray(x), X)
    assert_close(onp.from_dlpack(x, device="cpu"), X)
    with refuses(ValueError, r"cannot share memory on gpu\(0\)"):
        onp.asarray(x, copy=False)
    with gpu:
        assert nd.from_numpy(X.copy()).device is mx.cpu()


@pytest.mark.parametrize("share", [lambda x: x, nd.to_dlpack_for_write])
def test_dlpack_shares_memory_and_keeps_it_alive(share, gpu):
    x = nd.array(X, gpu)
    assert x.__dlpack_device__() == dlpack.device_of(x.__dlpack__(max_version=(1, 0))) == (dlpack.CUDA, 0)
    shared = nd.from_dlpack(share(x))
    x[0] = 5
    del x
    gc.collect()
    nd.zeros(X.shape, gpu)
    assert shared.device is gpu
    assert_close(shared, [[5] * 6, *X[1:]])


def test_dlpack_with_pytorch(gpu, card):
    torch = pytest.importorskip("torch")
    x = np.array(X, ctx=gpu) * 2
    tensor = torch.from_dlpack(x)
    tensor += 1
    assert_close(x, X * 2 + 1)
    assert_close(np.from_dlpack(tensor.flip(0).T[::2]), (X * 2 + 1)[::-1].T[::2])
    np.from_dlpack(tensor)[...] = 3
    assert tensor.sum().item() == 3 * X.size
