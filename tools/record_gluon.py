"""Record MXNet's answers to the scenarios of the Gluon tests.

Run it from the repository's root, once with MXNet 1.9.1 and once with 2.0.0b1:

    python tools/record_gluon.py
"""

import functools
import runpy
from pathlib import Path
from types import SimpleNamespace

import mxnet as mx
import numpy as np

TESTS = Path(__file__).parent.parent / "tests"


def main():
    scenarios = SimpleNamespace(**runpy.run_path(str(TESTS / "gluon" / "scenarios.py")))
    legacy = mx.__version__.startswith("1")
    answers = {f"zoo/{name}": scenarios.blueprint(mx, name) for name in scenarios.ZOO} if legacy else {}
    for name, case in (scenarios.V1 if legacy else scenarios.V2).items():
        block = scenarios.build(mx, case)
        call = functools.partial(case.call, block)
        results = scenarios.run(mx, mx.nd.array if legacy else mx.np.array, block, case, call)
        answers[name] = np.concatenate([result.asnumpy().ravel() for result in results])
        answers[f"{name}/shapes"] = str([result.shape for result in results])
        if legacy:
            answers[f"{name}/names"] = scenarios.names(block)
    np.savez_compressed(TESTS / "fixtures" / f"gluon_v{1 if legacy else 2}.npz", **answers)


if __name__ == "__main__":
    main()
