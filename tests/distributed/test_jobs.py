"""Real MPI jobs. One launch runs all of `checks.py`; each way of failing needs a launch of its own."""

import re

import pytest

from tests.distributed import checks
from tests.distributed.launching import launch


def test_three_ranks(tmp_path):
    status, output = launch(3, checks.__file__, cwd=tmp_path)
    passed = [line for line in output.splitlines() if line.startswith("passed")]
    assert (status, passed) == (0, [f"passed {each.__name__}." for each in checks.CHECKS]), output


SCRIPT = """
import os, signal, sys, threading, time
import autodiff as mx
failing = os.environ["PMI_RANK"] == "1"
if failing: {before}
kv = mx.kv.create("dist_sync")
if failing: {after}
kv.barrier()
print("went on")
"""


@pytest.mark.parametrize(
    ("before", "after", "patience", "message"),
    [
        ("1 / 0", "pass", "", "ZeroDivisionError"),
        ("pass", "1 / 0", "", "ZeroDivisionError"),
        ("pass", "threading.Thread(target=lambda: 1 / 0).start(); time.sleep(999)", "", "ZeroDivisionError"),
        ("pass", "sys.exit()", "", "rank 0 waits at a barrier, but rank 1 ends"),
        ("pass", "os.kill(os.getpid(), signal.SIGKILL)", "", "[Kk]illed"),
        ("sys.exit()", "pass", "1", "wait_for_every_rank"),
    ],
)
def test_a_failing_rank_ends_the_job(before, after, patience, message, tmp_path):
    script = SCRIPT.format(before=before, after=after)
    status, output = launch(2, "-c", script, cwd=tmp_path, AUTODIFF_MPI_TIMEOUT=patience)
    assert re.search(message, output)
    assert "went on" not in output
    assert status or "SIGKILL" in after  # this launcher's status ignores signals


def test_a_stuck_rank_ends_the_job(tmp_path):
    # MPI starts first, so that the short limit applies only to the barrier.
    script = "from mpi4py import MPI" + SCRIPT.format(before="pass", after="time.sleep(999)")
    early = script.replace("kv =", "MPI.COMM_WORLD.Barrier(); kv =")
    status, output = launch(2, "-c", early, cwd=tmp_path, AUTODIFF_MPI_TIMEOUT="2")
    assert status
    assert "has waited 2 s for the others" in output


def test_mpi_is_loaded_only_for_a_distributed_store(tmp_path):
    script = """
import sys
import autodiff as mx
mx.gluon.Trainer([], "sgd")
assert "mpi4py" not in sys.modules
sys.modules["mpi4py"] = None
mx.kv.create("dist_sync")
"""
    status, output = launch(2, "-c", script, cwd=tmp_path)
    assert status
    assert 'pip install ".[mpi]"' in output
