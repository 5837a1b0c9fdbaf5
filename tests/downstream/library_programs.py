"""Small programs on other people's libraries, which run on MXNet 1.9.1 as they do here.

Each takes `compile_`, which may hybridize a block, and gives arrays by name. To record MXNet's in
`tests/fixtures/libraries.npz`, install the libraries beside it and run this file.
"""

import contextlib
import importlib
import os
import pathlib
import re
import tempfile
import unittest.mock
import zlib

import numpy as np

FIXTURE = pathlib.Path(__file__).resolve().parent.parent / "fixtures" / "libraries.npz"
DROPPED_BY_NUMPY = {"float": float, "int": int, "object": object, "str": str}
ENVIRONMENT = {"DGLBACKEND": "mxnet"}


def drawn(name, *shape):
    """The same normal numbers for the same name, in any version of NumPy."""
    return np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape).astype("float32")


def indexes(name, limit, *shape):
    return np.random.RandomState(zlib.crc32(name.encode())).randint(0, limit, shape)


def fill(net):
    """Give each trained parameter values that depend on its place alone."""
    import mxnet as mx

    for name, parameter in net._collect_params_with_prefix().items():
        if name.endswith(("weight", "bias", "attn_l", "attn_r")) and parameter._data is not None:
            shape = parameter.shape
            fan_in = np.prod(shape[1:]) if shape[1:] else 100
            parameter.set_data(mx.nd.array(drawn(name, *shape) / np.sqrt(fan_in)))


def losses(net, loss_of, optimizer, steps, **settings):
    import mxnet as mx

    trainer, found = mx.gluon.Trainer(net.collect_params(), optimizer, settings), []
    for _ in range(steps):
        with mx.autograd.record():
            loss = loss_of().mean()
        loss.backward()
        trainer.step(1, ignore_stale_grad=True)
        found.append(loss.asscalar())
    return np.array(found)


def bert(compile_):
    import gluonnlp as nlp
    import mxnet as mx

    encoder = nlp.model.BERTEncoder(num_layers=1, units=16, hidden_size=32, max_length=12, num_heads=2, dropout=0)
    net = nlp.model.BERTModel(encoder, vocab_size=30, token_type_vocab_size=2, units=16, embed_size=16)
    net.initialize()
    given = [indexes("tokens", 30, 3, 8), indexes("types", 2, 3, 8), [8, 5, 3], indexes("masked", 3, 3, 2)]
    given = [mx.nd.array(x) for x in given]
    net(*given)
    fill(net)
    compile_(net)
    found = dict(zip(["sequence", "pooled", "next", "words"], (x.asnumpy() for x in net(*given)), strict=True))
    loss, labels = mx.gluon.loss.SoftmaxCELoss(), mx.nd.array(indexes("labels", 30, 3, 2))

    def pretraining():
        _, _, sentence, words = net(*given)
        return loss(words, labels) + loss(sentence, mx.nd.array([0, 1, 1]))

    return found | {"losses": losses(net, pretraining, "bertadam", 4, learning_rate=0.003, wd=0.01)}


def awd_lstm(compile_):
    import gluonnlp as nlp
    import mxnet as mx

    def model(rate):
        rates = {"dropout": rate, "weight_drop": rate, "drop_h": rate, "drop_i": rate, "drop_e": rate}
        net = nlp.model.train.AWDRNN("lstm", 20, embed_size=8, hidden_size=12, num_layers=2, tie_weights=True, **rates)
        net.initialize()
        fill(net)
        compile_(net)
        return net

    text, loss = mx.nd.array(indexes("text", 20, 7, 3)), mx.gluon.loss.SoftmaxCELoss()
    regularized = nlp.loss.TemporalActivationRegularizationLoss(1)

    def loss_of(net):
        scores, _, raw, _ = net(text[:-1], net.begin_state(batch_size=3, func=mx.nd.zeros))
        return loss(scores, text[1:]).mean() + regularized(*raw).mean()

    plain, dropping = model(0), model(0.2)
    trained = losses(plain, lambda: loss_of(plain), "sgd", 4, learning_rate=2)
    before = loss_of(dropping).asnumpy()
    losses(dropping, lambda: loss_of(dropping), "adam", 25, learning_rate=0.03)
    return {"losses": trained, "before": before, "learns_with_dropout": loss_of(dropping).asnumpy() < 0.95 * before}


def word2vec(compile_):
    import gluonnlp as nlp
    import mxnet as mx

    no_specials = dict.fromkeys(["unknown_token", "padding_token", "bos_token", "eos_token"])
    vocab = nlp.Vocab(nlp.data.count_tokens([f"word{n}" for n in range(12)]), **no_specials)
    net = mx.gluon.nn.HybridSequential()
    net.add(*[nlp.model.train.CSREmbeddingModel(vocab.token_to_idx, 6) for _ in range(2)])
    net.initialize()
    fill(net)
    compile_(net)
    batchify = nlp.data.batchify.EmbeddingCenterContextBatchify(8, 2, reduce_window_size_randomly=False, shuffle=False)
    centers, (_, _, contexts) = next(iter(batchify(indexes("corpus", 12, 3, 6).tolist())))

    def embedded(model, words):
        parts = (np.ones(len(words), "float32"), words, np.arange(len(words) + 1))
        return model(mx.nd.sparse.csr_matrix(parts, shape=(len(words), 12)))

    def skip_gram():
        center, loss = embedded(net[0], centers), mx.gluon.loss.SigmoidBCELoss()
        near, far = ((center * embedded(net[1], x)).sum(axis=1) for x in (contexts, indexes("negatives", 12, 8)))
        return loss(near, mx.nd.ones(8)) + loss(far, mx.nd.zeros(8))

    trained = losses(net, skip_gram, "groupadagrad", 4, learning_rate=0.1)
    return {"losses": trained, "vectors": net[0][["word3", "word7"]].asnumpy()}


def graph_attention(compile_):
    import mxnet as mx

    with mx.util.np_shape(True):  # which DGL switches on, for good, when it is first imported
        return _graph_attention(compile_)


def _graph_attention(compile_):
    import dgl
    import mxnet as mx
    from dgl.nn.mxnet import GATConv

    graph = dgl.add_self_loop(dgl.graph((indexes("from", 10, 30).tolist(), indexes("to", 10, 30).tolist())))
    net = mx.gluon.nn.Sequential()
    net.add(GATConv(5, 4, 2, activation=mx.nd.relu), GATConv(8, 3, 1, residual=True))
    net.initialize()
    fill(net)
    features, labels = mx.nd.array(drawn("features", 10, 5)), mx.nd.array(indexes("classes", 3, 10))

    def scores():
        return net[1](graph, net[0](graph, features).flatten()).mean(axis=1)

    found = {"scores": scores().asnumpy()}
    loss = mx.gluon.loss.SoftmaxCELoss()
    compile_(loss)
    return found | {"losses": losses(net, lambda: loss(scores(), labels), "adam", 5, learning_rate=0.03)}


def einops(compile_):
    import einops
    import mxnet as mx
    from einops.layers.gluon import Rearrange, Reduce

    x = mx.nd.array(drawn("images", 2, 3, 4, 4))
    x.attach_grad()
    with mx.autograd.record():
        pooled = einops.reduce(x, "b c (h 2) (w 2) -> b (c h w)", "max")
        repeated = einops.repeat(einops.rearrange([pooled, -pooled], "s b n -> b (n s)") ** 2, "b n -> n k b", k=2)
    repeated.backward()
    net = mx.gluon.nn.HybridSequential()
    net.add(Reduce("b c (h 2) w -> b c h w", "mean"), mx.gluon.nn.Conv2D(2, 1), Rearrange("b c h w -> b w (c h)"))
    net.initialize()
    net(x)
    fill(net)
    compile_(net)
    found = {"repeated": repeated, "grad": x.grad, "layers": net(x)}
    return {name: array.asnumpy() for name, array in found.items()}


def gaussian_process(compile_):
    import mxnet as mx
    from mxfusion import Model, Variable
    from mxfusion.components.distributions.gp.kernels import RBF
    from mxfusion.components.variables import PositiveTransformation
    from mxfusion.inference import MAP, GradBasedInference, ModulePredictionAlgorithm, TransferInference
    from mxfusion.modules.gp_modules import GPRegression

    inputs = drawn("inputs", 12, 1).astype("float64")
    x, y = (mx.nd.array(values, dtype="float64") for values in (inputs, np.sin(inputs) + 0.1 * drawn("noise", 12, 1)))
    m = Model()
    m.N = Variable()
    m.X = Variable(shape=(m.N, 1))
    m.noise = Variable(shape=(1,), transformation=PositiveTransformation(), initial_value=0.1)
    m.kernel = RBF(input_dim=1, variance=1, lengthscale=1, dtype="float64")
    m.Y = GPRegression.define_variable(X=m.X, kernel=m.kernel, noise_var=m.noise, shape=(m.N, 1), dtype="float64")
    fit = GradBasedInference(inference_algorithm=MAP(model=m, observed=[m.X, m.Y]), dtype="float64")
    fit.run(X=x, Y=y, max_iter=10, learning_rate=0.05)
    algorithm = ModulePredictionAlgorithm(model=m, observed=[m.X], target_variables=[m.Y])
    mean, variance = TransferInference(algorithm, infr_params=fit.params, dtype="float64").run(X=x[:4] + 0.5)[0]
    found = {"noise": fit.params[m.noise], "length": fit.params[m.kernel.lengthscale], "mean": mean, "spread": variance}
    return {name: array.asnumpy() for name, array in found.items()}


def variational_inference(compile_):
    import mxnet as mx
    from mxfusion import Model, Variable
    from mxfusion.components.distributions import Normal
    from mxfusion.components.functions.operators import broadcast_to
    from mxfusion.inference import GradBasedInference, StochasticVariationalInference, create_Gaussian_meanfield

    mx.random.seed(0)
    data = 2 + drawn("samples", 20, 1)
    m = Model()
    m.N = Variable()
    m.mean = Normal.define_variable(mean=mx.nd.array([0]), variance=mx.nd.array([100]), shape=(1,))
    mean, variance = (broadcast_to(value, (m.N, 1)) for value in (m.mean, mx.nd.array([1])))
    m.Y = Normal.define_variable(mean=mean, variance=variance, shape=(m.N, 1))
    q = create_Gaussian_meanfield(model=m, observed=[m.Y])
    fit = GradBasedInference(StochasticVariationalInference(num_samples=20, model=m, posterior=q, observed=[m.Y]))
    fit.run(Y=mx.nd.array(data), max_iter=80, learning_rate=0.1)
    return {"finds_the_posterior": abs(fit.params[q[m.mean].factor.mean].asnumpy() - data.mean()) < 0.2}


def mask_rcnn(compile_):
    import mxnet as mx
    from gluoncv.model_zoo.rcnn.mask_rcnn import MaskRCNN

    nn = mx.gluon.nn
    features, top = nn.HybridSequential(), nn.HybridSequential()
    features.add(nn.Conv2D(8, 4, 4, activation="relu"), nn.Conv2D(8, 2, 2, activation="relu"))
    top.add(nn.Conv2D(8, 2, 2, activation="relu"))
    net = MaskRCNN(
        features, top, ["cat", "dog"], mask_channels=4, rcnn_max_dets=4, rpn_test_pre_nms=30, rpn_test_post_nms=8,
        short=64, max_size=64, train_patterns=".*", nms_thresh=0.5, nms_topk=-1, post_nms=-1, roi_size=(4, 4),
        strides=8, clip=4.42, rpn_channel=8, base_size=8, scales=(2, 4), ratios=(0.5, 1), alloc_size=(8, 8),
        rpn_min_size=1, rpn_train_pre_nms=40, rpn_train_post_nms=12, num_sample=8, max_num_gt=4,
    )  # fmt: skip
    net.initialize()
    pixels = indexes("scene", 100, 64, 64, 3)
    pixels[10:45, 15:50] += 150
    image = mx.nd.array(pixels, dtype="float32").transpose((2, 0, 1)).expand_dims(0) / 255
    net(image)
    fill(net)
    compile_(net)
    found = dict(zip(["classes", "scores", "boxes", "masks"], (x.asnumpy() for x in net(image)), strict=True))
    return found | {"learns": _mask_rcnn_learns(net, image)}


def _mask_rcnn_learns(net, image):
    """Whether gluoncv's own training step lowers each loss. It samples regions at random."""
    import mxnet as mx
    from gluoncv.model_zoo.rcnn.mask_rcnn.data_parallel import ForwardBackwardTask
    from gluoncv.model_zoo.rcnn.rpn.rpn_target import RPNTargetGenerator

    mx.random.seed(0)
    np.random.seed(0)
    label, mask = mx.nd.array([[[15, 10, 50, 45, 1]]]), mx.nd.zeros((1, 1, 64, 64))
    mask[:, :, 10:45, 15:50] = 1
    anchors = net.rpn.anchor_generator(mx.nd.zeros((1, 1, 8, 8))).reshape((-1, 4))
    targets = [mx.nd.array(x).expand_dims(0) for x in RPNTargetGenerator(32)(label[0, :, :4], anchors, 64, 64)]
    loss = mx.gluon.loss
    parts = [
        loss.SigmoidBCELoss(),
        loss.HuberLoss(1 / 9),
        loss.SoftmaxCELoss(),
        loss.HuberLoss(),
        loss.SigmoidBCELoss(),
    ]
    trainer = mx.gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.01})
    task, history = ForwardBackwardTask(net, trainer, *parts, amp_enabled=False), []
    for _ in range(20):
        history.append([x.asscalar() for x in task.forward_backward((image, label, mask, *targets))[:5]])
        trainer.step(1)
    return np.array(history[-1])[[0, 2, 4]] < 0.9 * np.array(history[0])[[0, 2, 4]]


def translation(*options):
    """Train Sockeye to copy words, through its commands. Gives its perplexities, and how many it gets right."""
    import mxnet as mx

    def command(module, *arguments):
        with unittest.mock.patch("sys.argv", [module, "--use-cpu", "--quiet", *map(str, arguments)]):
            importlib.import_module(module).main()

    sentences = [" ".join(map(str, words[: 2 + words[0] % 4])) for words in indexes("sentences", 8, 420, 5)]
    pathlib.Path("train").write_text("\n".join(sentences[20:]) + "\n")
    pathlib.Path("test").write_text("\n".join(sentences[:20]) + "\n")
    settings = """
        -s train -t train -vs test -vt test --num-layers 1 --num-embed 32 --transformer-model-size 32
        --transformer-attention-heads 2 --transformer-feed-forward-num-hidden 32 --transformer-dropout-attention 0
        --transformer-dropout-act 0 --transformer-dropout-prepost 0 --max-seq-len 6 --bucket-width 2 --batch-size 40
        --batch-type sentence --initial-learning-rate 0.003 --checkpoint-interval 30 --decode-and-evaluate 0
    """
    command("sockeye.train", *settings.split(), "-o", "blank", "--max-updates", 1, "--no-hybridization")
    start = mx.nd.load("blank/params.best")
    for name, array in start.items():
        if "pos_embedding" not in name:
            array[:] = 1 if name.endswith("gamma") else mx.nd.array(0.1 * drawn(name, *array.shape))
    mx.nd.save("start", start)
    command("sockeye.train", *settings.split(), "-o", "model", "--max-updates", 120, "--params", "start", *options)
    command("sockeye.translate", "-m", "model", "-i", "test", "-o", "out", "--beam-size", 2, "--batch-size", 10)
    perplexities = re.findall(r"perplexity-val=([\d.]+)", pathlib.Path("model/metrics").read_text())
    copied = sum(map(str.__eq__, pathlib.Path("out").read_text().splitlines(), sentences))
    return {"perplexities": np.array(perplexities, float), "copied": np.array(copied)}


PROGRAMS = [bert, awd_lstm, word2vec, graph_attention, einops, gaussian_process, variational_inference, mask_rcnn]


def main():
    os.environ.update(ENVIRONMENT)
    results = {program.__name__: program(lambda block: None) for program in PROGRAMS}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        results["translation"] = translation()
    np.savez_compressed(FIXTURE, **{f"{key}/{name}": x for key, found in results.items() for name, x in found.items()})


if __name__ == "__main__":
    main()
