#!/usr/bin/env python3
"""Check the GPU back end on a card: a smoke test, its own tests and others, compute-sanitizer, the race and the arena.

Each stage takes under ten minutes, and leaves its output in a file. One that passed on the same sources is not run
again, so the command resumes. It needs the `cuda` and `dev` extras, compute-sanitizer, and PyTorch for CUDA.
For a machine with PyTorch but no package index, `--pack` first puts the rest in build/gpu, to go with the checkout.
"""

import argparse
import hashlib
import importlib
import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKED = ROOT / "build/gpu"
STAGES = ["smoke", "records", "features", "sanitizer", "race", "arena"]
FEATURES = [
    "tests/tracing",
    "tests/transforms",
    "tests/amp",
    "tests/quantization",
    "tests/gluon/test_attention.py",
    "tests/gluon/test_text_models.py",
    "tests/operators/test_free_sizes.py",
]
LIMIT = 580  # seconds for a stage


def pack():
    """Copy what PyTorch's own packages lack."""
    source = importlib.import_module("autodiff.backends.cuda.driver").libdevice()
    target = PACKED / source.relative_to(source.parents[4])
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def smoke(emulate):
    if emulate:
        importlib.import_module("tests.gpu.emulator").install()
    mx, gpus = importlib.import_module("autodiff"), importlib.import_module("autodiff.backends.cuda.gpu")
    print("GPUs:", mx.num_gpus())
    began = time.perf_counter()
    gpu = gpus.Gpu(mx.gpu())
    assert gpu.lowering
    opened = time.perf_counter()
    gpus.self_test(gpu)
    print(f"{gpu.name}: opened in {opened - began:.2f} s, self-test passed in {time.perf_counter() - opened:.2f} s")
    print("CUDA of the driver:", gpu.api.cuDriverGetVersion()[1])
    installed = {x.name.replace("_", "-"): x.version for x in importlib.metadata.distributions()}
    print(
        *[f"{x} {installed.get(x)}" for x in ("numpy", "llvmlite", "cuda-bindings", "nvidia-cublas", "torch")], sep=", "
    )


def commands(stage, args):
    """What a stage runs, all at once."""
    python, emulate = [sys.executable], ["--emulate"] * args.emulate
    pytest = [*python, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *["--card"] * (not args.emulate)]
    tests = [*pytest, "-m", "emulated_gpu"]
    at_once = ["-n", str(min(os.cpu_count(), 16)), "--dist", "worksteal"]
    if stage == "smoke":
        return [[*python, __file__, "--smoke", *emulate]]
    if stage == "records":
        return [[*tests, "tests/gpu", *at_once]]
    if stage == "features":
        return [[*pytest, "--on-gpu", *FEATURES, *at_once]]
    if stage == "sanitizer":
        subjects = [["tests/gpu/test_kernels.py"], ["tests/gpu/test_training.py", "-k", "matches_the_cpu"]]
        watch = ["compute-sanitizer", "--error-exitcode=1", "--report-api-errors=no", "--kernel-name", "kne=entry"]
        tools = [[*watch, f"--tool={tool}"] for tool in ("memcheck", "racecheck", "synccheck")]
        return [] if args.emulate else [[*tool, *tests, *subject] for tool in tools for subject in subjects]
    race = [*python, "benchmarks/gpu_race.py", *emulate, *["--arena"] * (stage == "arena")]
    if not args.emulate:
        return [race]
    race += ["--jobs=1", "--rounds=1", "--only", "eager-mix" if stage == "arena" else "mlp-small,mlp-infer"]
    if importlib.util.find_spec("torch"):
        return [[*race, "--skip=torch-compile"]]
    return [] if stage == "arena" else [[*race, "--skip=torch,torch-nchw,torch-compile"]]


def run(stage, args, log):
    """Whether every command of a stage succeeded. Their output goes to `log`."""
    paths = [ROOT, *[PACKED] * (not args.emulate), *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths)), "PYTHONUNBUFFERED": "1"}
    settings |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "AUTODIFF_NUM_THREADS": "1"}  # many run at once
    jobs = [
        subprocess.Popen(command, cwd=ROOT, env=settings, stdout=log, stderr=subprocess.STDOUT)
        for command in commands(stage, args)
    ]
    deadline = time.monotonic() + LIMIT * (4 if args.emulate else 1)  # few cores emulate slowly
    try:
        return not any([job.wait(deadline - time.monotonic()) for job in jobs]) if jobs else None
    except subprocess.TimeoutExpired:
        return False
    finally:
        for job in jobs:
            job.kill()


def sources_digest():
    files = sorted(path for folder in ("autodiff", "benchmarks", "tests") for path in (ROOT / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"some of {', '.join(STAGES)}; by default all")
    parser.add_argument("--output", type=Path, default=ROOT / "build/gpu-check", help="the folder for the files")
    parser.add_argument("--emulate", action="store_true", help="rehearse on the emulator")
    parser.add_argument("--pack", action="store_true", help="only fill build/gpu")
    parser.add_argument("--smoke", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.stages) - set(STAGES):
        parser.error(f"no such stage: {', '.join(sorted(unknown))}")
    if args.pack or args.smoke:
        return pack() if args.pack else smoke(args.emulate)
    args.output.mkdir(parents=True, exist_ok=True)
    subject, failed = f"sources {sources_digest()} on {'the emulator' if args.emulate else 'a card'}", False
    for stage in args.stages or STAGES:
        path = args.output / f"{stage}.txt"
        if not (path.exists() and f"{stage} passed: {subject}" in path.read_text()):
            began = time.monotonic()
            with path.open("w") as log:
                verdict = {True: "passed", False: "FAILED", None: "skipped"}[run(stage, args, log)]
                log.seek(0, os.SEEK_END)
                print(f"{stage} {verdict}: {subject}, in {time.monotonic() - began:.0f} s", file=log)
            failed |= verdict == "FAILED"
        print(path.read_text(), flush=True)
        if failed and stage == "smoke":
            break
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
