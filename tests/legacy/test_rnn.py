import numpy as np
import pytest

import autodiff as mx
from tests.legacy import scenarios
from tests.support import assert_close, refuses
from tests.support.scenarios import matches_mxnet

test_as_in_mxnet = matches_mxnet(scenarios, "legacy", 2e-5)


@pytest.mark.parametrize("mode", ["lstm", "gru", "rnn_relu"])
def test_a_fused_cells_checkpoint_serves_its_plain_cells_and_back(mode, tmp_path):
    fused = mx.rnn.FusedRNNCell(3, 2, mode, bidirectional=True)
    plain, data = fused.unfuse(), mx.nd.array(scenarios.filled("x", (2, 2, 4)))
    graphs = [cell.unroll(2, mx.sym.var("data"), merge_outputs=True)[0] for cell in (fused, plain)]
    (_, size), _, _ = graphs[0].infer_shape(data=data.shape)
    flat = {f"{mode}_parameters": mx.nd.array(scenarios.filled("w", size))}
    mx.rnn.do_rnn_checkpoint(fused, tmp_path / "net")(0, graphs[0], flat, {})
    _, matrices, _ = mx.rnn.load_rnn_checkpoint([plain], tmp_path / "net", 1)
    assert_close(graphs[1].eval(data=data, **matrices)[0], graphs[0].eval(data=data, **flat)[0])
    assert_close(fused.pack_weights(plain.unpack_weights(matrices))[f"{mode}_parameters"], flat[f"{mode}_parameters"])
    with refuses(ValueError, "there is no array 'other_"):
        mx.rnn.load_rnn_checkpoint(mx.rnn.GRUCell(3, "other_"), tmp_path / "net", 1)


def test_cells_share_variables_and_count_their_steps():
    first = mx.rnn.GRUCell(3, "a_")
    stack = mx.rnn.SequentialRNNCell(first.params)
    stack.add(mx.rnn.GRUCell(3, "a_"))
    stack.add(mx.rnn.GRUCell(3, "b_", first.params))
    outputs, _ = mx.rnn.rnn_unroll(stack, 2, input_prefix="in_")
    graph = mx.sym.Group([*outputs, first.unroll(1, [mx.sym.var("x")])[0][0]])
    assert graph.list_outputs() == ["b_t0_out_output", "b_t1_out_output", "a_t0_out_output"]
    weights = [f"a_{source}_{role}" for source in ("h2h", "i2h") for role in ("bias", "weight")]
    assert sorted(graph.list_arguments()) == [*weights, "in_t0_data", "in_t1_data", "x"]
    assert len(stack.pack_weights(stack.unpack_weights(dict.fromkeys(weights, mx.nd.ones(9))))) == 4


def test_a_language_model_learns_over_buckets():
    sentences, vocab = mx.rnn.encode_sentences(["abc", "bc", "abc", "bc"] * 2, invalid_label=0)
    batches, cell = mx.rnn.BucketSentenceIter(sentences, 4, invalid_label=0), mx.rnn.LSTMCell(8)

    def graph(length):
        outputs, _ = cell.unroll(length, mx.sym.one_hot(mx.sym.var("data"), len(vocab)), merge_outputs=True)
        scores = mx.sym.FullyConnected(outputs.reshape(-1, 8), num_hidden=len(vocab), name="scores")
        labels = mx.sym.var("softmax_label").reshape(-1)
        return mx.sym.SoftmaxOutput(scores, labels, name="softmax"), ["data"], ["softmax_label"]

    module = mx.mod.BucketingModule(graph, batches.default_bucket_key)
    module.fit(
        batches,
        None,
        mx.metric.Perplexity(None),
        optimizer="adam",
        optimizer_params={"learning_rate": 0.1},
        num_epoch=20,
    )
    assert module.score(batches, mx.metric.Perplexity(None))[0][1] < 1.1
    loaded = mx.mod.BucketingModule.load_dict(None, graph, 3, *module.get_params())
    loaded.bind(batches.provide_data, batches.provide_label, for_training=False)
    assert loaded.score(batches, mx.metric.Perplexity(None))[0][1] < 1.1


def test_encode_sentences():
    assert mx.rnn.encode_sentences(["ab", "bc"], invalid_label=1) == (
        [[0, 2], [2, 3]],
        {"\n": 1, "a": 0, "b": 2, "c": 3},
    )
    # MXNet gives the unknown token the id 0 here, which "a" has.
    assert mx.rnn.encode_sentences(["azy"], {"a": 0}, unknown_token="?") == ([[0, 1, 1]], {"a": 0, "?": 1})
    with refuses(ValueError, "'z' is not in the vocabulary"):
        mx.rnn.encode_sentences(["z"], {"a": 0})


def test_batches_of_sentences_are_padded_and_labelled_with_the_next_token():
    with pytest.warns(UserWarning, match="1 sentences are longer than 3"):
        batches = mx.rnn.BucketSentenceIter([[5], [1, 2], [1, 2, 3], [1] * 9], 2, [3, 2], layout="TN")
    (batch,) = batches
    assert (batch.bucket_key, batch.provide_data[0].shape, batches.provide_label[0].shape) == (2, (2, 2), (3, 2))
    columns = np.concatenate([batch.data[0].asnumpy(), batch.label[0].asnumpy()]).T
    assert sorted(columns.tolist()) == [[1, 2, 2, -1], [5, -1, -1, -1]]
    with refuses(ValueError, "do not fit float32"):
        mx.rnn.BucketSentenceIter([[2**24 + 1]], 1)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: mx.rnn.FusedRNNCell(3)(x, []), ValueError, "one step at a time"),
        (lambda x: mx.rnn.LSTMCell(3)(x, [x]), ValueError, "a list of 2"),
        (lambda x: mx.rnn.GRUCell(3).unroll(2, [x]), ValueError, "list has 1 steps"),
        (lambda x: mx.rnn.GRUCell(3).unroll(1, mx.nd.ones((1, 1, 1))), TypeError, "use gluon.rnn"),
        (lambda x: mx.rnn.ConvGRUCell((1, 1, 4, 4), 2, (2, 2)), ValueError, "must be odd"),
    ],
)
def test_bad_calls(call, kind, message):
    with refuses(kind, message):
        call(mx.sym.var("x"))
