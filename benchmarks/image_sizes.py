"""Milliseconds for each eager image transform, on sizes that it has not seen and on sizes that it has.

Run it with this package, or with `--mxnet` in an interpreter that has MXNet.
"""

import importlib
import sys
import time

import numpy as np

mx = importlib.import_module("mxnet" if "--mxnet" in sys.argv else "autodiff")
transforms = mx.gluon.data.vision.transforms
random = np.random.default_rng(0)
first, *images = [
    mx.nd.array(random.integers(0, 256, (300 + step, 520 - step, 3)), dtype="uint8") for step in range(100)
]
cases = {
    "Resize(256)": transforms.Resize(256, keep_ratio=True),
    "Resize(256), cubic": transforms.Resize(256, keep_ratio=True, interpolation=2),
    "RandomResizedCrop(224)": transforms.RandomResizedCrop(224),
}
for name, transform in cases.items():
    transform(first)
    times = []
    for _ in range(2):
        start = time.perf_counter()
        for image in images:
            transform(image).wait_to_read()
        times.append((time.perf_counter() - start) / len(images) * 1e3)
    print(f"{name:24} new size {times[0]:6.2f}   known size {times[1]:6.2f}")
