"""Time each instruction of a hybridized workload's step: `python benchmarks/profile_kernels.py resnet18`."""

import argparse
import gc
import statistics
import time

import with_gluon
from workloads import WORKLOADS

import autodiff
from autodiff.compiler import Plan


def timed_tables():
    """Put a timer on every table of every Plan."""
    for plan in [item for item in gc.get_objects() if isinstance(item, Plan)]:
        plan.forward_table, plan.backward_table = plan.forward_table.timed(), plan.backward_table.timed()
        yield from (plan.forward_table, plan.backward_table)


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
        return statistics.median(times)

    step = with_gluon.prepare(WORKLOADS[args.workload], autodiff, hybridize=True)
    print("first results:", [step() for _ in range(3)])
    print(f"step: {repeat(step) * 1e3:.3f} ms")
    tables = list(timed_tables())
    repeat(step)

    rows = {}
    for table in tables:
        for entry, times in zip(table.steps, table.times, strict=True):
            work = entry.note
            titles = sorted({origin.title for origin in work.origins if origin})
            row = rows.setdefault(f"{work.summary}  {' '.join(titles)}", [0, 0, 0, 0])
            costs = (statistics.median(times or [0]), 1, work.flops, work.bytes)
            row[:] = map(sum, zip(row, costs, strict=True))
    products = sum(seconds for seconds, _, flops, _ in rows.values() if flops)
    print(f"instructions: {sum(row[0] for row in rows.values()) * 1e3:.3f} ms, products: {products * 1e3:.3f} ms")
    for name, (seconds, count, flops, moved) in sorted(rows.items(), key=lambda item: -item[1][0])[: args.top]:
        rate = f"{(flops or moved) / (seconds or 1) / 1e9:6.0f} {'GFLOP/s' if flops else 'GB/s   '}"
        print(f"{seconds * 1e3:9.3f} ms {count:4}x {rate}  {name}")


if __name__ == "__main__":
    main()
