"""Record what MXNet 1.9.1 gives for the programs in `tests/sparse/scenarios.py`: `python tools/record_sparse.py`."""

import json
import runpy
import tempfile
import types
from pathlib import Path

import mxnet as mx

TESTS = Path(__file__).parent.parent / "tests"


def main():
    s = types.SimpleNamespace(**runpy.run_path(str(TESTS / "sparse" / "scenarios.py")))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        s.save_arrays(mx, folder / "arrays")
        answers = {
            "stypes": {x: "".join(stype[0] for stype in s.result_stypes(mx, x)) for x in s.OF_ONE + s.OF_TWO},
            "tables": {name: s.trained_table(mx, name) for name in s.OPTIMIZERS},
            "weights": {name: s.updated_row_sparse_weight(mx, name) for name in s.OPTIMIZERS},
            "updates": {name: s.update_operator(mx, name) for name in s.UPDATES},
            "module": s.factorization_machine(mx),
            "libsvm": [s.libsvm_epochs(mx, folder, with_labels) for with_labels in (False, True)],
            "file": (folder / "arrays").read_bytes().hex(),
        }
    (TESTS / "fixtures" / "sparse.json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    main()
