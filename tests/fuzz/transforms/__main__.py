"""A long run of stacked transforms: `python -m tests.fuzz.transforms --seed 1 --count 5000`."""

import argparse
import itertools
import sys
import traceback

from tests.fuzz.transforms.stacks import check


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=5000, help="how many programs to compare")
    given = parser.parse_args()
    agreed = failed = 0
    for seed in itertools.count(given.seed * 10**7):
        try:
            if not check(seed):
                continue
            agreed += 1
        except Exception:
            failed += 1
            traceback.print_exc(limit=-3, file=sys.stdout)
        is_last = agreed + failed == given.count
        if is_last or not (agreed + failed) % 250:
            print(f"{agreed:,} programs agreed and {failed} failed", flush=True)
        if is_last:
            return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
