"""A long run of random blocks with Python state: `python -m tests.fuzz.state --seed 1 --count 100000`."""

import argparse
import gc
import sys
import time

from tests.fuzz.state.programs import check


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=5000)
    given = parser.parse_args()
    gc.set_threshold(100_000)
    compiled, failures, start = 0, 0, time.monotonic()
    for number in range(1, given.count + 1):
        if number % 20 == 1:  # or each collection that a trace asks for walks every module and every cache
            gc.collect()
            gc.freeze()
        try:
            compiled += check(f"{given.seed}/{number}")
        except Exception as error:
            failures += 1
            print(f"# Failure {failures}, of {given.seed}/{number}: {type(error).__name__}: {error}", flush=True)
        if number % 5000 == 0 or number == given.count:
            seconds = time.monotonic() - start
            print(f"{number:,} run, {failures} failed, {compiled / number:.1%} compiled; {seconds:.0f} s", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
