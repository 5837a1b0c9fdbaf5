"""Runs a script as an MPI job on loopback."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# Unlike `mpiexec`, this launcher listens on no network interface.
LAUNCHER = shutil.which("mpiexec.gforker", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def launch(ranks, *arguments, cwd, **variables):
    """The exit status and the output of the job."""
    if LAUNCHER is None:
        pytest.skip("needs the mpich wheel")
    settings = {"UCX_NET_DEVICES": "lo", "AUTODIFF_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)} | variables
    command = [LAUNCHER, "-n", str(ranks), sys.executable, *map(str, arguments)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=cwd, env=os.environ | settings, text=True, process_group=0, **pipes) as job:
        try:
            output = job.communicate(timeout=300)[0]
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGKILL)
            pytest.fail(f"the job hung:\n{job.communicate()[0]}")
    return job.returncode, output
