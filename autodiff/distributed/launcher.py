"""What an MPI launcher, such as `mpiexec` or `srun`, says about this process. Reading it does not start MPI."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from pathlib import Path

# The variables of MPICH and its relatives, Open MPI, PMIx, Cray's PALS and Slurm.
_RANK = ("PMI_RANK", "PMI_ID", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PALS_RANKID")
_SIZE = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
_LOCAL_SIZE = (
    "MPI_LOCALNRANKS",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "PALS_LOCAL_SIZE",
    "SLURM_STEP_TASKS_PER_NODE",  # such as "4(x3),2"
    "PMI_SIZE",  # a launcher that says no more has one host
)


def _first_count(names: tuple[str, ...]) -> int | None:
    found = filter(None, (re.match(r"[1-9][0-9]*", os.environ.get(name, "")) for name in names))
    return next((int(match[0]) for match in found), None)


def announced_size() -> int | None:
    """How many ranks the launcher says it started, if it does say."""
    return _first_count(_SIZE)


def is_launched() -> bool:
    """Whether a launcher started this process, and perhaps others with it."""
    return any(name in os.environ for name in _RANK) and announced_size() != 1


def local_ranks() -> int:
    """How many ranks run on this host."""
    return (is_launched() and _first_count(_LOCAL_SIZE)) or 1


def launcher_cores() -> int:
    """The cores that this host's ranks have between them, however the launcher has bound each one."""
    with contextlib.suppress(OSError, ValueError):
        if sys.platform == "linux":
            process = os.getppid()
            while _is_within_rank(process):  # a wrapper, such as a shell script
                process = int(Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[1])
            return len(os.sched_getaffinity(process) | os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _is_within_rank(process: int) -> bool:
    try:
        variables = b"\0" + Path(f"/proc/{process}/environ").read_bytes()
    except OSError:
        return False
    return any(f"\0{name}=".encode() in variables for name in _RANK)
