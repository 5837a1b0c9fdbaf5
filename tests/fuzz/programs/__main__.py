"""A long run of random programs: `python -m tests.fuzz.programs --seed 1 --count 50000`."""

import argparse
import itertools
import sys
import tempfile
import time
from pathlib import Path

from tests.fuzz.programs.search import prepare_worker, search
from tests.fuzz.workers import Worker

_BATCH = 500
_BATCHES_IN_A_PROCESS = 6  # LLVM never frees some of what each kernel takes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=5000, help="how many different programs to run")
    parser.add_argument("--shrink-seconds", type=float, default=5, help="the processor time spent on each failure")
    given = parser.parse_args()
    passed, refused, failures, start = set(), 0, 0, time.monotonic()
    with tempfile.TemporaryDirectory() as folder, Worker(prepare_worker) as worker:
        latest = Path(folder, "latest.py")
        for batch in itertools.count():
            count = min(_BATCH, max(given.count - len(passed) - failures, 20))
            if not batch % _BATCHES_IN_A_PROCESS:
                worker.end()
            found = worker.call(search, f"{given.seed}/{batch}", count, given.shrink_seconds, latest.write_text)
            if found:
                passed, refused = passed | set(map(hash, found.passed)), refused + found.refused
            if failure := found.failure if found else f"{latest.read_text()}\n\nThe process died.":
                failures += 1
                print(f"\n# Failure {failures}, in batch {batch}\n{failure}")
            seconds = time.monotonic() - start
            print(
                f"{len(passed):,} programs agreed and {failures} failed; {refused} more raised alike; "
                f"{seconds:.0f} s, {len(passed) / seconds:.1f} a second",
                flush=True,
            )
            if len(passed) + failures >= given.count:
                return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
