"""Record MXNet's answers to the scenarios of the training, metric, data and legacy tests.

Run it from the repository's root, once with MXNet 1.9.1 and once with 2.0.0b1:

    python tools/record_training.py [FOLDER...]
"""

import runpy
import sys
from pathlib import Path

import mxnet as mx
import numpy as np

TESTS = Path(__file__).parent.parent / "tests"


def main():
    generation = mx.__version__[0]
    for folder in sys.argv[1:] or ("training", "metrics", "data", "legacy"):
        scenarios = runpy.run_path(str(TESTS / folder / "scenarios.py"))[f"V{generation}"]
        answers = {}
        for name, scenario in scenarios.items():
            mx.npx.reset_np()
            answers[name] = np.asarray(scenario(mx))
        if answers:
            np.savez_compressed(TESTS / "fixtures" / f"{folder}_v{generation}.npz", **answers)


if __name__ == "__main__":
    main()
