#!/usr/bin/env python3
"""Race autodiff against PyTorch on one GPU, at equal precision: the race's models, or the arena's.

Every contender starts from the same weights and batches. All prepare at once, in processes of their own, and then take
turns. A time is the mean step of the best turn, with the result read back on the host. It counts only if the first
three results match eager PyTorch's. Eager PyTorch runs images in both of its layouts, and the faster counts.
Exits 1 if autodiff fails or is wrong.
"""

import argparse
import importlib
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
CONTENDERS = ["torch", "torch-nchw", "torch-compile", "autodiff-eager", "autodiff"]
ARENA = [
    "minilm-embed", "gpt-decode", "gpt-train", "resnet50-infer", "mobilenetv2-infer", "unet-train",
    "recommender-train", "pinn-train", "eager-mix",
]  # fmt: skip
UNCOMPILED = ["recommender-train", "pinn-train", "eager-mix"]  # torch.compile has no sparse or second gradients
WITH_IMAGES = ("conv", "resnet", "depthwise", "mobilenet", "unet")

steps = {}  # in a contender's process: each workload's step, and whether PyTorch records in it


def race_workloads():
    workloads = importlib.import_module("workloads")
    return workloads.WORKLOADS | workloads.LARGE_WORKLOADS


def start(args):
    sys.path[:0] = [str(HERE / "arena" if args.arena else HERE), str(HERE.parent)]
    os.environ["AUTODIFF_TF32"] = str(int(args.tf32))


def build(contender, name, folder, args):
    if contender.startswith("autodiff"):
        if args.emulate:
            importlib.import_module("tests.gpu.emulator").install()
        mx, models = importlib.import_module("autodiff"), importlib.import_module("with_gluon")
        mx.test_utils.set_default_device(mx.gpu())
        if args.arena:
            return models.prepare(contender, name, folder)
        return models.prepare(race_workloads()[name], mx, contender == "autodiff")
    torch, models = importlib.import_module("torch"), importlib.import_module("with_torch")
    torch.set_grad_enabled(True)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = args.tf32
    where = "cpu" if args.emulate else "cuda", torch.channels_last
    where = (where[0], torch.contiguous_format) if contender == "torch-nchw" else where
    if args.arena:
        return models.prepare(contender, name, folder, *where)
    return models.prepare(race_workloads()[name], contender == "torch-compile", *where)


def write_weights(name, folder):
    folder.mkdir()
    importlib.import_module("with_torch").write_weights(name, folder)


def prepare(contender, name, folder, args):
    step = build(contender, name, folder, args)
    steps[name] = step, contender.startswith("torch") and sys.modules["torch"].is_grad_enabled()
    return [np.array(step()) for _ in range(3)]


def take_turn(contender, name, seconds):
    step, records = steps[name]
    if contender.startswith("torch"):
        sys.modules["torch"].set_grad_enabled(records)
    count, began = 0, time.perf_counter()
    while not count or time.perf_counter() < began + seconds:
        step()
        count += 1
    return (time.perf_counter() - began) / count


def takes_part(contender, name):
    if contender == "torch-nchw":
        return any(word in name for word in WITH_IMAGES)
    return contender != "torch-compile" or name not in UNCOMPILED


def error_of(results, expected):
    return max(float(np.abs(x - y).max() / np.abs(y).max()) for x, y in zip(results, expected, strict=True))


def race(names, contenders, folder, args):
    """The seconds of a step, by workload and contender, for those that ran and were right."""
    spawn = multiprocessing.get_context("spawn")
    pools = {c: [ProcessPoolExecutor(1, spawn, start, (args,)) for _ in range(args.jobs)] for c in contenders}
    homes = {
        (name, contender): pools[contender][at % args.jobs]
        for contender in contenders
        for at, name in enumerate(name for name in names if takes_part(contender, name))
    }
    for written in [homes[name, "torch"].submit(write_weights, name, folder / name) for name in names if args.arena]:
        written.result()
    prepared = {(n, c): home.submit(prepare, c, n, folder / n, args) for (n, c), home in homes.items()}
    failures = {key: future.exception() for key, future in prepared.items()}
    tolerance = 0.1 if args.tf32 else 5e-4 if args.arena else 1e-2
    times = {name: {} for name in names}
    for (name, contender), failure in failures.items():
        if failure:
            print(f"{name} {contender} FAILED: {failure!r:.300}")
        elif (
            not (error := error_of(prepared[name, contender].result(), prepared[name, contenders[0]].result()))
            <= tolerance
        ):
            print(f"{name} {contender} WRONG, by {error:.1e}")
        else:
            times[name][contender] = math.inf
    for name, best in times.items():
        for contender in [*best] * args.rounds:
            turn = homes[name, contender].submit(take_turn, contender, name, args.seconds)
            best[contender] = min(best[contender], turn.result())
    for pool in set(homes.values()):
        pool.shutdown(wait=False)
    return times


def report(times):
    columns = ["torch", "torch-compile", "autodiff-eager", "autodiff"]
    print(f"{'step, ms':19}" + "".join(f"{x:>15}" for x in [*columns, "torch/autodiff"]))
    ratios = []
    for name, best in times.items():
        layouts = [best[x] for x in ("torch", "torch-nchw") if x in best]
        best = best | {"torch": min(layouts, default=math.nan)}
        ratios.append(best["torch"] / best.get("autodiff", math.nan))
        cells = [f"{best[x] * 1e3:15.3f}" if x in best else f"{'-':>15}" for x in columns]
        print(f"{name:19}{''.join(cells)}{ratios[-1]:15.2f}")
    print(f"geometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--arena", action="store_true", help="run the arena's models instead")
    parser.add_argument("--only", help="workloads, comma-separated")
    parser.add_argument("--skip", default="", help="contenders, comma-separated")
    parser.add_argument("--tf32", action="store_true", help="let every contender round products to TF32")
    parser.add_argument("--emulate", action="store_true", help="rehearse on the emulator, with PyTorch on the CPU")
    parser.add_argument("--jobs", type=int, default=4, help="processes for each contender")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.15, help="of each turn")
    args = parser.parse_args()
    names = args.only.split(",") if args.only else ARENA if args.arena else list(race_workloads())
    contenders = [x for x in CONTENDERS if x not in args.skip.split(",")]
    with tempfile.TemporaryDirectory() as folder:
        times = race(names, contenders, Path(folder), args)
    report(times)
    ours = {x for x in contenders if x.startswith("autodiff")}
    return int(not all(ours <= best.keys() for best in times.values()))


if __name__ == "__main__":
    sys.exit(main())
