"""Time and peak memory with a 1,000,000 x 1,000,000 matrix of 10 million entries: `python benchmarks/sparse.py`."""

import contextlib
import resource
import time

import numpy as np

import autodiff as mx
from autodiff import autograd, gluon, nd

SIZE, ENTRIES, WIDTH = 10**6, 10**7, 8


@contextlib.contextmanager
def measured(title):
    start = time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{title:<28}{time.process_time() - start:6.2f} s of processor time, peak so far {peak:4.0f} MB")


def random_matrix():
    random = np.random.default_rng(0)
    places = random.integers(SIZE, size=(2, ENTRIES), dtype="int32")
    return nd.sparse.csr_matrix((random.standard_normal(ENTRIES, "float32"), places), shape=(SIZE, SIZE))


def main():
    with measured("make the matrix"):
        x = random_matrix()
    with measured(f"multiply by {WIDTH} columns"):
        target = nd.dot(x, nd.ones((SIZE, WIDTH)))
    weight = gluon.Parameter("weight", shape=(SIZE, WIDTH), grad_stype="row_sparse")
    weight.initialize(mx.init.Zero())
    trainer = gluon.Trainer([weight], "adam", {"learning_rate": 0.1})

    def step(data, labels):
        with autograd.record():
            loss = nd.square(nd.dot(data, weight.data()) - labels).mean()
        loss.backward()
        trainer.step(1)
        return loss.item()

    with measured("5 steps on all rows"):
        losses = [step(x, target) for _ in range(5)]
    trainer.set_learning_rate(0.01)
    with measured("an epoch in batches of 1,000"):
        for batch in mx.io.NDArrayIter(x, target, 1000):
            step(batch.data[0], batch.label[0])
    print(f"the loss went from {losses[0]:.3f} to {losses[-1]:.3f}, and then to {step(x, target):.3f}")


if __name__ == "__main__":
    main()
