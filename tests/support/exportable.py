"""Blocks whose exports serve any batch size, with the shape of an input. MXNet runs them in tools/check_exports.py."""

import numpy as np

import autodiff as mx
from autodiff.gluon import HybridBlock, Parameter, nn, rnn
from tests.support import Apply


def chain(*layers):
    net = nn.HybridSequential()
    net.add(*layers)
    return net


class Unrolled(HybridBlock):
    def __init__(self):
        super().__init__()
        self.cell = rnn.GRUCell(2)

    def hybrid_forward(self, F, x):
        return self.cell.unroll(3, x, merge_outputs=True)[0]


class Affine(HybridBlock):
    """In Gluon 2.0's style, with a captured array and a constant."""

    def __init__(self, with_input=False):
        super().__init__()
        self.with_input = with_input
        self.weight, self.offset = Parameter("weight", shape=(3,)), np.arange(3, dtype="float32")

    def forward(self, x):
        y = x * self.weight.data(x.device) + self.offset
        y = (y - y.detach() / 2).astype(x.dtype)
        return (y.sum(axis=x.ndim - 1), x) if self.with_input else y


def convolutional():
    first = [nn.Conv2D(4, 3, padding=1, groups=2), nn.BatchNorm(), nn.PReLU(), nn.MaxPool2D(ceil_mode=True)]
    return chain(*first, nn.Conv2DTranspose(2, 2, 2), nn.InstanceNorm(), nn.GlobalAvgPool2D(), nn.Flatten())


BLOCKS = {
    "dense": (lambda: chain(nn.Dense(4, "relu"), nn.Dropout(0.5), nn.LayerNorm(), nn.GELU(), nn.Dense(2)), (2, 3)),
    "convolutional": (convolutional, (2, 2, 5, 5)),
    "lstm": (lambda: rnn.LSTM(2, 2, "NTC", bidirectional=True), (2, 4, 3)),
    "unrolled": (Unrolled, (2, 3, 4)),
    "twins": (lambda: chain(Affine(), Affine(with_input=True)), (2, 3)),
    "indexed": (lambda: Apply(lambda x: x[:, -1, None, ::-2] + x[..., 1:, 0].reshape((-1, 1, 2))), (2, 3, 4)),
    "gathered": (lambda: Apply(lambda x: x[:, [2, -3], 1:]), (2, 3, 4)),
    "picked": (lambda: Apply(lambda x: mx.gluon.loss.SoftmaxCrossEntropyLoss()(x, x[:, 0] * 0)), (2, 3)),
}
