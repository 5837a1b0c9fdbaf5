"""Run the demo and the tests that depend on the platform, on a platform that this Linux machine builds for itself.

    python tools/check_platforms.py arm      # aarch64 under qemu-user; needs Debian's apt
    python tools/check_platforms.py oldest   # every dependency at its lower bound
    python tools/check_platforms.py newest   # the newest Python that numba supports; needs micromamba
    python tools/check_platforms.py wine     # Windows's Python; needs micromamba and Debian's wine64

Nothing is installed outside one folder. Arguments after `--` go to pytest, in place of the platform's own tests.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
NEWEST_PYTHON = "3.15"
WINDOWS_PYTHON = "3.12"
FILE_EXTRAS = ["image", "safetensors", "pretrained", "onnx"]

NUMERICS = "tests/backends/cpu/test_numerics.py"
COMPILER = [NUMERICS, "tests/backends/cpu/test_runtime.py", "tests/compiler"]
TESTS = {
    "arm": [NUMERICS, "tests/compiler/test_large_shapes.py"],
    "oldest": [*COMPILER, "tests/tracing", "tests/numpy", "tests/sparse", "tests/formats", "tests/data"],
    "newest": [*COMPILER, "tests/tracing", "tests/data/test_loader.py", "tests/faults/test_fork_and_exit.py"],
    # Wine 8 lacks a library that safetensors needs.
    "wine": [
        *COMPILER,
        "tests/tracing",
        "tests/formats",
        "--ignore=tests/formats/test_safetensors.py",
        "tests/data",
        "tests/faults",
        "tests/display",
        "tests/viz",
        "tests/profiler",
    ],
}


def run(*command, **options):
    subprocess.run([str(word) for word in command], check=True, **options)


def requirements(*extras):
    """Those of the package with these extras, without the package itself."""
    found = list(PROJECT["dependencies"])
    for line in (line for extra in extras for line in PROJECT["optional-dependencies"][extra]):
        own = re.fullmatch(r"autodiff\[(.*)\]", line)
        found += requirements(*own[1].split(",")) if own else [line]
    return list(dict.fromkeys(found))


def install(python, *arguments):
    run(python, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "--no-compile", *arguments)


def install_for(version, platforms, target, packages):
    """Unpack another platform's wheels, which is much faster than running its own pip."""
    tags = [f"--platform={platform}" for platform in platforms]
    install(sys.executable, "--target", target, "--python-version", version, *tags, *packages)


def unpack_conda_python(version, target, *options):
    run("micromamba", "create", "-qy", "-p", target, "-c", "conda-forge", *options, f"python={version}")


def unpack_debian(architecture, packages, target):
    """With what they depend on, by package lists of its own."""
    apt = target.with_name(f"apt-{architecture}")
    for name in ("lists/partial", "archives/partial"):
        (apt / name).mkdir(parents=True)
    (apt / "status").touch()
    settings = {
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "APT::Sandbox::User": "root",  # apt's own user cannot enter a temporary folder
        "Acquire::Retries": 3,
        "Dir::State::Lists": apt / "lists",
        "Dir::State::status": apt / "status",
        "Dir::Cache": apt,
    }
    apt_get = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
    run(*apt_get, "update")
    run(*apt_get, "install", "--download-only", "--no-install-recommends", *packages)
    for package in apt.glob("archives/*.deb"):
        run("dpkg", "-x", package, target)


def write_launcher(folder, command, **variables):
    """`folder/python`, which starts the platform's Python. It is written last, so it marks a finished folder."""
    exports = [f"export {name}={shlex.quote(str(value))}" for name, value in variables.items()]
    launcher = folder / "python"
    launcher.write_text("\n".join(["#!/bin/sh", *exports, f'exec {shlex.join(map(str, command))} "$@"\n']))
    launcher.chmod(0o755)


def arm(folder):
    root = folder / "root"
    unpack_debian("amd64", ["qemu-user-static"], folder / "qemu")
    unpack_debian("arm64", ["python3", "libstdc++6"], root)
    python = (root / "usr/bin/python3").resolve()
    site = root / "usr/lib/python3/dist-packages"
    platforms = [f"manylinux{x}_aarch64" for x in ("_2_28", "_2_27", "2014")]
    install_for(python.name.removeprefix("python"), platforms, site, requirements())
    qemu = [folder / "qemu/usr/bin/qemu-aarch64-static", "-cpu", "neoverse-n1", "-L", root]
    # With `-0`, sys.executable is the launcher, so that child processes are emulated too.
    write_launcher(folder, [*qemu, "-0", folder / "python", python], PYTHONHOME=root / "usr")


def oldest(folder):
    run(sys.executable, "-m", "venv", folder / "env")
    bounds = [x.partition(",")[0] for x in requirements(*FILE_EXTRAS)]
    unbounded = [x for x in bounds if ">=" not in x]
    assert not unbounded, f"pyproject.toml gives no lower bound for {unbounded}."
    install(folder / "env/bin/python", *(x.replace(">=", "==") for x in bounds), "onnxruntime")
    write_launcher(folder, [folder / "env/bin/python"])


def newest(folder):
    unpack_conda_python(NEWEST_PYTHON, folder / "env", "pip")
    python = folder / "env/bin/python"
    install(python, *requirements("all"))
    write_launcher(folder, [python])


def wine(folder):
    loader = shutil.which("wine64", path=os.environ["PATH"] + ":/usr/lib/wine") or sys.exit("Install wine64 first.")
    home = folder / "env"
    unpack_conda_python(WINDOWS_PYTHON, home, "--platform", "win-64")
    packages = [*requirements("image", "onnx"), "colorama"]  # pip reads markers for this machine
    install_for(WINDOWS_PYTHON, ["win_amd64"], home / "Lib/site-packages", packages)
    (home / "DLLs/_wmi.pyd").unlink()  # it crashes Wine, and Python does without it
    variables = {
        "WINEPREFIX": folder / "prefix",
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree=;mshtml=;ucrtbase=n,b",
        "WINEPATH": f"Z:{home};Z:{home}/Library/bin",
    }
    run(loader, "wineboot", "--init", env=os.environ | variables)
    shutil.copy("/usr/x86_64-w64-mingw32/lib/zlib1.dll", folder / "prefix/drive_c/windows/system32")
    write_launcher(folder, [loader, home / "python.exe"], **variables)


def run_python(folder, *arguments):
    """Through pipes, the only standard streams that Python can always open under Wine."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "AUTODIFF_CACHE_DIR": str(folder / "cache")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "bufsize": 0}
    with subprocess.Popen([folder / "python", *arguments], cwd=ROOT, env=environment, **pipes) as process:
        process.stdin.close()
        while output := process.stdout.read(4096):
            os.write(sys.stdout.fileno(), output)
    if process.returncode:
        sys.exit(f"{folder.name}: python {shlex.join(arguments)} failed.")


def check(build, folder, tests):
    if not (folder / "python").exists():
        folder.mkdir(parents=True)
        build(folder)
    if not tests:
        run_python(folder, "-m", "autodiff", "demo")
    run_python(folder, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests or TESTS[build.__name__])


def main():
    builders = {build.__name__: build for build in (arm, oldest, newest, wine)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="build the platform there, or use the one built")
    parser.add_argument("platform", choices=builders)
    parser.add_argument("tests", nargs="*")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        check(builders[given.platform], Path(given.keep or scratch).resolve() / given.platform, given.tests)


if __name__ == "__main__":
    main()
