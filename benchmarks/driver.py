"""Times contenders against each other on a suite of workloads. The race and the arena both run through it.

Each PY is an interpreter that has that library. Each contender has its own process, and they take turns at the same
steps. A time counts only if the results match eager PyTorch's.

    step ms    a step's time in the best turn, then in the median and the worst
    first s    from before the import to the first result; each contender's code cache is empty when the run begins
    peak MiB   the process's largest resident size

A ratio is the fastest peer's step over autodiff's, and 0 if autodiff fails, is wrong or needs more than --memory.
Exits 1 unless every ratio reaches --goal and their geometric mean reaches --mean.
"""

import argparse
import contextlib
import itertools
import json
import math
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REFERENCE = "torch"
_JIT = "autodiff-jit"
_CACHES = ["AUTODIFF_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"]


class Suite:
    """What a script's workloads have of their own."""

    libraries = ()  # each has an option for its interpreter
    apart = ()  # contenders that are no peers, and get a ratio of their own

    def add_options(self, parser):
        """Declare options of its own."""

    def configure(self, args):
        """Take them in, and give the command line that passes them on to a contender's process."""
        return []

    def contenders(self):
        """Those of each workload, by its name. The reference comes first."""
        raise NotImplementedError

    def set_up(self, name, pythons, folder):
        """A command that writes what the contenders load, or None."""
        raise NotImplementedError

    def prepare(self, contender, name, folder):
        """The step, in the contender's process."""
        raise NotImplementedError

    def turn(self, name, step, clock):
        """A step's seconds, and the results to check."""
        raise NotImplementedError

    def tolerance(self, name):
        """The error that is allowed."""
        raise NotImplementedError

    def error(self, result, expected):
        """The largest difference, as a share of the largest element."""
        return abs(result - expected).max() / abs(expected).max()


def _serve(suite, contender, name, folder, args):
    """One contender's process: it writes a line of JSON once it is warm, and another for each line that it reads."""
    resource.setrlimit(resource.RLIMIT_DATA, (int(args.memory * 2**30),) * 2)
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints goes to the log
    clock = (lambda: time.process_time() + sum(os.times()[2:4])) if args.cpu_time else time.perf_counter
    start = clock()
    import numpy as np

    paths = (folder / f"result{number}.npy" for number in itertools.count())

    def reply(seconds, results):
        error = 0.0
        for result, path in zip(map(np.asarray, results), paths, strict=False):
            if contender == REFERENCE:
                np.save(path, result)
            expected = np.load(path)
            gap = suite.error(result, expected) if result.shape == expected.shape else np.inf
            error = max(error, float(np.nan_to_num(gap, nan=np.inf)))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps({"seconds": seconds, "error": error, "peak": peak}), file=replies, flush=True)

    step = suite.prepare(contender, name, folder)
    result = step()
    reply(clock() - start, [result, step(), step()])
    for _ in sys.stdin:
        reply(*suite.turn(name, step, clock))


def _environment(threads):
    # A pinned OpenBLAS kernel would handicap whoever uses it.
    env = {key: value for key, value in os.environ.items() if key not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    env |= {f"{library}_NUM_THREADS": str(threads) for library in ("AUTODIFF", "OMP", "MKL", "OPENBLAS")}
    return env | {"TORCHINDUCTOR_COMPILE_THREADS": str(threads), "ORT_DISABLE_TELEMETRY": "1"}


def _take_turns(name, pythons, args, cache):
    """The replies of each contender that lasted."""
    folder, workers, replies = cache / name, {}, {contender: [] for contender in pythons}

    def listen(contender):
        if line := workers[contender].stdout.readline():
            replies[contender].append(json.loads(line))
            time.sleep(0.1)  # for its threads to stop spinning
            return
        status, log = workers.pop(contender).wait(), (folder / f"{contender}.log").read_text().strip()
        reason = log.splitlines()[-1][:150] if log else f"exit status {status}"
        print(f"{name:19}{contender:16}{'' if reason.startswith('skipped') else 'FAILED: '}{reason}")

    with contextlib.ExitStack() as stack:
        for contender, python in pythons.items():
            command = [python, sys.argv[0], "--serve", contender, name, folder, f"--memory={args.memory}", *args.own]
            worker = subprocess.Popen(
                command + ["--cpu-time"] * args.cpu_time,
                env=_environment(args.threads) | dict.fromkeys(_CACHES, str(cache / contender)),
                text=True,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stack.enter_context(open(folder / f"{contender}.log", "w")),
            )
            workers[contender] = stack.enter_context(worker)
            listen(contender)
        for _ in range(args.rounds):
            for contender in list(workers):
                print(file=workers[contender].stdin, flush=True)
                listen(contender)
    return {contender: replies[contender] for contender in workers if REFERENCE in workers}


def _run(suite, name, pythons, args, cache):
    """Print a row for each contender, and give the times of those that were right."""
    folder = cache / name
    folder.mkdir(parents=True, exist_ok=True)
    if command := suite.set_up(name, pythons, folder):
        made = subprocess.run(command, env=_environment(args.threads), capture_output=True, text=True)
        if made.returncode:
            print(f"{name:19}{'(set-up)':16}FAILED: {made.stderr.strip().splitlines()[-1:]}")
    steps = {}
    for contender, (first, *rounds) in _take_turns(name, pythons, args, cache).items():
        times, error = [turn["seconds"] * 1e3 for turn in rounds], max(turn["error"] for turn in [first, *rounds])
        is_right = error <= suite.tolerance(name)
        if is_right:
            steps[contender] = min(times)
        print(
            f"{name:19}{contender:16}{min(times):10.3f}{statistics.median(times):10.3f}{max(times):10.3f}"
            f"{first['seconds']:9.1f}{rounds[-1]['peak']:9.0f}{error:8.0e}{'' if is_right else ' WRONG'}"
        )
    return steps


def _report(title, is_peer, results, ours="autodiff"):
    """Print and give the ratio for each workload that a peer ran."""
    ratios = {
        name: min(times) / steps.get(ours, math.inf)
        for name, steps in results.items()
        if (times := [seconds for contender, seconds in steps.items() if is_peer(contender)])
    }
    if ratios:
        print(f"{title} / {ours}: " + ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items()))
    return list(ratios.values())


def _parser(suite, description):
    parser = argparse.ArgumentParser(
        description=f"{description}\n{__doc__.partition(chr(10))[2]}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    for library in suite.libraries:
        parser.add_argument(f"--{library}", metavar="PY")
    parser.add_argument("--only", help="workloads, comma-separated")
    parser.add_argument("--skip", default="", help="contenders or workloads, comma-separated")
    parser.add_argument("--goal", type=float, default=0.0, metavar="RATIO")
    parser.add_argument("--mean", type=float, default=0.0, metavar="RATIO")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), metavar="N")
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--memory", type=float, default=4.0, metavar="GIB", help="for each contender (default 4)")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="keep checkpoints, exports, compiled code and logs")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with --threads 1")
    suite.add_options(parser)
    parser.add_argument("--serve", nargs=3, help=argparse.SUPPRESS)
    return parser


def main(suite, description):
    """Run a script's command line, and give its exit status."""
    parser = _parser(suite, description)
    args = parser.parse_args()
    args.own = suite.configure(args)
    if args.serve:
        return _serve(suite, *args.serve[:2], Path(args.serve[2]), args)
    workloads = suite.contenders()
    only, skip = args.only.split(",") if args.only else list(workloads), set(filter(None, args.skip.split(",")))
    if unknown := (set(only) - set(workloads)) | (skip - {*workloads, *itertools.chain(*workloads.values())}):
        parser.error(f"no such name: {', '.join(sorted(unknown))}")
    if not args.torch or REFERENCE in skip or skip >= set(only) or args.rounds < 1:
        parser.error("a run needs a workload, a round, and --torch, which gives the reference results")
    sys.stdout.reconfigure(line_buffering=True)
    print(f"{'workload':19}{'contender':16}   step ms    median     worst  first s peak MiB   error")
    results = {}
    with tempfile.TemporaryDirectory() as new:
        for name in [name for name in only if name not in skip]:
            given = {contender: getattr(args, contender.partition("-")[0]) for contender in workloads[name]}
            pythons = {contender: python for contender, python in given.items() if python and contender not in skip}
            results[name] = _run(suite, name, pythons, args, (args.cache or Path(new)).resolve())

    def is_peer(contender):
        return not contender.startswith("autodiff") and contender not in suite.apart

    ratios = _report("fastest peer", is_peer, results) or [0]
    _report("fastest peer", is_peer, {name: x for name, x in results.items() if _JIT in x}, _JIT)
    for contender in suite.apart:
        _report(contender, contender.__eq__, results)
    mean = math.prod(ratios) ** (1 / len(ratios))
    print(f"geometric mean: {mean:.2f}")
    return int(min(ratios) < args.goal or mean < args.mean)
