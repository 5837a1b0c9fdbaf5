"""Blockwise attention: it is found in plain code, and gives what eager NumPy does."""

import numpy
import pytest

import autodiff as mx
from autodiff import autograd, nd, np, npx
from autodiff.backends.cpu.lowering import blockwise_attention
from autodiff.engine import operator
from autodiff.profiler import Profile, reports
from tests.support import assert_close, compiled, values, variable

pytestmark = pytest.mark.usefixtures("numpy_mode")


@pytest.fixture(autouse=True)
def eager_calls_stay_in_numpy(monkeypatch):
    monkeypatch.setenv("AUTODIFF_CHECK_MEMORY", "1")
    monkeypatch.setattr(operator, "is_worth_compiling", lambda *_: False)


def scores(q, k):
    return q @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5


def earlier(q, k):
    return np.arange(q.shape[-2])[:, None] >= np.arange(k.shape[-2])


def merged_heads(q, k, v):
    flat = [x.reshape(-1, *x.shape[2:]) for x in (q, k, v)]
    seen = (k[:, :1, :, 0] > -1)[:, :, None]
    masked = np.where(seen, npx.batch_dot(*flat[:2], transpose_b=True).reshape(*q.shape[:3], -1), -1e9)
    return npx.batch_dot(npx.softmax(masked).reshape(-1, *masked.shape[2:]), flat[2])


def by_einsum(q, k, v):
    q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
    return np.einsum("bhqk,bkhd->bqhd", npx.softmax(np.einsum("bqhd,bkhd->bhqk", q, k) * -0.3), v)


def in_the_legacy_dialect(q, k, v):
    q, k, v = (x[0].as_nd_ndarray() for x in (q, k, v))
    return nd.batch_dot(nd.softmax(nd.batch_dot(q, k, transpose_b=True) / 3), v).as_np_ndarray()


FORMS = {
    "plain": lambda q, k, v: npx.softmax(scores(q, k)) @ v,
    "causal": lambda q, k, v: npx.softmax(np.where(earlier(q, k), scores(q, k), -numpy.inf)) @ v,
    "added mask": lambda q, k, v: npx.softmax(5 * np.tanh(scores(q, k)) - 1e4 * (~earlier(q, k)).astype(q.dtype)) @ v,
    "dropout": lambda q, k, v: npx.dropout(npx.softmax(scores(q, k)), 0.3) @ v,
    "empty lines": lambda q, k, v: npx.masked_softmax(scores(q, k), (q[..., :1] > 0) & earlier(q, k)) @ v,
    "shared heads": lambda q, k, v: npx.attention(q, k[:, :1], v[:, :1], causal=True, dropout=0.1),
    "detached weights": lambda q, k, v: npx.softmax(scores(q, k)).detach() @ v,
    "merged heads": merged_heads,
    "einsum": by_einsum,
    "legacy": in_the_legacy_dialect,
}


def arrays(queries, keys, features=12, width=7, batch=(2, 3), dtype="float32"):
    shapes = [(queries, features), (keys, features), (keys, width)]
    return [values(*batch, *shape, seed=seed, dtype=dtype) for seed, shape in enumerate(shapes)]


def run(function, data):
    mx.random.seed(0)
    inputs = list(map(variable, data))
    with Profile(operators=False, blocks=False) as profile:
        with autograd.record():
            out = function(*inputs)
        out.backward(np.array(values(*out.shape, seed=5, dtype=out.dtype), out.dtype))
    return [out, *[x.grad for x in inputs]], " ".join(
        key.name for key, _ in reports.ranked(profile.measurements, lambda key: True)
    )


def check(function, data, block=None, is_blockwise=True):
    (actual, kernels), (expected, _) = run(block or compiled(function), data), run(function, data)
    assert ("attention gradient" in kernels) == is_blockwise
    for pair in zip(actual, expected, strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("name", FORMS)
def test_it_is_found_in_plain_code(name):
    check(FORMS[name], arrays(101, 107))


@pytest.mark.parametrize(
    "sizes", [(16, 16, 1, 1), (33, 97, 64, 64, ()), (200, 50, 40, 24, (1,)), (70, 100, 5, 9, (2,), "float64")]
)
def test_any_sizes(sizes):
    check(FORMS["causal"], arrays(*sizes))


@pytest.mark.parametrize("name", ["causal", "shared heads"])
def test_free_sizes(name):
    block = compiled(FORMS[name])
    for length in (20, 30, 41, 2, 130, 7):
        check(FORMS[name], arrays(length, length + 3, batch=(length % 3 + 2, 2)), block)
    assert len(block._trace_cache.history.traces) <= 4


@pytest.mark.parametrize("position", range(3))
def test_a_nan_behind_the_mask_spreads_as_it_does_eagerly(position):
    data = arrays(101, 107, batch=(2,))
    data[position][0, -1, 0] = numpy.nan
    check(FORMS["causal"], data)


def test_a_long_backward_pass_goes_in_turns(monkeypatch):
    monkeypatch.setattr(blockwise_attention, "_MOST_TILE_CYCLES", 1000)
    check(FORMS["causal"], arrays(200, 107, batch=(4,)))


def test_scores_that_outweigh_an_added_mask_count():
    q, k, v = arrays(101, 107, batch=(2,), dtype="float64")
    function = lambda q, k, v: npx.softmax(scores(q, k) - 1e3 * ~earlier(q, k)) @ v  # noqa: E731
    assert_close(
        compiled(function)(*[np.array(x, x.dtype) for x in (3e3 * q, k, v)]),
        function(*[np.array(x, x.dtype) for x in (3e3 * q, k, v)]),
        1e-8,
    )


def test_a_learnt_bias_gets_its_gradient():
    check(lambda q, k, v, bias: npx.attention(q, k, v, bias=bias), [*arrays(20, 20), values(20, 20)], None, False)


def test_gradients_inside_a_trace_are_blockwise_and_have_derivatives():
    def slope(q, k, v):
        return mx.grad(lambda q: (FORMS["causal"](q, k, v) ** 2).sum())(q)

    check(slope, arrays(20, 24, dtype="float64"))
    bias = np.array(values(20, 24))
    of_bias = mx.grad(lambda bias, *qkv: (npx.attention(*qkv, bias=bias) ** 2).sum())
    qkv = list(map(np.array, arrays(20, 24)))
    assert_close(mx.jit(of_bias, strict=True)(bias, *qkv), of_bias(bias, *qkv))


@pytest.mark.parametrize("name", ["causal", "dropout", "shared heads"])
def test_memory_is_linear_in_the_length(name):
    inputs = [np.zeros((1, 12, 8192, 64)) for _ in range(3)]
    for x in inputs:
        x.attach_grad()
    with autograd.record():
        trace = mx.tracing.dry_trace.dry_trace(FORMS[name], mx.tracing.trace.Arguments(tuple(inputs), {}), name, None)
    assert trace.current_plan().arena_size < 200e6


def test_it_is_found_under_autocast_to_bfloat16():
    data = arrays(40, 300)
    exact, _ = run(FORMS["causal"], data)
    with mx.amp.autocast("bfloat16"):
        found, kernels = run(compiled(FORMS["causal"]), data)
    assert "attention gradient" in kernels
    for ours, expected in zip(found, exact, strict=True):
        assert_close(ours.astype("float32"), expected, 2e-2)


def test_a_saturated_softmax_gives_no_gradient_under_autocast():
    keys = 30 * numpy.eye(20, dtype="float32")
    with mx.amp.autocast("bfloat16"):
        (_, of_queries, *_), kernels = run(compiled(FORMS["plain"]), [keys, keys, values(20, 7)])
    assert "attention gradient" in kernels
    assert abs(of_queries).max() < 1e-4


@pytest.mark.parametrize("clear", [lambda p, seen: np.where(seen, p, 0), lambda p, seen: np.where(~seen, 0, p)])
def test_lines_of_padding_whose_weights_are_cleared_give_zeros(clear):
    def attend(q, k, v):
        is_token = np.arange(20) < 14
        seen = is_token[:, None] & is_token
        return clear(npx.softmax(np.where(seen, scores(q, k), -numpy.inf)), seen) @ v

    data = arrays(20, 20)
    check(attend, data)
    assert not compiled(attend)(*map(np.array, data))[..., 14:, :].any()
