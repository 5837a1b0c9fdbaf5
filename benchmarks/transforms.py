#!/usr/bin/env python3
"""Race `jit` of function transforms against `jax.jit` of the same ones. Both run the same code, on small networks.

    transforms.py --autodiff PY --torch PY --jax PY [--only hessian] [--goal 1.0]

PyTorch runs `torch.func` eagerly. `pinn-step` is a whole Adam step on the arena's physics-informed loss.
"""

import importlib
import itertools
import sys

import driver
from race import Race

PER_EXAMPLE, SMALL, PINN = (32, 64, 64, 10), (16, 32, 32, 1), (2, 64, 64, 64, 64, 1)


def network(xp, weights, x):
    for at in range(0, len(weights), 2):
        x = (xp.tanh(x) if at else x) @ weights[at] + weights[at + 1]
    return x


def per_example_gradients(xp, func, make):
    def loss(weights, x, y):
        return ((network(xp, weights, x) - y) ** 2).sum()

    return func.vmap(func.grad(loss), (None, 0, 0)), [make.weights(PER_EXAMPLE), make(64, 32), make(64, 10)]


def hessian(xp, func, make):
    def of_input(weights, x):
        return [func.hessian(lambda x: network(xp, weights, x).sum())(x)]

    return of_input, [make.weights(SMALL), make(16)]


def hessian_vector_product(xp, func, make):
    def product(weights, direction, x, y):
        gradient = func.grad(lambda weights: ((network(xp, weights, x) - y) ** 2).mean())
        return func.jvp(gradient, (weights,), (direction,))[1]

    return product, [make.weights(PER_EXAMPLE), make.weights(PER_EXAMPLE), make(128, 32), make(128, 10)]


def pinn_step(xp, func, make):
    def loss(weights, x, t, edge, edge_u):
        def u(x, t):
            return network(xp, weights, xp.concatenate([x, t], axis=1))

        def slopes(x, t):
            return func.grad(lambda x, t: u(x, t).sum(), (0, 1))(x, t)

        u_x, u_t = slopes(x, t)
        u_xx = func.grad(lambda x: slopes(x, t)[0].sum())(x)
        misfit = network(xp, weights, edge) - edge_u
        return ((u_t + u(x, t) * u_x - 0.1 * u_xx) ** 2).mean() + (misfit**2).mean()

    def step(weights, means, roots, *batch):
        grads = func.grad(loss)(weights, *batch)
        means = [0.9 * m + 0.1 * g for m, g in zip(means, grads, strict=True)]
        squares = [0.999 * r * r + 0.001 * g * g for r, g in zip(roots, grads, strict=True)]
        moved = [w - 0.001 * m / (xp.sqrt(v) + 1e-8) for w, m, v in zip(weights, means, squares, strict=True)]
        return [*means, *squares, *moved]

    return step, [*[make.weights(PINN) for _ in range(3)], make(2048, 1), make(2048, 1), make(256, 2), make(256, 1)]


WORKLOADS = {
    "per-example": per_example_gradients,
    "hessian": hessian,
    "hessian-vector": hessian_vector_product,
    "pinn-step": pinn_step,
}


class Maker:
    """Hands the same arrays to every library."""

    def __init__(self, array):
        self.array, self.random = array, importlib.import_module("numpy").random.default_rng(0)

    def __call__(self, *shape, scale=1.0):
        return self.array(scale * self.random.standard_normal(shape, "float32"))

    def weights(self, widths):
        return [x for m, n in itertools.pairwise(widths) for x in (self(m, n, scale=m**-0.5), self(n, scale=0.1))]


class Transforms(Race):
    libraries = ("autodiff", "torch", "jax")
    apart = ()

    def contenders(self):
        return dict.fromkeys(WORKLOADS, ("torch", "jax", "autodiff"))

    def prepare(self, contender, name, folder):
        library, numpy = importlib.import_module(contender), importlib.import_module("numpy")
        if contender == "torch":
            function, arguments = WORKLOADS[name](library, library.func, Maker(library.tensor))
        else:
            xp = importlib.import_module(f"{contender}.numpy")
            function, arguments = WORKLOADS[name](xp, library, Maker(xp.array))
            function = library.jit(function)
        read = numpy.asarray if contender != "torch" else library.Tensor.numpy
        return lambda: float(read(function(*arguments)[0]).flat[1])


if __name__ == "__main__":
    sys.exit(driver.main(Transforms(), __doc__))
