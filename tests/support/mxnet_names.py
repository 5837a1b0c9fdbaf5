"""MXNet's public functions, as tools/record_mxnet_names.py found them, and what stands at those paths here."""

import functools
import json
from pathlib import Path

import autodiff as mx

# Each path's parameter names, for each version of MXNet that has it.
MXNET_NAMES = json.loads((Path(__file__).parents[1] / "fixtures/mxnet_names.json").read_text())


def find(path):
    """What a path such as "np.linalg.inv" names here, or None."""
    try:
        return functools.reduce(getattr, path.split("."), mx)
    except (AttributeError, mx.MXNetError):
        return None
