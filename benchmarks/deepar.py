#!/usr/bin/env python3
"""Train GluonTS's DeepAR on the same synthetic series with MXNet and with autodiff; compare accuracy and epoch time.

    deepar.py --autodiff PY --mxnet PY [--rounds 3] [--epochs 10]

Each PY is an interpreter that has that library and GluonTS (MXNet: 1.9.1 with numpy==1.23.5). Every run has its own
process, the two take turns, and each round has its own seed. The estimator has GluonTS's default sizes. An epoch's time
includes GluonTS's own preparation of the batches, which is also timed alone. The first epoch, which includes tracing
and compiling into an empty kernel cache, is reported apart.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

HORIZON, SERIES, DAYS, BATCHES = 24, 100, 28, 50
COLUMNS = {
    "epoch": "epoch (s)",
    "batches": "of which batches",
    "first": "first epoch",
    "predict": "predict",
    "loss": "training loss",
    "CRPS": "CRPS",
    "MASE": "MASE",
}


def hourly_series():
    """Daily and weekly cycles with noise, each series with its own level and phase."""
    random, hours = np.random.default_rng(0), np.arange(24 * DAYS)
    level, phase = random.uniform(10, 100, (SERIES, 1)), random.uniform(0, 2 * np.pi, (SERIES, 1))
    cycles = 0.4 * np.sin(2 * np.pi * hours / 24 + phase) + 0.2 * np.sin(2 * np.pi * hours / 168 + phase)
    return (level * (1 + cycles + random.normal(0, 0.05, cycles.shape))).astype("float32")


def accuracy(samples, past, future):
    """The CRPS, as the mean weighted loss of the deciles, and the MASE of the median against yesterday's values."""
    levels = np.linspace(0.1, 0.9, 9)
    errors = future - np.quantile(samples, levels, axis=1)
    pinball = np.maximum(levels[:, None, None] * errors, (levels[:, None, None] - 1) * errors)
    naive = np.abs(past[:, 24:] - past[:, :-24]).mean(axis=1)
    return {
        "CRPS": float(2 * pinball.mean() / np.abs(future).mean()),
        "MASE": float((np.abs(errors[4]).mean(axis=1) / naive).mean()),
    }


def measure(library, seed, epochs):
    if library == "autodiff":
        import autodiff.compat

        autodiff.compat.install()
    import mxnet as mx
    import pandas as pd
    from gluonts.mx import DeepAREstimator, Trainer
    from gluonts.mx.trainer.callback import Callback

    times, losses = [], []

    class Stopwatch(Callback):
        def on_train_start(self, max_epochs):
            self.start = time.perf_counter()

        def on_train_epoch_end(self, epoch_no, epoch_loss, training_network, trainer):
            mx.nd.waitall()
            times.append(time.perf_counter() - self.start)
            losses.append(float(epoch_loss))
            return True

        def on_epoch_end(self, *args, **kwargs):
            self.start = time.perf_counter()
            return True

    past, future = np.split(hourly_series(), [-HORIZON], axis=1)
    dataset = [{"start": pd.Period("2020-01-01", "h"), "target": row} for row in past]
    np.random.seed(seed)
    mx.random.seed(seed)
    trainer = Trainer(epochs=epochs, num_batches_per_epoch=BATCHES, callbacks=[Stopwatch()])
    estimator = DeepAREstimator(freq="h", prediction_length=HORIZON, trainer=trainer)
    predictor = estimator.train(dataset, cache_data=True)

    start = time.perf_counter()
    samples = np.stack([forecast.samples for forecast in predictor.predict(dataset)])
    predict = time.perf_counter() - start

    loader = estimator.create_training_data_loader(list(estimator.create_transformation().apply(dataset)))
    start = time.perf_counter()
    for _ in itertools.islice(loader, BATCHES):
        mx.nd.waitall()
    batches = time.perf_counter() - start
    timings = {"epoch": statistics.median(times[1:]), "batches": batches, "first": times[0], "predict": predict}
    return timings | {"loss": losses[-1]} | accuracy(samples, past, future)


def launch(python, library, seed, epochs):
    with tempfile.TemporaryDirectory() as cache:
        done = subprocess.run(
            [python, __file__, "--measure", library, str(seed), "--epochs", str(epochs)],
            capture_output=True,
            text=True,
            env=os.environ | {"AUTODIFF_CACHE_DIR": cache},
        )
    if done.returncode:
        sys.exit(f"{library} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def show(title, row):
    print(f"{title:<18}" + "".join(f"{row[key]:>{len(name) + 4}.4f}" for key, name in COLUMNS.items()), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--autodiff", default=sys.executable, metavar="PY")
    parser.add_argument("--mxnet", metavar="PY")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.measure[0], int(options.measure[1]), options.epochs)))
        return
    if not options.mxnet or options.epochs < 2 or options.rounds < 1:
        parser.error("give --mxnet, and at least one round of two epochs")

    print(" " * 18 + "".join(f"    {name}" for name in COLUMNS.values()))
    runs = {"mxnet": [], "autodiff": []}
    for seed in range(options.rounds):
        for library, rows in runs.items():
            rows.append(launch(getattr(options, library), library, seed, options.epochs))
            show(f"{library}, seed {seed}", rows[-1])
    medians = {
        name: {key: statistics.median(row[key] for row in rows) for key in COLUMNS} for name, rows in runs.items()
    }
    for library, row in medians.items():
        show(f"{library}, median", row)
    print(f"MXNet's epoch / autodiff's: {medians['mxnet']['epoch'] / medians['autodiff']['epoch']:.2f}")


if __name__ == "__main__":
    main()
