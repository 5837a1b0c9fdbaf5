"""A long run of damaged files: `python -m tests.fuzz.files --seed 1 --count 100000`."""

import argparse
import collections
import itertools
import sys

from tests.fuzz.files.search import limit_process, search
from tests.fuzz.files.targets import targets
from tests.fuzz.workers import Worker

_BATCH = 250


def _surviving(worker, name, labels):
    """Search, and if the process dies, halve the batch until the file that kills it is known."""
    if found := worker.call(search, name, labels):
        yield found
    elif len(labels) == 1:
        yield {"crash": 1}, {"crash": f"read({name!r}, damaged({name!r}, {labels[0]!r}))\nThe process died."}
    else:
        yield from _surviving(worker, name, labels[::2])
        yield from _surviving(worker, name, labels[1::2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--only", nargs="+", choices=list(targets()), default=list(targets()))
    given = parser.parse_args()
    totals, reported = collections.Counter(), set()
    with Worker(limit_process) as worker:
        for start, name in zip(range(0, given.count, _BATCH), itertools.cycle(given.only)):
            labels = [f"{given.seed}/{number}" for number in range(start, min(start + _BATCH, given.count))]
            for counts, failures in _surviving(worker, name, labels):
                totals.update(counts)
                for kind in failures.keys() - reported:
                    print(f"\n# {kind}\n{failures[kind]}")
                reported.update(failures)
            failed = totals.total() - totals["read"] - totals["refused"]
            print(
                f"{totals.total():,} files: {totals['refused']:,} refused, {failed} failed (last: {name})", flush=True
            )
    return int(bool(reported))


if __name__ == "__main__":
    sys.exit(main())
