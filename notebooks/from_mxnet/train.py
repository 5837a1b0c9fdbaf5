"""Train a small network on the digits with MXNet 1.x, and save it: `python train.py FOLDER`.

MXNet 1.9.1 ran this script to write the other files in this folder.
"""

import sys
from pathlib import Path

import mxnet as mx
import numpy
from mxnet import autograd, gluon
from mxnet.gluon import nn

DIGITS = Path(__file__).resolve().parents[2] / "autodiff/demo/digits.csv.gz"


class Net(gluon.HybridBlock):
    """Two convolutions and a dense layer."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.first = nn.Conv2D(8, 3, padding=1, use_bias=False)
            self.norm = nn.BatchNorm()
            self.second = nn.Conv2D(16, 3, padding=1)
            self.output = nn.Dense(10)

    def hybrid_forward(self, F, x):
        """Scores for rows of 64 pixels."""
        x = F.relu(self.norm(self.first(F.reshape(x, (0, 1, 8, 8)))))
        x = F.Pooling(F.relu(self.second(x)), kernel=(2, 2), stride=(2, 2), pool_type="max")
        return self.output(x)


def load_digits():
    """Pixels and labels: the first 1,500 to train on, and the rest to test with."""
    table = mx.nd.array(numpy.loadtxt(DIGITS, delimiter=","))
    return [(rows[:, :64] / 16, rows[:, 64]) for rows in (table[:1500], table[1500:])]


def main(folder):
    """Train, and save the graph, the parameters and the scores of the test images."""
    mx.random.seed(0)
    numpy.random.seed(0)
    train, (pixels, labels) = load_digits()
    net = Net(prefix="net_")
    net.initialize(mx.init.Xavier())
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.005})
    loss_of = gluon.loss.SoftmaxCrossEntropyLoss()
    for epoch in range(5):
        for x, y in gluon.data.DataLoader(gluon.data.ArrayDataset(*train), 50, shuffle=True):
            with autograd.record():
                loss = loss_of(net(x), y)
            loss.backward()
            trainer.step(len(x))
        accuracy = (net(pixels).argmax(axis=1) == labels).mean().asscalar()
        print(f"epoch {epoch}: test accuracy {accuracy:.3f}")
    net.export(f"{folder}/digits")
    mx.nd.save(f"{folder}/scores.nd", [net(pixels)])


if __name__ == "__main__":
    main(sys.argv[1])
