"""The models of "Dive into Deep Learning", trained by its own loop on synthetic data and local Fashion-MNIST."""

import os
import pathlib

import numpy as onp
import pytest

from autodiff import init, np
from autodiff.gluon import nn

pytestmark = [pytest.mark.downstream, pytest.mark.usefixtures("numpy_mode")]

# Where Debian's dataset-fashion-mnist puts it.
FASHION_MNIST = pathlib.Path(os.environ.get("AUTODIFF_FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
TEXT = "the quick brown fox jumps over the lazy dog and then it sleeps "
NUMBERS = {"one": "un", "two": "deux", "three": "trois", "four": "quatre", "five": "cinq", "six": "six"}


@pytest.fixture
def d2l(mxnet):
    from d2l import mxnet as d2l

    return d2l


def fit(d2l, model, data, epochs, **options):
    """The last point of each curve that the book would draw."""
    model.board.display = False
    d2l.Trainer(max_epochs=epochs, **options).fit(model, data)
    return {label: float(points[-1].y) for label, points in model.board.data.items()}


@pytest.mark.quick
@pytest.mark.parametrize("scratch", [True, False])
def test_linear_regression_finds_the_weights(d2l, scratch):
    model = d2l.LinearRegressionScratch(2, lr=0.1) if scratch else d2l.LinearRegression(lr=0.1)
    fit(d2l, model, d2l.SyntheticRegressionData(w=np.array([2, -3.4]), b=4.2), 4)
    w, b = (model.w, model.b) if scratch else model.get_w_b()
    onp.testing.assert_allclose([*w.asnumpy().ravel(), float(b)], [2, -3.4, 4.2], atol=0.01)


@pytest.fixture
def clothes(d2l, tmp_path, monkeypatch):
    if not FASHION_MNIST.is_dir():
        pytest.skip("AUTODIFF_FASHION_MNIST names no folder with Fashion-MNIST's four files")
    (tmp_path / "datasets").mkdir()
    (tmp_path / "datasets" / "fashion-mnist").symlink_to(FASHION_MNIST)
    monkeypatch.setenv("MXNET_HOME", str(tmp_path))
    data = d2l.FashionMNIST(batch_size=32)
    data.train, data.val = data.train.take(8000), data.val.take(1000)
    return data


def multilayer_perceptron(d2l):
    model = d2l.Classifier()
    model.lr, model.net = 0.1, nn.Sequential()
    model.net.add(nn.Dense(64, activation="relu"), nn.Dropout(0.1), nn.Dense(10))
    model.net.initialize()
    return model


def lenet(d2l):
    model = d2l.LeNet(lr=0.3)
    # The book's small initial weights keep its sigmoids on a plateau for thousands of steps.
    model.net.initialize(init.Xavier(magnitude=48), force_reinit=True)
    return model


@pytest.mark.parametrize(
    ("make", "epochs", "least"),
    [
        pytest.param(lambda d2l: d2l.SoftmaxRegression(10, lr=0.1), 2, 0.7, id="softmax"),
        pytest.param(multilayer_perceptron, 2, 0.7, id="mlp"),
        pytest.param(lenet, 3, 0.6, id="lenet"),
    ],
)
def test_classifier_learns_fashion_mnist(d2l, clothes, make, epochs, least):
    assert fit(d2l, make(d2l), clothes, epochs)["val_acc"] > least


@pytest.mark.parametrize("kind", ["scratch", pytest.param("rnn", marks=pytest.mark.quick), "gru"])
def test_language_model_learns_a_sentence(d2l, kind):
    class Sentence(d2l.TimeMachine):
        def _download(self):
            return TEXT * 20

    data = Sentence(batch_size=32, num_steps=12, num_train=1024, num_val=128)
    size = len(data.vocab)
    if kind == "scratch":
        model = d2l.RNNLMScratch(d2l.RNNScratch(size, 32), size, lr=1)
    else:
        model = d2l.RNNLM(d2l.RNN(32) if kind == "rnn" else d2l.GRU(32, 1), size, lr=2)
    assert fit(d2l, model, data, 12, gradient_clip_val=1)["val_ppl"] < 1.5
    assert model.predict("the quick", 10, data.vocab, d2l.cpu()) == "the quick brown fox"


def transformer_decoder(d2l, size, width):
    """The package has the Transformer's encoder and parts, and leaves the decoder to the reader."""

    class Decoder(d2l.AttentionDecoder):
        def __init__(self):
            super().__init__()
            self.embedding, self.positions = nn.Embedding(size, width), d2l.PositionalEncoding(width, 0)
            self.own, self.across = (d2l.MultiHeadAttention(width, 2, 0) for _ in range(2))
            self.norms, self.mixer = nn.Sequential(), d2l.PositionWiseFFN(2 * width, width)
            self.norms.add(*[d2l.AddNorm(0) for _ in range(3)])
            self.scores = nn.Dense(size, flatten=False)
            self.initialize(init.Xavier())

        def init_state(self, encoded, lengths):
            return encoded, lengths, []

        def forward(self, tokens, state):
            encoded, lengths, earlier = state
            seen = np.concatenate([*earlier, tokens.astype("float32")], axis=1)
            x = self.positions(self.embedding(seen) * width**0.5)
            x = self.norms[0](x, self.own(x, x, x, np.tile(np.arange(1, x.shape[1] + 1), (len(x), 1))))
            x = self.norms[1](x, self.across(x, encoded, encoded, lengths))
            x = self.norms[2](x, self.mixer(x))
            return self.scores(x[:, -tokens.shape[1] :]), (encoded, lengths, [seen])

    return Decoder()


@pytest.mark.quick
def test_transformer_learns_to_translate(d2l):
    class Counting(d2l.MTFraEng):
        def _download(self):
            random = onp.random.default_rng(0)
            phrases = [random.choice(list(NUMBERS), random.integers(1, 4)) for _ in range(640)]
            return "\n".join(f"{' '.join(words)}\t{' '.join(map(NUMBERS.get, words))}" for words in phrases)

    data = Counting(batch_size=32, num_steps=5)
    encoder = d2l.TransformerEncoder(len(data.src_vocab), 32, 64, num_heads=2, num_blks=1, dropout=0.05)
    decoder = transformer_decoder(d2l, len(data.tgt_vocab), 32)
    model = d2l.Seq2Seq(encoder, decoder, tgt_pad=data.tgt_vocab["<pad>"], lr=0.005)
    assert fit(d2l, model, data, 20, gradient_clip_val=1)["val_loss"] < 0.1
    tokens, _ = model.predict_step(data.build(["four one two"], [""]), d2l.cpu(), 4)
    assert data.tgt_vocab.to_tokens(tokens[0]) == ["quatre", "un", "deux", "<eos>"]
