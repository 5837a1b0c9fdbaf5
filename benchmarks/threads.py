"""How a workload's step scales with threads, and what an idle pool costs: `python benchmarks/threads.py resnet18`."""

import json
import os
import subprocess
import sys
import time

import with_gluon
from workloads import WORKLOADS

import autodiff


def measure(workload, threads):
    command = [sys.executable, os.path.join(os.path.dirname(__file__), "race.py"), "--measure", "autodiff", workload]
    done = subprocess.run(
        command, env=os.environ | {"AUTODIFF_NUM_THREADS": str(threads)}, capture_output=True, check=True
    )
    return json.loads(done.stdout)


def main(workload):
    cores = os.sched_getaffinity(0)
    cases = [(1, cores), (2, cores), (4 * len(cores), cores), (4, {min(cores)})]
    runs = [[] for _ in cases]
    for _ in range(2):
        for (threads, allowed), found in zip(cases, runs, strict=True):
            os.sched_setaffinity(0, allowed)
            found.append(measure(workload, threads))
    os.sched_setaffinity(0, cores)
    steps = [min(run["step"] for run in found) for found in runs]
    for (threads, allowed), step in zip(cases, steps, strict=True):
        print(f"{threads} threads on {len(allowed)} cores: {step * 1e3:.1f} ms, {steps[0] / step:.2f}x")
    print("identical results:", len({tuple(run["results"]) for found in runs for run in found}) == 1)

    with_gluon.prepare(WORKLOADS[workload], autodiff, hybridize=True)()
    time.sleep(0.1)
    before = time.process_time()
    time.sleep(1)
    print(f"CPU time in an idle second: {(time.process_time() - before) * 1e3:.1f} ms")


if __name__ == "__main__":
    main(sys.argv[1])
