"""Record what MXNet's optimizer update operators give for the calls in `tests/ndarray/update_cases.py`.

Run it with MXNet 1.9.1, and then with 2.0.0b1, which adds the operators that 1.9.1 lacks:

    python tools/record_updates.py
"""

import runpy
from pathlib import Path

import mxnet as mx
import numpy as np

TESTS = Path(__file__).parent.parent / "tests"
FIXTURE = TESTS / "fixtures" / "update_operators.npz"


def main():
    cases = runpy.run_path(str(TESTS / "ndarray" / "update_cases.py"))
    answers = {} if mx.__version__.startswith("1") else dict(np.load(FIXTURE))
    for name in cases["SINGLE"] | cases["GROUPED"]:
        if name not in answers and hasattr(mx.nd.contrib if "." in name else mx.nd, name.rpartition(".")[2]):
            arrays = cases["run"](mx.nd, name)
            answers[name] = np.concatenate([array.ravel() for array in arrays])
            answers[f"{name}/dtypes"] = "".join(array.dtype.char for array in arrays)
    np.savez_compressed(FIXTURE, **answers)


if __name__ == "__main__":
    main()
