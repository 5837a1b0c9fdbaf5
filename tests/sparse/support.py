import json
from pathlib import Path

import numpy as np
import pytest

from autodiff import autograd, nd
from tests.support import values

RECORDED = json.loads((Path(__file__).parents[1] / "fixtures" / "sparse.json").read_text())

both_storages = pytest.mark.parametrize("stype", ["csr", "row_sparse"])


def holey(*shape, seed=0, dtype="float32"):
    """Values with zeros among them, and with every third row empty."""
    x = values(*shape, seed=seed, dtype=dtype) * (np.random.default_rng(seed).random(shape) < 0.6)
    x[seed % 3 :: 3] = 0
    return x


def stored(x, stype):
    return nd.array(x, dtype=x.dtype).tostype(stype)


def slopes(function, arrays, stype=None):
    """The result, and the gradient of a weighted sum of it for each array."""
    for array in arrays:
        array.attach_grad(stype=stype)
    with autograd.record():
        result = function(*arrays)
    result.backward(nd.array(values(*result.shape, seed=9), dtype=result.dtype))
    return [result, *[array.grad for array in arrays]]
