"""Small networks, and their training on any devices."""

import numpy as onp

import autodiff as mx
from autodiff import autograd, gluon, np, npx
from autodiff.gluon import nn
from tests.support import values


class Attention(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv, self.out = nn.LayerNorm(), nn.Dense(48, flatten=False), nn.Dense(16, flatten=False)

    def forward(self, x):
        q, k, v = (y.reshape(*x.shape[:2], 2, 8).swapaxes(1, 2) for y in np.split(self.qkv(self.norm(x)), 3, 2))
        mixed = npx.softmax(q @ k.swapaxes(2, 3)) @ v
        return x + self.out(mixed.swapaxes(1, 2).reshape(x.shape))


def convolutions():
    first = [nn.Conv2D(8, 3, padding=1, use_bias=False), nn.BatchNorm(), nn.PReLU(), nn.MaxPool2D(3, 2, 1)]
    return [*first, nn.Conv2D(8, 3, groups=8), nn.Conv2D(6, 2, 2, groups=2), nn.Conv2DTranspose(4, 3, 2)]


NETWORKS = {
    "mlp": (lambda: [nn.Dense(32, "relu"), nn.Dropout(0.2), nn.Dense(16, "tanh")], values(8, 20)),
    "convnet": (convolutions, values(8, 3, 12, 12)),
    "lstm": (lambda: [gluon.rnn.LSTM(12, layout="NTC", bidirectional=True)], values(8, 5, 6)),
    "transformer": (lambda: [nn.Embedding(30, 16), Attention(), nn.GELU()], onp.arange(8 * 12).reshape(8, 12) % 30),
}


LABELS = onp.arange(8) % 4


def build(name, devices, hybridize=True):
    npx.set_np()
    mx.random.seed(0)
    net = nn.HybridSequential()
    net.add(*NETWORKS[name][0](), nn.Dense(4))
    net.initialize(mx.init.Xavier(), ctx=devices)
    net.hybridize(hybridize, strict=True)
    return net


def train(net, name, trainer, steps, clip=None):
    devices, losses = next(iter(net.collect_params().values())).list_ctx(), []
    parts = [gluon.utils.split_and_load(x, devices) for x in (NETWORKS[name][1], LABELS)]
    for _ in range(steps):
        with autograd.record():
            each = [gluon.loss.SoftmaxCELoss()(net(x), y) for x, y in zip(*parts, strict=True)]
        autograd.backward(each)
        if clip:
            losses.append(gluon.utils.clip_global_norm([x.grad() for x in net.collect_params().values()], clip))
        trainer.step(len(LABELS))
        losses.append(sum(x.sum().item() for x in each))
    return onp.array(losses, "float32")


def trained(name, devices, hybridize=True, optimizer="sgd", steps=6, clip=None, **options):
    """The losses, and then the parameters."""
    net = build(name, devices, hybridize)
    losses = train(net, name, gluon.Trainer(net.collect_params(), optimizer, options), steps, clip)
    return [losses, *[x.list_data()[-1].asnumpy() for x in net.collect_params().values()]]
