"""The demo's training run, written as any Gluon program would be."""

from __future__ import annotations

import argparse
import contextlib
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy

from autodiff import amp, autograd, gluon, initializer, np, random
from autodiff.core.errors import MXNetError
from autodiff.demo import tasks
from autodiff.demo.tasks import Task
from autodiff.display.progress import Progress
from autodiff.quantization import quantize_layers
from autodiff.transforms import jit

_LEARNING_RATE = 0.003
_CALIBRATION_EXAMPLES = 500
_TOLERANCE = 1e-4  # of an array's largest element


class _Learner:
    """A network with its loss and trainer. All start from the same weights."""

    def __init__(self, task: Task, hybridize: bool) -> None:
        random.seed(0)
        self.net, self.loss = task.network(), gluon.loss.SoftmaxCrossEntropyLoss()
        self.net.initialize(initializer.Xavier())
        self.net.hybridize(hybridize, strict=True)
        self.trainer = gluon.Trainer(self.net.collect_params(), "adam", {"learning_rate": _LEARNING_RATE})
        self.step = jit(self._step, strict=True) if hybridize else self._step

    def _step(self, images: Any, labels: Any) -> Any:
        with autograd.record():
            loss = self.loss(self.net(images), labels)
        loss.backward()
        self.trainer.step(len(labels))
        return loss


def _median_seconds(call: Callable[[], Any]) -> float:
    times: list[float] = []
    stop = time.perf_counter() + 0.3
    while len(times) < 5 or time.perf_counter() < stop:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _compare(task: Task) -> None:
    """Check one step of each kind against the other, then time both."""
    batch = [np.array(part[: task.batch_size]) for part in task.train]
    results, seconds = [], []
    for hybridize in (False, True):
        learner = _Learner(task, hybridize)
        loss = learner.step(*batch)
        grads = [p.grad() for p in learner.net.collect_params().values() if p.grad_req != "null"]
        results.append([array.asnumpy() for array in (loss, *grads)])
        seconds.append(_median_seconds(lambda: learner.step(*batch)))  # noqa: B023
    worst = max(abs(a - b).max() / (abs(a).max() or 1) for a, b in zip(*results, strict=True))
    if not worst <= _TOLERANCE:
        raise MXNetError(f"the hybridized loss or gradients differ from the eager ones by {worst:.1e}.")
    print(f"hybridized matches eager: the loss and every gradient agree to {worst:.0e}")
    eager, hybridized = (1e3 * each for each in seconds)
    print(f"time per step: eager {eager:.3f} ms, hybridized {hybridized:.3f} ms ({eager / hybridized:.1f}x)")


def _train(task: Task) -> Any:
    learner, shuffle, (images, labels) = _Learner(task, hybridize=True), numpy.random.default_rng(0), task.train
    size = min(task.batch_size, len(labels))
    steps = len(labels) // size
    with Progress("training", task.epochs * steps, delay=0.3) as bar:
        for epoch in range(task.epochs):
            total = 0.0
            for step, chosen in enumerate(shuffle.permutation(len(labels))[: steps * size].reshape(steps, size)):
                learner.trainer.set_learning_rate(_LEARNING_RATE * (1 - (epoch + step / steps) / task.epochs))
                total += learner.step(np.array(images[chosen]), np.array(labels[chosen])).asnumpy().mean()
                bar.advance()
            if (epoch + 1) % -(-task.epochs // 8) == 0:
                bar.write(f"epoch {epoch + 1:2} of {task.epochs}: loss {total / steps:.4f}")
    return learner.net


def _accuracy(net: Any, examples: tasks.Examples) -> float:
    batches = numpy.split(examples.images, range(500, len(examples.images), 500))
    guesses = numpy.concatenate([net(np.array(batch)).argmax(axis=1).asnumpy() for batch in batches])
    return float((guesses == examples.labels).mean())


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the arguments of `autodiff demo`."""
    parser.add_argument("--data", type=Path, metavar="DIR", help="train a convolutional net on the IDX files in DIR")
    parser.add_argument(
        "--precision",
        choices=["float32", "bfloat16", "int8"],
        default="float32",
        help="train and predict in bfloat16, or predict in int8",
    )


def main(arguments: argparse.Namespace) -> None:
    """Run the demo."""
    task = tasks.idx_images(arguments.data) if arguments.data else tasks.digits()
    print(f"{task.title}: {len(task.train.labels)} to train on, {len(task.test.labels)} held out", flush=True)
    _compare(task)
    with amp.autocast("bfloat16") if arguments.precision == "bfloat16" else contextlib.nullcontext():
        net = _train(task)
        if arguments.precision == "int8":
            print(f"in float32: {_accuracy(net, task.test):.3f}")
            quantize_layers(net, task.train.images[:_CALIBRATION_EXAMPLES], "entropy")
        print(f"test accuracy: {_accuracy(net, task.test):.3f}")
