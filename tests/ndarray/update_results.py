"""What MXNet gave for the calls in update_cases.py."""

from pathlib import Path

import numpy as np

from tests.ndarray.update_cases import SINGLE

FIXTURE = np.load(Path(__file__).parent.parent / "fixtures" / "update_operators.npz")


def first_result(name):
    """What MXNet returned for a call in `SINGLE`, in the shape of its weight."""
    weight = SINGLE[name][0][0]
    return FIXTURE[name][: weight.size].reshape(weight.shape).astype(str(FIXTURE[f"{name}/dtypes"])[0])
