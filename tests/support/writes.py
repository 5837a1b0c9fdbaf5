"""The ways in which an array can be written in place."""

import numpy as onp

import autodiff as mx
from autodiff import autograd, gluon, np
from tests.support import compiled


def trained(array):
    mx.optimizer.get_updater(mx.optimizer.SGD())(0, array.copy(), array)


def given_a_gradient(array):
    x = np.ones(array.shape)
    autograd.mark_variables(x, array)
    with autograd.record():
        y = compiled(lambda x: x * 7)(x)
    y.backward()


WRITES = {
    "whole": lambda x: x.__setitem__(..., 7),
    "view": lambda x: x[1].__setitem__(..., 7),
    "mask": lambda x: x.__setitem__(x > 0, 7),
    "in place": lambda x: x.__imul__(7.0),
    "out": lambda x: np.exp(x, out=x),
    "shared": lambda x: onp.asarray(x, copy=False).fill(7),
    "clipped": lambda x: gluon.utils.clip_global_norm([x], 0.1),
    "optimizer": trained,
    "backward": given_a_gradient,
}
