"""Scripts in processes of their own, for faults that would take the test run with them."""

import os
import subprocess
import sys
import textwrap

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals and Linux's resource limits")

PRELUDE = """
import hashlib, os, signal, sys, threading, time
import autodiff as mx
from autodiff.backends.cpu.runtime import linker
from autodiff.compiler.codegen import llvm

def train(rows=200):
    mx.random.seed(0)
    net, x = mx.gluon.nn.Dense(300, activation="tanh"), mx.np.random.uniform(size=(rows, 400))
    net.initialize()
    net.hybridize(strict=True)
    with mx.autograd.record():
        y = net(x)
    y.backward()
    arrays = [y, net.weight.grad(), net.bias.grad()]
    return hashlib.sha256(b"".join(array.asnumpy().tobytes() for array in arrays)).hexdigest()
"""


def start(*scripts, **settings):
    """A process that runs the scripts in turn after `PRELUDE`, with `AUTODIFF_` variables from `settings`."""
    environment = os.environ | {f"AUTODIFF_{name.upper()}": str(value) for name, value in settings.items()}
    # From Python 3.12 on, every fork of a process that has threads draws a warning.
    command = [sys.executable, "-W", "ignore:This process", "-c", "\n".join([PRELUDE, *map(textwrap.dedent, scripts)])]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=pipe, text=True)


def finish(process, status=0):
    """The words that it printed, once it has ended with `status` and no complaint."""
    try:
        printed, complaints = process.communicate(timeout=300)
    finally:
        process.kill()
    assert (process.returncode, complaints) == (status, ""), complaints
    return printed.split()


def run(*scripts, **settings):
    return finish(start(*scripts, **settings))
