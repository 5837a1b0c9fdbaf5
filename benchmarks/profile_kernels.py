"""Time each instruction of a hybridized workload's step: `python benchmarks/profile_kernels.py resnet18`."""

import argparse
import statistics
import time

import with_gluon
from workloads import WORKLOADS

import autodiff
from autodiff.profiler import Profile, reports


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--seconds", type=float, default=1.5)
    parser.add_argument("--top", type=int, default=40)
    args = parser.parse_args()

    def repeat(step):
        times, stop = [], time.perf_counter() + args.seconds
        while len(times) < 5 or time.perf_counter() < stop:
            start = time.perf_counter()
            step()
            times.append(time.perf_counter() - start)
        return times

    step = with_gluon.prepare(WORKLOADS[args.workload], autodiff, hybridize=True)
    print("first results:", [step() for _ in range(3)])
    print(f"step: {statistics.median(repeat(step)) * 1e3:.3f} ms")
    with Profile(operators=False, blocks=False) as profile:
        steps = len(repeat(step))

    kernels = reports.ranked(profile.measurements, lambda key: key.category == "kernel")
    rows = [(statistics.median(x.seconds) * len(x.seconds) / steps * 1e3, key, x) for key, x in kernels]
    products = sum(ms for ms, _, timing in rows if timing.flops)
    print(f"instructions: {sum(row[0] for row in rows):.3f} ms, products: {products:.3f} ms")
    for ms, key, timing in sorted(rows, key=lambda row: -row[0])[: args.top]:
        print(
            f"{ms:9.3f} ms {len(timing.seconds) // steps:4}x {reports.rate(timing) or '':>14} {key.phase:8} {key.name}"
        )


if __name__ == "__main__":
    main()
