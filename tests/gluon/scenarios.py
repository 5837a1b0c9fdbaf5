"""Blocks and their inputs, for which tools/record_gluon.py records MXNet's answers. `mx` is MXNet or this library."""

import hashlib
import json
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


def wave(*shape, phase=0.0):
    """Values between -1 and 1 that are the same on every NumPy version."""
    return np.sin(np.arange(1.0, np.prod(shape) + 1) ** 1.5 + phase).reshape(shape).astype("float32")


def fixed(values):
    """An input that has no gradient."""
    return Fixed(np.array(values, "float32"))


class Fixed(NamedTuple):
    values: np.ndarray


class Case(NamedTuple):
    make: Callable  # from `mx.gluon`
    inputs: tuple
    call: Callable = lambda block, *inputs: block(*inputs)
    gradients: bool = True


def case(make, *inputs, **options):
    return Case(make, inputs, **options)


def holding(container, *blocks):
    for block in blocks:
        container.add(block)
    return container


def unrolled(make, x=None, *more, length=3, **options):
    def call(cell, x, valid_length=None):
        return cell.unroll(length, x, valid_length=valid_length, **options)

    return case(make, wave(2, 3, 4) if x is None else x, *more, call=call)


def with_states(layer, x, *states):
    return layer(x, list(states))


LINE, IMAGE, VOLUME, STEPS = wave(2, 4, 5), wave(2, 4, 5, 4), wave(1, 2, 3, 4, 3), wave(3, 2, 4)
PRED, TARGET, WEIGHTS = 2 * wave(3, 4), fixed(wave(3, 4, phase=1)), fixed([[1], [0], [2.5]])
SIGNS, BITS = fixed(np.sign(TARGET.values)), fixed(TARGET.values > 0)
SHARES = fixed(abs(TARGET.values) / abs(TARGET.values).sum(1, keepdims=True))
COUNTS, LENGTHS = fixed(np.arange(1, 13).reshape(3, 4) % 4 + 1), fixed([3, 2])

LAYERS = {
    "dense": case(lambda g: g.nn.Dense(3, "tanh"), LINE),
    "dense_last_axis": case(lambda g: g.nn.Dense(3, use_bias=False, flatten=False), LINE),
    "embedding": case(lambda g: g.nn.Embedding(4, 3), fixed([[0, 3], [3, 1]])),
    "flatten": case(lambda g: g.nn.Flatten(), LINE),
    "lambda": case(lambda g: g.nn.HybridLambda(lambda F, x: F.tanh(x) * 2), PRED),
    "named_lambda": case(lambda g: g.nn.HybridLambda("tanh"), PRED),
    "concurrent": case(
        lambda g: holding(g.contrib.nn.HybridConcurrent(1), g.nn.Dense(2), g.contrib.nn.Identity()), PRED
    ),
    "softsign": case(lambda g: g.nn.Activation("softsign"), PRED),
    "leaky_relu": case(lambda g: g.nn.LeakyReLU(0.1), PRED),
    "prelu": case(lambda g: g.nn.PReLU(in_channels=4), LINE),
    "elu": case(lambda g: g.nn.ELU(0.5), PRED),
    # MXNet's gradient of SELU is wrong for negative inputs.
    "selu": case(lambda g: g.nn.SELU(), PRED, gradients=False),
    "gelu": case(lambda g: g.nn.GELU(), PRED),
    "swish": case(lambda g: g.nn.Swish(2), PRED),
    "conv1d": case(lambda g: g.nn.Conv1D(3, 2, 1, 1, 2, activation="relu"), LINE),
    "conv2d": case(lambda g: g.nn.Conv2D(6, (3, 2), (2, 1), (1, 0), groups=2, use_bias=False), IMAGE),
    "conv3d": case(lambda g: g.nn.Conv3D(2, 2, in_channels=2), VOLUME),
    "conv1d_transpose": case(lambda g: g.nn.Conv1DTranspose(3, 3, 2, 1, 1), LINE),
    "conv2d_transpose": case(lambda g: g.nn.Conv2DTranspose(2, 2, 2, 0, (1, 0), 1, 2, in_channels=4), IMAGE),
    "max_pool1d": case(lambda g: g.nn.MaxPool1D(2, None, 0, "NCW", True), LINE),
    "max_pool2d": case(lambda g: g.nn.MaxPool2D(3, 2, 1), IMAGE),
    "max_pool3d": case(lambda g: g.nn.MaxPool3D(2, 2, 0, True), VOLUME),
    "avg_pool1d": case(lambda g: g.nn.AvgPool1D(3, 1, 1, "NCW", False, False), LINE),
    "avg_pool2d": case(lambda g: g.nn.AvgPool2D(3, 2, 1, False, "NCHW"), IMAGE),
    "avg_pool3d": case(lambda g: g.nn.AvgPool3D(), VOLUME),
    **{
        f"global_{kind.lower()}_pool{axes}d": case(lambda g, name=f"Global{kind}Pool{axes}D": getattr(g.nn, name)(), x)
        for kind in ("Max", "Avg")
        for axes, x in enumerate([LINE, IMAGE, VOLUME], 1)
    },
    "reflection_pad": case(lambda g: g.nn.ReflectionPad2D(2), IMAGE),
    "pixel_shuffle1d": case(lambda g: g.contrib.nn.PixelShuffle1D(2), LINE),
    "pixel_shuffle2d": case(lambda g: g.contrib.nn.PixelShuffle2D((2, 3)), wave(1, 12, 2, 2)),
    "pixel_shuffle3d": case(lambda g: g.contrib.nn.PixelShuffle3D((2, 3, 2)), wave(1, 24, 1, 2, 2)),
    "batch_norm": case(lambda g: g.nn.BatchNorm(), LINE),
    "batch_norm_unscaled": case(lambda g: g.nn.BatchNorm(2, scale=False), LINE, gradients=False),
    "batch_norm_uncentered": case(lambda g: g.nn.BatchNorm(2, center=False), LINE),
    "batch_norm_global": case(lambda g: g.nn.BatchNorm(use_global_stats=True), LINE),
    "batch_norm_relu": case(lambda g: g.nn.BatchNormReLU(), IMAGE, gradients=False),
    "sync_batch_norm": case(lambda g: g.contrib.nn.SyncBatchNorm(4, 1), IMAGE),
    "layer_norm": case(lambda g: g.nn.LayerNorm(1, 0.01), LINE),
    "instance_norm": case(lambda g: g.nn.InstanceNorm(), IMAGE),
    "instance_norm_last": case(lambda g: g.nn.InstanceNorm(2, scale=True), LINE),
    "group_norm": case(lambda g: g.nn.GroupNorm(2), LINE),
    "rnn": case(lambda g: g.rnn.RNN(2, 2, "tanh"), STEPS),
    "gru": case(lambda g: g.rnn.GRU(2, layout="NTC"), STEPS, wave(1, 3, 2), call=with_states),
    "lstm": case(lambda g: g.rnn.LSTM(2, 2, bidirectional=True), STEPS, *wave(2, 4, 2, 2), call=with_states),
    "lstm_projected": case(lambda g: g.rnn.LSTM(3, projection_size=2), STEPS, gradients=False),
}

CELLS = {
    "rnn_cell": unrolled(lambda g: g.rnn.RNNCell(2, "relu")),
    "lstm_cell": unrolled(lambda g: g.rnn.LSTMCell(2), STEPS, layout="TNC", merge_outputs=True),
    "lstm_cell_step": case(
        lambda g: g.rnn.LSTMCell(2, activation="softsign", recurrent_activation="tanh"),
        PRED,
        *wave(2, 3, 2),
        call=with_states,
    ),
    "gru_cell": unrolled(lambda g: g.rnn.GRUCell(2), None, LENGTHS),
    "gru_cell_once": unrolled(lambda g: g.rnn.GRUCell(2), wave(2, 1, 4), length=1),
    "lstmp_cell": unrolled(lambda g: g.contrib.rnn.LSTMPCell(3, 2)),
    "stack": unrolled(
        lambda g: holding(g.rnn.SequentialRNNCell(), g.rnn.GRUCell(2), g.rnn.DropoutCell(0), g.rnn.RNNCell(2))
    ),
    "stack_step": case(
        lambda g: holding(g.rnn.HybridSequentialRNNCell(), g.rnn.RNNCell(2), g.rnn.ResidualCell(g.rnn.RNNCell(2))),
        PRED,
        *wave(2, 3, 2),
        call=with_states,
    ),
    "residual": unrolled(lambda g: g.rnn.ResidualCell(g.rnn.RNNCell(4)), None, LENGTHS, merge_outputs=False),
    "bidirectional": unrolled(lambda g: g.rnn.BidirectionalCell(g.rnn.RNNCell(2), g.rnn.RNNCell(3))),
    "bidirectional_padded": unrolled(
        lambda g: g.rnn.BidirectionalCell(g.rnn.RNNCell(2), g.rnn.RNNCell(3)), None, LENGTHS, merge_outputs=True
    ),
    "zoneout": unrolled(lambda g: g.rnn.ZoneoutCell(g.rnn.RNNCell(2))),
    "variational": unrolled(lambda g: g.contrib.rnn.VariationalDropoutCell(g.rnn.RNNCell(2))),
    **{
        f"conv{axes}d_{rule.lower()}_cell": unrolled(
            lambda g, name=f"Conv{axes}D{rule}Cell", shape=shape: getattr(g.contrib.rnn, name)(shape, 2, 2, 3, 1, 2),
            wave(1, 2, *shape),
            length=2,
        )
        for rule in ("RNN", "LSTM", "GRU")
        for axes, shape in enumerate([(2, 3), (1, 2, 3), (1, 2, 1, 2)], 1)
    },
}

LOSSES = {
    "l2": case(lambda g: g.loss.L2Loss(3), PRED, fixed(wave(12, phase=2)), WEIGHTS),
    "l2_vector": case(lambda g: g.loss.L2Loss(), wave(3), fixed(wave(3, 1, phase=2))),
    "l1": case(lambda g: g.loss.L1Loss(batch_axis=1), PRED, TARGET),
    "huber": case(lambda g: g.loss.HuberLoss(0.8), PRED, TARGET),
    "hinge": case(lambda g: g.loss.HingeLoss(0.5), PRED, SIGNS),
    "squared_hinge": case(lambda g: g.loss.SquaredHingeLoss(), PRED, SIGNS, WEIGHTS),
    "logistic": case(lambda g: g.loss.LogisticLoss(), PRED, SIGNS),
    "logistic_binary": case(lambda g: g.loss.LogisticLoss(2, label_format="binary"), PRED, BITS),
    "bce": case(lambda g: g.loss.SigmoidBCELoss(), PRED, BITS, WEIGHTS, fixed([[1, 2, 3, 4]])),
    "bce_from_sigmoid": case(lambda g: g.loss.SigmoidBCELoss(True), SHARES.values, BITS, WEIGHTS, COUNTS),
    "cross_entropy": case(lambda g: g.loss.SoftmaxCELoss(weight=2), PRED, fixed([0, 3, 1]), WEIGHTS),
    "cross_entropy_axis": case(lambda g: g.loss.SoftmaxCELoss(1), STEPS, BITS),
    "cross_entropy_dense": case(lambda g: g.loss.SoftmaxCELoss(sparse_label=False, from_logits=True), PRED, SHARES),
    "kl": case(lambda g: g.loss.KLDivLoss(), PRED, SHARES),
    "kl_scores": case(lambda g: g.loss.KLDivLoss(False), PRED, SHARES, WEIGHTS),
    "triplet": case(lambda g: g.loss.TripletLoss(weight=2), PRED, TARGET.values, wave(3, 4, phase=0.5)),
    "poisson": case(lambda g: g.loss.PoissonNLLLoss(compute_full=True), PRED, COUNTS, WEIGHTS, gradients=False),
    "poisson_rates": case(lambda g: g.loss.PoissonNLLLoss(from_logits=False), SHARES.values, COUNTS),
    "cosine": case(lambda g: g.loss.CosineEmbeddingLoss(margin=0.1), PRED, TARGET.values, fixed([1, -1, -1]), WEIGHTS),
    "sdml": case(lambda g: g.loss.SDMLLoss(), wave(3, 4), TARGET.values),
    "ctc": case(lambda g: g.loss.CTCLoss(), wave(2, 4, 3), fixed([[0, 1], [1, -1]])),
    "ctc_lengths": case(
        lambda g: g.loss.CTCLoss("TNC", "TN", 2), wave(4, 2, 3), fixed([[0, 1], [0, 0]]), fixed([4, 2]), fixed([2, 1])
    ),
}


def _small(architecture, unit):
    def make(g):
        vision = g.model_zoo.vision
        return getattr(vision, architecture)(getattr(vision, unit), [1, 1], [4, 4, 8], 3, thumbnail=True)

    return case(make, wave(2, 3, 4, 4), gradients=False)


MODELS = {"resnet_v1": _small("ResNetV1", "BottleneckV1"), "resnet_v2": _small("ResNetV2", "BasicBlockV2")}

V1 = LAYERS | CELLS | LOSSES | MODELS
V2 = LOSSES | {"group_norm": LAYERS["group_norm"]}


def leaves(value):
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list | tuple) else [value]


def build(mx, case):
    """The case's block, whose every parameter will have values that follow from its shape."""

    class Wave(mx.init.Initializer):
        def _init_weight(self, name, array):
            values = wave(*array.shape, phase=len(name.rpartition("_")[2])) / 2
            array[:] = values + name.endswith("var")

    with mx.name.NameManager():
        block = case.make(mx.gluon)
    for parameter in block.collect_params().values():
        parameter.initialize(Wave())
    return block


def run(mx, array, block, case, call):
    """The results of `call(*inputs)` in training, then the gradients of the inputs and the parameters."""
    inputs = [array(x.values if isinstance(x, Fixed) else x) for x in case.inputs]
    variables = [x for x, given in zip(inputs, case.inputs, strict=True) if not isinstance(given, Fixed)]
    if not case.gradients:
        return leaves(call(*inputs))
    for variable in variables:
        variable.attach_grad()
    with mx.autograd.record():
        outputs = leaves(call(*inputs))
        total = sum((y * array(wave(*y.shape, phase=index))).sum() for index, y in enumerate(outputs))
    total.backward()
    parameters = block.collect_params().values()
    return outputs + [x.grad for x in variables] + [p.data() if p.grad_req == "null" else p.grad() for p in parameters]


def names(block):
    """What the block and its parameters are called, in programs and in files."""
    described = [[name, list(p.shape), p.grad_req] for name, p in block.collect_params().items()]
    return json.dumps([block.name, described, list(block._collect_params_with_prefix())])


def blueprint(mx, name):
    """A digest of a zoo model's names, and of the name and shape of every value in its graph."""
    with mx.name.NameManager():
        net = mx.gluon.model_zoo.vision.get_model(name)
        graph = net(mx.sym.var("data"))
    shapes = graph.get_internals().infer_shape(data=(1, 3, 299, 299) if "inception" in name else (1, 3, 224, 224))[1]
    values = [[key, list(shape)] for key, shape in zip(graph.get_internals().list_outputs(), shapes, strict=True)]
    return hashlib.sha256(json.dumps([names(net), sorted(values)]).encode()).hexdigest()


ZOO = [
    "alexnet", "densenet121", "inceptionv3", "mobilenet0.75", "mobilenetv2_0.5", "resnet18_v1", "resnet18_v2",
    "resnet50_v1", "resnet50_v2", "squeezenet1.0", "squeezenet1.1", "vgg11", "vgg13_bn",
]  # fmt: skip
