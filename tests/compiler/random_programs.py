"""Seeded random programs of primitives, with inputs for them."""

import math
import random

import numpy as np

import autodiff as mx
from autodiff import primitives as P
from autodiff.primitives.program import Program

SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 64, 130]
MOST_ELEMENTS = 40_000


class Builder:
    def __init__(self, seed, dtype="float64"):
        self.random, self.data, self.dtype = random.Random(seed), np.random.default_rng(seed), np.dtype(dtype)
        self.inputs, self.arrays, self.values = [], [], []

    def shape(self):
        return [
            0 if self.random.random() < 0.02 else self.random.choice(SIZES) for _ in range(self.random.randint(0, 4))
        ]

    def new(self, shape, bound=None):
        if math.prod(shape) > MOST_ELEMENTS:
            raise mx.MXNetError("too large")
        data = (
            self.data.normal(size=shape).astype(self.dtype) if bound is None else self.data.integers(bound, size=shape)
        )
        self.arrays.append(np.asarray(data))
        self.inputs.append(P.placeholder(tuple(shape), self.arrays[-1].dtype))
        return self.inputs[-1]

    def axis(self, x):
        return self.random.randrange(max(x.ndim, 1))

    def partner(self, x):
        same = [y for y in self.values if y.shape == x.shape]
        if self.random.random() < 0.6:
            return self.random.choice(same or [x])
        return self.new([self.random.choice([1, size, size]) for size in x.shape[self.random.randint(0, x.ndim) :]])

    def slices(self, x):
        bound = lambda: self.random.choice([None, None, 1, 2, -1])  # noqa: E731
        return {self.axis(x): slice(bound(), bound(), self.random.choice([1, 1, 2, -1])) for _ in range(2)}

    def windows(self, rank):
        r = self.random
        usual = [P.Window(3, 1, 1, 1)] * rank
        other = [
            P.Window(r.randint(1, 3), r.randint(1, 3), r.randint(0, 2), r.randint(0, 2), r.randint(1, 2)) for _ in usual
        ]
        return r.choice([usual, other, other])

    def unary(self, x):
        return self.random.choice([P.tanh, P.relu, P.sigmoid, P.negative, P.gelu, P.sin, lambda x: x * 0.3 + 2])(x)

    def binary(self, x):
        choose = lambda x, y: P.where(x > y + 0.123, x, y * 2)  # noqa: E731
        return self.random.choice([P.add, P.subtract, P.multiply, choose])(x, self.partner(x))

    def reduce(self, x):
        axes = [axis for axis in range(x.ndim) if self.random.random() < 0.5]
        return self.random.choice([P.reduce_sum, P.reduce_mean])(x, axes, self.random.random() < 0.5) if x.size else x

    def extreme(self, x):
        return P.reduce_max(x + self.new(x.shape), self.axis(x), self.random.random() < 0.5)

    def transpose(self, x):
        return P.transpose(x, self.random.sample(range(x.ndim), x.ndim))

    def reshape(self, x):
        edge = self.random.randint(0, x.ndim)
        return P.reshape(x, self.random.choice([x.shape[::-1], (math.prod(x.shape[:edge]), *x.shape[edge:]), (-1, 2)]))

    def slice(self, x):
        return P.sliced(x, self.slices(x))

    def broadcast(self, x):
        return P.broadcast_to(x, (self.random.choice([2, 9]), *x.shape))

    def pad(self, x):
        return P.pad(x, [(self.random.randint(-1, 2), self.random.randint(0, 1)) for _ in x.shape], 0.5)

    def join(self, x):
        return P.concatenate([x, P.broadcast_to(self.partner(x), x.shape), x], self.axis(x))

    def gates(self, x):
        first, second = P.split(x, 2, self.axis(x))
        return P.tanh(first) * second

    def overwrite(self, x):
        region = P.region(P.spans_of(x.shape, self.slices(x)))
        return P.place(x, [(P.tanh(region.of(x)), region)], self.random.random() < 0.5)

    def normalize(self, x):
        if self.random.random() < 0.5:
            return self.random.choice([P.softmax, P.log_softmax])(x, self.axis(x))
        return P.standardize(x, {self.axis(x), self.axis(x)}, 0.1)[0] if x.size else x

    def matmul(self, x):
        shape = [*x.shape[:-2][: self.random.choice([0, 9])], *x.shape[-1:], self.random.choice(SIZES)]
        weight = (
            self.new(shape)
            if self.random.random() < 0.5
            else P.swapaxes(self.new([*shape[:-2], *shape[:-3:-1]]), -1, -2)
        )
        return P.matmul(x, self.random.choice([weight, weight, P.swapaxes(x, -1, -2)])) * 0.2

    def take(self, x):
        axis = self.axis(x)
        size = x.shape[mx.core.axes.normalize_axis(axis, x.ndim)]
        shape = [self.random.choice([1, extent] if at != axis else [1, 5, 20]) for at, extent in enumerate(x.shape)]
        index = P.as_index(self.new(shape, size), size) if size else P.iota(0)
        taken = P.gather(x, index, axis)
        return self.random.choice(
            [taken, P.scatter(x, index, P.tanh(taken) * self.new(taken.shape), axis, self.random.random() < 0.5)]
        )

    def convolve(self, x):
        groups = self.random.choice([1, 1, 1, x.shape[1] if x.ndim > 2 and x.shape[1] else 1, 2])
        moves = self.windows(max(x.ndim - 2, 1))
        channels = x.shape[1] // groups if x.ndim > 1 else 1
        weight = self.new([groups * self.random.choice([1, 2, 9, 16]), channels, *[move.size for move in moves]])
        return P.convolve(x, weight, moves, groups) * 0.2

    def pool(self, x):
        moves = [move._replace(before=0, after=0) for move in self.windows(max(min(x.ndim, 2), 1))]
        return self.random.choice([P.max_pool, P.sum_pool])(x + self.new(x.shape), moves) if x.ndim else x

    def scan(self, x):
        if x.ndim < 2 or x.shape[0] > 9:
            return x
        weight, gain = self.new([x.shape[-1]] * 2), self.new(x.shape[-1:])

        def step(states, items):
            hidden = P.tanh(P.linear(states[0], weight) * 0.2 + items[0] * P.sigmoid(gain))
            return [hidden, states[0] + states[1]], [hidden, hidden * states[1]]

        start = [self.new(x.shape[1:]), P.full(x.shape[1:], 1, x.dtype)]
        last, emitted = P.scan(step, start, [x], reverse=self.random.random() < 0.5)
        return self.random.choice([*last, *emitted, emitted[0] + last[1]])

    def build(self):
        kinds = [
            self.unary,
            self.binary,
            self.binary,
            self.reduce,
            self.extreme,
            self.transpose,
            self.reshape,
            self.slice,
        ]
        kinds += [
            self.broadcast,
            self.pad,
            self.join,
            self.gates,
            self.overwrite,
            self.normalize,
            self.matmul,
            self.take,
        ]
        kinds += [self.convolve, self.convolve, self.pool, self.scan]
        length = self.random.randint(2, 9)
        while len(self.values) < length:
            try:
                source = self.random.choice(self.values[-3:]) if self.values else None
                value = self.random.choice(kinds)(source) if self.values else self.new(self.shape())
            except mx.MXNetError:
                continue
            self.values += [value] if value.size <= MOST_ELEMENTS else []
        return Program(self.inputs, [self.values[-1], self.random.choice(self.values)]), self.arrays
