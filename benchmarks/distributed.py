"""Data-parallel training of a workload: one rank against two on this machine, and an estimate for more machines.

    python benchmarks/distributed.py [--workload resnet18] [--gigabits 10 100]

Each rank has one thread and the workload's whole batch. Jobs stay on loopback, so this needs MPICH's mpiexec.gforker.
"""

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import with_gluon
from workloads import WORKLOADS

ONE_THREAD = {"AUTODIFF_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "UCX_NET_DEVICES": "lo"}
TCP = {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
JOBS = {"one rank": (1, {}), "two ranks, shared memory": (2, {}), "two ranks, loopback TCP": (2, TCP)}
WARM_UP = 3
MESSAGES, LATENCY = 30, 50e-6  # about as many as a step of resnet18 exchanges, and the seconds assumed for each hop


def train(workload, steps):
    """What each rank runs. Rank 0 prints the mean seconds of a step."""
    import autodiff as mx

    store = mx.kv.create("dist_sync")
    step = with_gluon.prepare(workload, mx, hybridize=True, kvstore=store)
    for _ in range(WARM_UP):
        step()
    start = time.perf_counter()
    for _ in range(steps):
        step()
    if store.rank == 0:
        print(json.dumps((time.perf_counter() - start) / steps))


def gradient_bytes(workload):
    import autodiff as mx

    parameters = with_gluon.build(workload, mx).collect_params().values()
    return sum(x.data().size * x.dtype.itemsize for x in parameters if x.grad_req != "null")


def launch(ranks, variables):
    launcher = shutil.which("mpiexec.gforker", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if launcher is None:
        sys.exit("mpiexec.gforker is missing. Run: python -m pip install mpi4py mpich")
    command = [launcher, "-n", str(ranks), sys.executable, __file__, *sys.argv[1:], "--as-rank"]
    output = subprocess.check_output(command, env=os.environ | ONE_THREAD | variables, timeout=900)
    return json.loads(output.splitlines()[-1])


def network_seconds(nodes, size, gigabits):
    """An all-reduce sends almost twice the gradient from each node, in 2 log2(nodes) hops for each message."""
    return 2 * (nodes - 1) / nodes * size * 8 / (gigabits * 1e9) + MESSAGES * 2 * math.log2(nodes) * LATENCY


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workload", default="resnet18", choices=[x for x in WORKLOADS if WORKLOADS[x].optimizer])
    parser.add_argument("--steps", type=int, default=20, help="timed steps in each job")
    parser.add_argument("--rounds", type=int, default=3, help="how often the jobs take turns; the median counts")
    parser.add_argument("--gigabits", type=float, nargs="+", default=[1, 10, 100], help="bandwidths for the estimate")
    parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    workload = WORKLOADS[options.workload]
    if options.as_rank:
        return train(workload, options.steps)

    rounds = [[launch(*job) for job in JOBS.values()] for _ in range(options.rounds)]
    seconds = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print("| job | ms a step | images a second | against one rank |\n|---|---|---|---|")
    for (name, (ranks, _)), each in zip(JOBS.items(), seconds, strict=True):
        rate = ranks * workload.input_shape[0] / each
        print(f"| {name} | {each * 1e3:.0f} | {rate:.0f} | {ranks * seconds[0] / each:.2f}× |")  # noqa: RUF001

    size, local = gradient_bytes(workload), max(seconds[:2])
    print(f"\nEstimated from a step of {local * 1e3:.0f} ms and a gradient of {size / 1e6:.1f} MB:\n")
    print("| nodes |", *[f"{speed:g} Gbit/s |" for speed in options.gigabits])
    print("|---" * (1 + len(options.gigabits)) + "|")
    for nodes in (4, 16, 64):
        gains = [nodes * seconds[0] / (local + network_seconds(nodes, size, speed)) for speed in options.gigabits]
        print(f"| {nodes} |", *[f"{gain:.1f}× |" for gain in gains])  # noqa: RUF001


if __name__ == "__main__":
    main()
