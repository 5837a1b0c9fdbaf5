"""A long run of random eager code: `python -m tests.fuzz.eager --seed 1 --count 100000`."""

import argparse
import sys
import time
import traceback

from tests.fuzz.eager.programs import check


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=5000)
    given = parser.parse_args()
    failures, start = 0, time.monotonic()
    for number in range(1, given.count + 1):
        try:
            check(f"{given.seed}/{number}")
        except Exception as error:
            failures += 1
            print(
                f"# Failure {failures}, of {given.seed}/{number}:",
                *traceback.format_exception(error, limit=-1),
                flush=True,
            )
        if number % 5000 == 0 or number == given.count:
            print(f"{number:,} run, {failures} failed; {time.monotonic() - start:.0f} s", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
