"""`import mxnet` and the paths of modules. The alias lasts for a process, so it is tested in others."""

import os
import subprocess
import sys
import types
from pathlib import Path

import pytest

import autodiff as mx
from autodiff import cli

SCRIPT = """
import importlib.util, pickle, sys
assert "mxnet" not in sys.modules
import mxnet as mx
assert {"mxnet.ndarray", "mxnet.symbol", "mxnet.gluon", "multiprocessing.pool"} <= set(sys.modules)
import autodiff, sibling
import mxnet.gluon.data.vision.transforms as transforms
from mxnet import *
from mxnet import gluon, init
from mxnet.base import MXNetError, _as_list
from mxnet.contrib.ndarray import box_iou
from mxnet.context import Context, cpu
from mxnet.gluon.data.dataloader import DataLoader
from mxnet.image.image import _get_interp_method
from mxnet.test_utils import assert_almost_equal
from mxnet.gluon.contrib.data.sampler import IntervalSampler
from mxnet.gluon.contrib.estimator.event_handler import TrainBegin
from mxnet.image.detection import ImageDetIter
from mxnet.io.io import DataIter

autodiff.compat.install()
assert gluon is autodiff.gluon and nd is autodiff.ndarray and init is autodiff.initializer
assert transforms is autodiff.gluon.data.vision.transforms and transforms.__name__.startswith("autodiff.")
assert sys.modules["mxnet.gluon.data"] is autodiff.gluon.data and mx.Context is Context
assert importlib.util.find_spec("mxnet") and not importlib.util.find_spec("mxnet.nothing")
assert mx.__version__ == "1.9.1" != autodiff.__version__ and not hasattr(mx, "nothing")
assert f"{Context.__module__}.{Context.__qualname__}" == "mxnet.context.Context"
assert box_iou is nd.contrib.box_iou and mx.contrib.sym is mx.sym.contrib and mx.rnd is mx.random
assert pickle.loads(pickle.dumps(cpu(1))) is cpu(1)
class Own: pass
assert type(pickle.loads(pickle.dumps(Own()))) is Own
print(__name__, sys.argv[1:])
sys.exit(3)
"""


def test_run_serves_mxnet_to_an_unedited_script(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "sibling.py").write_text("import mxnet.ndarray")
    command = [sys.executable, "-m", "autodiff", "run", tmp_path / "script.py", "--", "-h", "--version"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(mx.__file__).parent.parent)
    assert (done.stderr, done.stdout, done.returncode) == ("", "__main__ ['--', '-h', '--version']\n", 3)


SPAWNING = """
import multiprocessing, sys
import mxnet

def describe():
    return mxnet.__version__, mxnet.nd.__name__, mxnet.cpu(1)

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.apply_async(describe).get(60), *sys.argv[1:])
"""


def test_run_takes_a_module_whose_spawned_processes_have_mxnet_too(tmp_path):
    (tmp_path / "tool.py").write_text(SPAWNING)
    command = [sys.executable, "-m", "autodiff", "run", "-m", "tool", "-m", "--", "-h"]
    environment = os.environ | {"PYTHONPATH": str(Path(mx.__file__).parent.parent)}
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment)
    assert (done.stderr, done.stdout) == ("", "1.9.1 autodiff.ndarray cpu(1) -m -- -h\n")


def test_run_keeps_the_traceback_of_a_scripts_error(tmp_path):
    (tmp_path / "script.py").write_text("open('absent')")
    command = [sys.executable, "-m", "autodiff", "run", tmp_path / "script.py"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(mx.__file__).parent.parent)
    assert done.returncode == 1 and 'script.py", line 1' in done.stderr


def test_run_names_a_missing_script(tmp_path, capsys):
    with pytest.raises(SystemExit):
        cli.main(["run", str(tmp_path / "missing.py")])
    assert "missing.py" in capsys.readouterr().err


def test_install_is_opt_in_and_does_not_displace_mxnet(monkeypatch):
    monkeypatch.setitem(sys.modules, "mxnet", types.ModuleType("mxnet"))
    with pytest.raises(mx.error.MXNetError, match="imported already"):
        mx.compat.install()


def test_completion_offers_the_modules_that_load_on_first_use():
    listing = "import autodiff as mx; print(*dir(mx)); print(*dir(mx.gluon))"
    top, gluon = subprocess.check_output([sys.executable, "-c", listing], text=True).splitlines()
    assert {"gluon", "init", "sym", "viz", "testing"} <= set(top.split())
    assert {"data", "model_zoo", "Trainer"} <= set(gluon.split())


def test_install_imports_mxnet_at_once():
    script = "import sys, autodiff; autodiff.compat.install(); print(sys.modules['mxnet'].__version__)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1.9.1\n"


UNPICKLING = """
import pickle, sys
import mxnet as mx

for path in sys.argv[1:]:
    things = pickle.load(open(path, "rb"))
    things["symbol"] = things["symbol"].eval(x=mx.nd.ones(1))[0]
    things["nd"] += 1
    print(*[(type(x).__name__, x.asnumpy().dtype.name, x.tolist()) for x in things.values()])
"""


def test_what_mxnet_pickled_loads_under_the_alias(tmp_path):
    (tmp_path / "script.py").write_text(UNPICKLING)
    files = [Path(__file__).parent / f"fixtures/pickled_v{generation}.pkl" for generation in (1, 2)]
    command = [sys.executable, "-m", "autodiff", "run", tmp_path / "script.py", *files]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(mx.__file__).parent.parent)
    expected = [
        ("NDArray", "int32", [[2, 3], [4, 5]]),
        ("NDArray", "float32", [2.0]),
        ("ndarray", "float64", [1.5, 2.0]),
        ("ndarray", "float32", 3.0),
    ]
    assert (done.stderr, done.stdout.splitlines()) == ("", [" ".join(map(str, expected))] * 2)
