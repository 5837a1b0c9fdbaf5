"""Microseconds that a warm call spends on its guards: `python benchmarks/guards.py`."""

import timeit
import types

from autodiff import np
from autodiff.gluon import nn

SETTINGS = types.SimpleNamespace(**{f"scale{number}": 1.5 for number in range(15)})
read_all = eval(f"lambda: {' + '.join(f'SETTINGS.{name}' for name in vars(SETTINGS))}")

if __name__ == "__main__":
    block = nn.HybridLambda(lambda x: x * read_all())
    block.hybridize(strict=True)
    block(np.ones(1))
    guards = block._trace_cache.latest.guards
    seconds = min(timeit.repeat(guards.failure, number=10_000, repeat=20)) / 10_000
    print(f"{len(guards)} guards: {seconds * 1e6:.2f} µs")
