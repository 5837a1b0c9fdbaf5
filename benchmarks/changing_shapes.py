"""What new shapes, unrolled loops and depth cost to compile, with the kernel cache on disk switched off."""

import os
import statistics
import time

import with_gluon
from workloads import Workload, encoder, mlp

import autodiff as mx
from autodiff.compiler.codegen import llvm

os.environ["AUTODIFF_CACHE_MB"] = "0"


def first_step(block, x):
    """The seconds that the first training step on `x` takes, and the kernels it compiles."""
    start, before = time.perf_counter(), llvm.counts["compiled"]
    with mx.autograd.record():
        out = block(x)
    out.backward()
    return time.perf_counter() - start, llvm.counts["compiled"] - before


def network(layers):
    net = with_gluon.build(Workload(layers, (), None), mx)
    net.hybridize(strict=True)
    return net


def new_length_cost(block):
    extras = []
    for length in range(20, 120):
        x, times = mx.np.ones((2, length, 128)), []
        for _ in range(2):
            start = time.perf_counter()
            block(x)
            times.append(time.perf_counter() - start)
        extras.append(times[0] - times[1])
    return statistics.median(extras[3:])


class Unrolled(mx.gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.cell = mx.gluon.rnn.LSTMCell(64, input_size=32)

    def forward(self, x):
        return self.cell.unroll(x.shape[1], x, merge_outputs=True)[0]


def main():
    mx.npx.set_np()
    first_step(network(mlp(64, 64)), mx.np.ones((32, 64)))  # the replay loop

    block = network(encoder(128, 4))
    (_, one), *others = [first_step(block, mx.np.ones((4, length, 128))) for length in range(37, 101)]
    again = [first_step(block, mx.np.ones((4, length, 128))) for length in range(37, 101)]
    extra = statistics.median(new[0] - known[0] for new, known in zip(others[2:], again[3:], strict=True))
    print(f"transformer block: {one} kernels for one length, {one + sum(count for _, count in others)} for 64")
    print(f"  a training step at a new length takes {extra * 1e3:.2f} ms more than at a known one")
    print(f"  and a prediction {new_length_cost(block) * 1e3:.2f} ms more")

    for steps in (10, 200):
        cell = Unrolled()
        cell.initialize()
        cell.hybridize(strict=True)
        print(
            "LSTM cell, {} steps: {:.2f} s, {} new kernels".format(steps, *first_step(cell, mx.np.ones((8, steps, 32))))
        )

    for depth in (3, 10, 100):
        layers = [layer for _ in range(depth) for layer in (("dense", 96, 96), ("layernorm", 96), ("prelu", 96))]
        print("{} layers: {:.2f} s, {} new kernels".format(depth, *first_step(network(layers), mx.np.ones((32, 96)))))


if __name__ == "__main__":
    main()
