"""Repeatable inputs."""

import numpy as np


def values(*shape, seed=0, dtype="float32"):
    """Distinct values of both signs with sizes in 0.2 to 1.5, so that no kink or tie is near."""
    random = np.random.default_rng([seed, *shape])
    sizes = random.permutation(np.linspace(0.2, 1.5, int(np.prod(shape)) + 2)[1:-1]).reshape(shape)
    return np.asarray((sizes + random.uniform(0, 1e-4, shape)) * random.choice([-1, 1], shape), dtype)


def positive(*shape, seed=0):
    return np.asarray(np.abs(values(*shape, seed=seed)))
