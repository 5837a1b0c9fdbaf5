"""Resident memory over 20,000 training steps and over 2,000 distinct shapes, eager and hybridized. It needs Linux.

Each row runs in a new process, and shows the peak within each quarter of the run. Caches fill and are emptied, so
memory is flat if the later peaks are no higher than the earlier ones.
"""

import argparse
import multiprocessing
import re
from pathlib import Path

import autodiff as mx
from autodiff import autograd, gluon, np


def peak_mib():
    """The most resident memory since the last call."""
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1])
    Path("/proc/self/clear_refs").write_text("5")
    return peak / 1024


def train(shapes, hybridized):
    mx.npx.set_np()
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Dense(64, flatten=False, activation="relu"), gluon.nn.BatchNorm(axis=-1), gluon.nn.Dropout(0.1))
    net.add(gluon.nn.Dense(10, flatten=False))
    net.initialize()
    loss_of, accuracy = gluon.loss.SoftmaxCrossEntropyLoss(), gluon.metric.Accuracy(axis=-1)
    for block in (net, loss_of):
        block.hybridize(hybridized, strict=True)
    schedule = mx.lr_scheduler.CosineScheduler(len(shapes))
    trainer = gluon.Trainer(net.collect_params(), "adam", {"lr_scheduler": schedule})
    peaks = []
    for step, shape in enumerate(shapes, 1):
        x, y = np.random.normal(size=(*shape, 32)), np.random.randint(10, size=shape)
        with autograd.record():
            scores = net(x)
            loss = loss_of(scores, y)
        loss.backward()
        trainer.step(len(x))
        accuracy.update(y, scores)
        if step % (len(shapes) // 4) == 0:
            peaks.append(peak_mib())
    return peaks


def distinct_shapes(count):
    """Batch sizes and lengths, small and large in turn, so that the later ones need no more memory."""
    return [(2 + code % 40, 2 + code // 40) for code in (turn * 7919 % count for turn in range(count))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--shapes", type=int, default=2_000)
    options = parser.parse_args()
    runs = {
        f"{options.steps} steps": [(8, 4)] * options.steps,
        f"{options.shapes} shapes": distinct_shapes(options.shapes),
    }
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for title, shapes in runs.items():
            for hybridized in (False, True):
                peaks = pool.apply(train, (shapes, hybridized))
                row = f"{title}, {'hybridized' if hybridized else 'eager'}"
                print(f"{row:26}", *[f"{peak:7.1f}" for peak in peaks], "MiB", flush=True)


if __name__ == "__main__":
    main()
