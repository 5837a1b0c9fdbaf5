"""The kinds of fault in the field reports, with other cases: each holds eagerly and compiled."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, nd, np, npx
from autodiff.gluon import SymbolBlock, nn
from tests.support import Apply, assert_close, compiled, gradients, refuses, values, variable


@pytest.fixture(params=[Apply, compiled], ids=["eager", "compiled"])
def block_of(request):
    return request.param


def test_a_python_loop_follows_each_inputs_length(block_of):
    block = block_of(lambda x: sum(row * at for at, row in enumerate(x)))
    for rows in (2, 4, 2):
        assert_close(block(np.array(values(rows, 3))), onp.arange(rows, dtype="float32") @ values(rows, 3))


def test_overlapping_slices_and_broadcasts_add_their_gradients(block_of):
    _, grad, scale_grad = gradients(
        block_of(lambda x, scale: (x[1:] + x[:-1]) * scale), values(4), onp.full((2, 1), 3.0)
    )
    assert_close(grad, [6, 12, 12, 6], 1e-6)
    assert_close(scale_grad, onp.full((2, 1), values(4) @ [1, 2, 2, 1]), 1e-5)


def test_an_empty_batch_gives_an_empty_result_and_zero_gradients(block_of, numpy_mode):
    layer = nn.Dense(2, in_units=3)
    layer.initialize()
    block = block_of(lambda x: npx.softmax(layer(x)) * layer(x))
    gradients(block, values(2, 3))
    out, grad = gradients(block, values(0, 3))
    assert (out.shape, grad.shape) == ((0, 2), (0, 3))
    assert_close(layer.weight.grad(), onp.zeros((2, 3)))


def test_a_scalar_stays_zero_dimensional_with_its_gradient(block_of):
    out, grad = gradients(block_of(lambda x: np.stack([x, x * x]).sum()), onp.float32(3))
    assert (out.shape, out.item(), grad.shape, grad.item()) == ((), 12, (), 7)


@pytest.mark.parametrize("numpy_first", [False, True])
def test_one_block_serves_both_dialects_under_either_mode(block_of, numpy_first):
    block = block_of(lambda x: x.sum())
    for numpy_mode in (numpy_first, not numpy_first):
        npx.set_np() if numpy_mode else npx.reset_np()
        assert [block(F.ones((2, 2))).shape for F in (np, nd)] == [(), (1,)]
        assert [type(block(F.ones((2, 2)))) for F in (np, nd)] == [np.ndarray, nd.NDArray]


@pytest.mark.parametrize(
    ("function", "kind", "message"),
    [
        (lambda x: x @ x, ValueError, "np.matmul: "),
        (lambda x: x.reshape(4, -1), ValueError, "np.reshape: "),
        (lambda x: x.sum(axis=2), IndexError, "axis 2"),
        (lambda x: x[:, 3], IndexError, "index 3 is out of range"),
        (lambda x: npx.pick(x, np.array([0, 3]), mode="raise"), IndexError, "index 3 is out of range"),
        (lambda x: np.take(x, (x * 100).astype("int64")), IndexError, "is out of range"),
        (lambda x: np.bitwise_and(x, x), TypeError, "bitwise_and: .*float32"),
    ],
)
def test_a_bad_call_raises_the_same_error_each_time(function, kind, message):
    block, x, errors = compiled(function), np.array(values(2, 3)), set()
    for form in (function, block, block):
        with refuses(kind, message) as caught:
            form(x)
        errors.add((caught.type, str(caught.value)))
    assert len(errors) == 1


def test_nan_and_infinity_are_not_simplified_away(block_of):
    data = onp.array([onp.nan, onp.inf, -onp.inf, 0, 2], "float32")

    def function(x, np):
        return [x * 0, x - x, x / x, np.maximum(x, 0), x.max() + x, (x == x) * x, np.exp(np.log(x))]

    with onp.errstate(all="ignore"):
        expected = function(data, onp)
    assert_close(np.stack(block_of(lambda x: function(x, np))(np.array(data))), onp.stack(expected))


def test_a_nan_on_the_branch_not_taken_stays_out_of_the_result(block_of):
    out, grad = gradients(block_of(lambda x: np.where(x == x, x, 0) * 2), onp.array([onp.nan, 1], "float32"))
    assert (out.tolist(), grad.tolist()) == ([0, 2], [0, 2])


def test_narrow_integers_wrap_and_promote_as_in_numpy(block_of):
    small, unsigned = onp.array([100, -100], "int8"), onp.array([200, 3], "uint8")

    def function(a, b):
        return (a + a) // 2, a + b, b - 5, a.sum(), (a > 0) + a

    found = block_of(function)(np.array(small, "int8"), np.array(unsigned, "uint8"))
    assert [x.tolist() for x in found] == [x.tolist() for x in function(small, unsigned)]


def test_loading_parameters_into_a_warm_block_takes_effect(block_of, tmp_path):
    layer, path, data = nn.Dense(2, in_units=3, use_bias=False), str(tmp_path / "layer.params"), values(4, 3)
    layer.initialize()
    block = block_of(layer)
    for seed in range(2):
        block(nd.array(data))
        nd.save(path, {"weight": nd.array(values(2, 3, seed=seed))})
        layer.load_parameters(path)
        assert_close(block(nd.array(data)), data @ values(2, 3, seed=seed).T)


def test_hybrid_forward_is_exported_from_symbols_and_a_size_that_forward_read_is_enforced(tmp_path):
    class Centring(nn.HybridBlock):
        def hybrid_forward(self, F, x):
            return F.broadcast_sub(x, x.sum(axis=0, keepdims=True) / len(x) if F is nd else x.mean(0, keepdims=True))

    def imported(block):
        block.hybridize(strict=True)
        block(nd.ones((2, 3)))
        graph, parameters = block.export(str(tmp_path / "net"))
        return SymbolBlock.imports(graph, "data", parameters)

    data = values(5, 3)
    assert_close(imported(Centring())(nd.array(data)), data - data.mean(axis=0))
    with pytest.warns(UserWarning, match="serves only"):
        fixed = imported(Apply(lambda x: x / [1, 4, 2][x.shape[0]]))
    assert_close(fixed(nd.array(data[:2])), data[:2] / 2)
    with pytest.raises(mx.MXNetError, match=r"\(2, 3\)"):
        fixed(nd.array(data))


def test_threads_in_different_modes_share_one_block(block_of):
    block = block_of(lambda x: x * (3 if autograd.is_training() else 2))

    def slope(training):
        x = variable(values(4))
        with autograd.record(train_mode=training):
            out = block(x)
        out.backward()
        return x.grad[0].item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(slope, [True, False] * 20)) == [3, 2] * 20


def test_a_block_keeps_none_of_its_inputs_or_results(block_of):
    block = block_of(lambda x: np.exp(x) * x)
    gc.disable()
    try:
        for _ in range(2):  # the call that traces, and one that replays
            x = variable(values(5))
            with autograd.record():
                out = block(x)
            out.backward()
            references = [weakref.ref(item) for item in (x, out, x._data, out._data)]
            del x, out
            assert [reference() is None for reference in references] == [True] * 4
    finally:
        gc.enable()
