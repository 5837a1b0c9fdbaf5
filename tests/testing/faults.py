"""Operators with planted faults, and a network to plant them in."""

import linecache
from unittest import mock

import numpy as onp

from autodiff import nd, np
from autodiff import primitives as P
from autodiff.engine.array import NUMPY
from autodiff.engine.operator import operator
from autodiff.gluon import nn
from autodiff.ir.value import Value
from autodiff.primitives.promotion import calls, elementwise
from tests.support import Apply, values


def declared(title, function):
    def body(x: Value) -> Value:
        return function(x)

    return operator(f"_planted_{title}", NUMPY, title=title, registered=False)(body)


@mock.patch.dict(P.PRIMITIVES)  # other tests check every primitive that is listed there
def unlisted(name, evaluate, kernel, slope):
    return elementwise(name, evaluate, calls(kernel), lambda grad, out, x: [grad * slope(x)], domain="real")


def sine(name, kernel="sin", slope=P.cos):
    return unlisted(name, onp.sin, kernel, slope)


# The first two are right in NumPy and wrong once compiled; the others have wrong derivatives either way.
_miscompiled = sine("miscompiled_sine", kernel="tanh")
_miscompiled_cosine = unlisted("miscompiled_cosine", onp.cos, "cosh", lambda x: -P.sin(x))
_flat_cosine = unlisted("flat_cosine", onp.cos, "cos", lambda x: 0)
bad_forward = declared("bad_forward", _miscompiled)
bad_backward = declared("bad_backward", sine("sine_with_miscompiled_slope", slope=_miscompiled_cosine))
slightly_bad = declared("slightly_bad", lambda x: x + 0.02 * _miscompiled(x))
bad_slope = declared("bad_slope", sine("sine_with_steep_slope", slope=lambda x: 1.001 * P.cos(x)))
bad_curvature = declared("bad_curvature", sine("sine_with_flat_slope", slope=_flat_cosine))


class Host(nn.HybridBlock):
    """`function` between layers, with a branch round it, in either dialect."""

    def __init__(self, function=np.sin):
        super().__init__()
        self.body = nn.HybridSequential()
        self.body.add(nn.Dense(5), nn.BatchNorm(), nn.Dropout(0.2))
        self.middle, self.head = Apply(function), nn.Dense(2)
        self.initialize()

    def forward(self, x):
        hidden = self.body(x)
        changed = self.middle(hidden.as_np_ndarray())
        return self.head(hidden + (changed if isinstance(x, np.ndarray) else changed.as_nd_ndarray()))


class Legacy(nn.HybridBlock):
    """Gluon 1.x's style, with nested arguments and results, and indexes kept as floats."""

    def __init__(self):
        super().__init__()
        with self.name_scope():
            self.embedding, self.dense = nn.Embedding(6, 3), nn.Dense(3)
            self.scale = self.params.get("scale", shape=(1, 3))
        self.initialize()

    def hybrid_forward(self, F, tokens, pair, scale):
        hidden = F.Dropout(self.embedding(tokens).sum(axis=1) + self.dense(pair[0]), p=0.3)
        return F.broadcast_mul(hidden, scale), [F.tanh(pair[1]), F.argmax(hidden, axis=1)]

    @staticmethod
    def inputs():
        return nd.array([[1, 5], [2, 0], [3, 3]]), [nd.array(values(3, 4)), nd.array(values(3, 2))]


def batch(F=np):
    return F.array(values(6, 4))


def line_of(culprit):
    return linecache.getline(*culprit.source).strip()
