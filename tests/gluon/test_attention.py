import numpy
import pytest
from scipy import special

import autodiff as mx
from autodiff import autograd, np, npx
from autodiff.gluon import nn
from tests.support import assert_close, refuses, values

X = values(2, 5, 8)
MASK = numpy.array([[0, 0, 1, 1, 1], [1, 1, 1, 1, 1]])


def initialized(layer):
    layer.initialize(mx.init.Normal(0.5))
    return layer


def project(layer, x):
    return x @ layer.weight.data().asnumpy().T + layer.bias.data().asnumpy()


def head_by_head(layer, x, memory, seen):
    """Two heads of four features."""
    query, key, value = project(layer.query, x), project(layer.key, memory), project(layer.value, memory)
    heads = []
    for head in (slice(0, 4), slice(4, 8)):
        scores = query[..., head] @ key[..., head].swapaxes(1, 2) / 2
        heads.append(special.softmax(numpy.where(seen, scores, -numpy.inf), -1) @ value[..., head])
    return project(layer.output, numpy.concatenate(heads, -1))


@pytest.mark.parametrize("per_query", [False, True])
def test_attention_to_a_masked_memory(space, per_query):
    layer = initialized(nn.MultiHeadAttention(8, 2))
    layer.hybridize(strict=True)
    x, seen = values(2, 3, 6), numpy.repeat(MASK[:, None], 3, 1)
    seen[:, 0, 3] = not per_query
    result = layer(space.array(x), space.array(X), space.array(seen if per_query else MASK))
    assert type(result) is type(space.ones(1))
    assert_close(result, head_by_head(layer, x, X, seen))


@pytest.mark.parametrize("hybridized", [False, True])
def test_decoding_from_a_cache_equals_one_pass(hybridized):
    layer = initialized(nn.TransformerLayer(8, 4, num_kv_heads=2, causal=True, rope=100, norm="rms", gated=True))
    whole = layer(np.array(X), np.array(MASK))
    assert_close(whole[:1, 2:], layer(np.array(X[:1, 2:])))
    layer.hybridize(hybridized, strict=True)
    cache = layer.new_cache(2, 4)
    keys = cache.keys
    parts = [layer(np.array(X[:, :3]), np.array(MASK[:, :3]), cache), layer(np.array(X[:, 3:4]), cache=cache)]
    assert cache.keys is keys and keys[:, :, 3].all()
    with refuses(ValueError, "KVCache is full"):
        layer(np.array(X[:, 4:]), cache=cache)
    assert cache.length.item() == 4
    cache.grow(6)
    parts.append(layer(np.array(X[:, 4:]), cache=cache))
    assert_close(np.concatenate(parts, 1), whole)


@pytest.mark.cpu_only
def test_a_step_that_writes_to_its_cache_does_not_pack_the_weights_again():
    layer = initialized(nn.MultiHeadAttention(64, 2, in_units=64))
    layer.hybridize(strict=True)
    layer(np.ones((2, 1, 64)), cache=layer.new_cache(2, 4))
    assert layer._trace_cache.latest.current_plan().packings


def test_a_layer_is_exported_and_read_back_for_other_sizes(tmp_path, numpy_mode):
    layer = initialized(nn.TransformerLayer(8, 2, causal=True, rope=100, activation="gelu_tanh"))
    expected = layer(np.array(X))
    layer.hybridize(strict=True)
    layer(np.ones((1, 3, 8)))
    with pytest.warns(UserWarning, match="MXNet"):
        graph, params = layer.export(tmp_path / "layer")
    assert_close(mx.gluon.SymbolBlock.imports(graph, ["data"], params)(np.array(X)), expected)


def test_attention_drops_weights_only_in_training():
    ones, identity = np.ones((40, 2)), np.eye(40)
    with autograd.train_mode():
        weights = npx.attention(ones, ones, identity, dropout=0.25).asnumpy()
    assert_close(numpy.unique(weights), [0, 1 / 30])
    assert (weights == 0).mean() == pytest.approx(0.25, abs=0.04)


def test_lines_that_are_wholly_masked_give_no_nan():
    x = np.array([[-numpy.inf, -numpy.inf], [0, -numpy.inf]])
    x.attach_grad()
    with autograd.record():
        total = npx.logsumexp(x, axis=1)
        gathered = npx.attention(np.ones((2, 1)), np.ones((2, 1)), np.ones((2, 1)), bias=x)
    autograd.backward([total, gathered])
    assert (total.tolist(), gathered.tolist()) == ([-numpy.inf, 0], [[0], [1]])
    assert x.grad.tolist() == [[0, 0], [1, 0]]
    assert npx.logsumexp(np.ones((2, 0)), axis=1).tolist() == [-numpy.inf] * 2


def test_rms_norm_infers_its_size_and_follows_its_input(space):
    layer = initialized(nn.RMSNorm(epsilon=0))
    result = layer(space.array([[3, 4]]))
    assert type(result) is type(space.ones(1))
    assert_close(result, numpy.array([[3, 4]]) / 12.5**0.5)


def test_mistakes_are_named():
    with refuses(ValueError, "num_heads must be a divisor of 8, got 3"):
        nn.MultiHeadAttention(8, 3)
    with refuses(ValueError, "num_kv_heads must be a divisor of 4, got 3"):
        nn.MultiHeadAttention(8, 4, num_kv_heads=3)
    layer, x = initialized(nn.MultiHeadAttention(8, 2, in_units=8)), np.array(X)
    with refuses(ValueError, r"x has shape \(5, 8\)"):
        layer(x[0])
    with refuses(ValueError, r"mask has shape \(5, 5\)"):
        layer(x, mask=np.ones((5, 5)))
    with refuses(ValueError, "for this batch size"):
        layer(x, cache=layer.new_cache(3, 9))
    with refuses(ValueError, "Leave them or memory out"):
        layer(x, x + 1, cache=layer.new_cache(2, 9))
