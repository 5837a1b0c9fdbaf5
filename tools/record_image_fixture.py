"""Record what MXNet's image operators give, as tests/fixtures/image_operators.npz. Run it with MXNet 1.9.1."""

from pathlib import Path

import mxnet as mx
import numpy as np

image = np.random.default_rng(0).integers(0, 256, (7, 9, 3), dtype="uint8")
arrays = {"image": image}
for dtype in "uint8", "float32":
    data = mx.nd.array(image, dtype=dtype)
    arrays[f"lighting_{dtype}"] = mx.nd.image.adjust_lighting(data, (0.5, -2, 3)).asnumpy()
    for interp in range(5):
        for width, height in (4, 3), (13, 11):
            resized = mx.nd.image.resize(data, (width, height), interp=interp)
            arrays[f"resize_{dtype}_{interp}_{width}"] = resized.asnumpy()
np.savez_compressed(Path(__file__).parent.parent / "tests/fixtures/image_operators.npz", **arrays)
