"""References that look up what MXNet 1.9.1 gave, for operators whose only definition is MXNet's behaviour.

`tools/record_operators.py` writes the file, and must run again when a sample changes.
"""

import functools
import hashlib
from pathlib import Path

import numpy as np

from tests.operators.record import Call, Record

FILE = Path(__file__).parents[1] / "fixtures" / "operators.npz"


def key_of(path, call):
    arguments = call.map(lambda array: np.round(array.astype("float64"), 4).tolist())
    return f"{path}:{hashlib.sha256(repr(arguments).encode()).hexdigest()[:12]}"


def recorded(path, *args, **kwargs):
    key = key_of(path, Call(*args, **kwargs))
    with np.load(FILE) as results:
        return [results[name] for name in results if name.startswith(key)]


def RecordedByMXNet(path, samples, **options):
    return Record(path, functools.partial(recorded, path), samples, **options)
