"""GluonNLP, Sockeye, DGL, einops, MXFusion and gluoncv's Mask R-CNN, against MXNet 1.9.1's recorded results."""

import os
import pathlib
import subprocess
import sys

import numpy as np
import pytest

from tests.downstream import library_programs as programs
from tests.support import assert_close

pytestmark = [pytest.mark.downstream, pytest.mark.quick, pytest.mark.usefixtures("mxnet")]

COMPILED = [programs.bert, programs.awd_lstm, programs.mask_rcnn]

SOCKEYE = """
import sys
import numpy as np
from tests.downstream import library_programs as programs

vars(np).update(programs.DROPPED_BY_NUMPY)
sys.modules["mpi4py"] = None  # which Sockeye would load for Horovod
import sockeye.inference
sockeye.inference.float = lambda x: np.asarray(x, float).item()  # as `float` was before NumPy 2.4
save = np.save  # which took a ragged list before NumPy 1.24
np.save = lambda file, x, **options: save(file, np.fromiter(x, object) if isinstance(x, list) else x, **options)
np.savez("found", **programs.translation(*sys.argv[1:]))
"""


@pytest.fixture(autouse=True)
def surroundings(monkeypatch):
    for name, kind in programs.DROPPED_BY_NUMPY.items():
        monkeypatch.setitem(vars(np), name, kind)
    for name, value in programs.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


def recorded(program):
    with np.load(programs.FIXTURE) as stored:
        return {key.partition("/")[2]: stored[key] for key in stored if key.startswith(f"{program.__name__}/")}


def assert_as_recorded(program, compile_):
    found, expected = program(compile_), recorded(program)
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert values.any()
        assert_close(found[name], values, 1e-4)


@pytest.mark.filterwarnings("ignore:.*keeps its values", "ignore:InferenceParameters has already")
@pytest.mark.parametrize("program", programs.PROGRAMS, ids=lambda program: program.__name__)
def test_a_program_gives_mxnets_results(program):
    assert_as_recorded(program, lambda block: None)


@pytest.mark.parametrize("program", COMPILED, ids=lambda program: program.__name__)
def test_a_program_gives_mxnets_results_compiled(program):
    assert_as_recorded(program, lambda block: block.hybridize(strict=True))


@pytest.mark.parametrize(("options", "tolerance"), [([], 0.02), (["--amp"], 0.1)], ids=["float32", "amp"])
def test_sockeye_learns_as_on_mxnet_and_translates(options, tolerance, tmp_path):
    (tmp_path / "script.py").write_text(SOCKEYE)
    environment = os.environ | {"PYTHONPATH": str(pathlib.Path(__file__).parents[2])}
    command = [sys.executable, "-m", "autodiff", "run", "script.py", *options]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, [log.read_text()[-2000:] for log in tmp_path.glob("**/*log")]
    assert "HybridizeWarning" not in done.stderr
    found, expected = np.load(tmp_path / "found.npz"), recorded(programs.translation)
    growth = [0.05, 0.25, 1, 1]  # of rounding errors, from checkpoint to checkpoint
    np.testing.assert_array_less(
        abs(found["perplexities"] / expected["perplexities"] - 1), np.multiply(growth, tolerance)
    )
    assert found["copied"] >= expected["copied"] - 1
