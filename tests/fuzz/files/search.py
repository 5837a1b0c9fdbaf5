"""Reads damaged files in a process with capped memory and time. Only this library's own errors may come out."""

import collections
import faulthandler
import random
import resource
import signal
import tempfile
import traceback
import warnings
from pathlib import Path

import autodiff as mx
from tests.fuzz.files.targets import targets

MEMORY = 2**30  # bytes of address space, beyond what the process has once it is ready
SECONDS = 5  # of processor time, for each file


class TooSlow(BaseException):
    """No handler in a reader catches it."""


def _too_slow(*_):
    raise TooSlow


def limit_process():
    faulthandler.enable()
    warnings.simplefilter("ignore")
    for name, target in targets().items():
        for content in target.examples:
            read(name, content)  # these are sound, and they load the libraries
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + MEMORY, in_use + MEMORY))
    signal.signal(signal.SIGPROF, _too_slow)


def damaged(name, label):
    """The file of this kind that `label` stands for."""
    source, target = random.Random(f"{name}/{label}"), targets()[name]
    return source.choice(target.mutations)(source, source.choice(target.examples))


def read(name, content):
    target = targets()[name]
    with tempfile.TemporaryDirectory() as folder:
        for file, held in ((target.companions or {}) | {target.file: content}).items():
            Path(folder, file).write_bytes(held)
        target.read(Path(folder, target.file))


def outcome(name, content):
    """Either "read" or "refused", or else the error and its place; and the traceback."""
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    # A loop in C never reaches Python's handler, so this limit ends the process.
    used = resource.getrusage(resource.RUSAGE_SELF)
    limit = int(used.ru_utime + used.ru_stime) + 4 * SECONDS
    resource.setrlimit(resource.RLIMIT_CPU, (limit, resource.getrlimit(resource.RLIMIT_CPU)[1]))
    try:
        read(name, content)
    except mx.MXNetError:
        return "refused", ""
    except (Exception, TooSlow) as error:
        ours = [x for x in traceback.extract_tb(error.__traceback__) if x.filename.startswith(mx.__path__[0])]
        place = f"{Path(ours[-1].filename).name}:{ours[-1].name}" if ours else "the fuzzer"
        return f"{type(error).__name__} in {place}", traceback.format_exc(limit=-3)[-1200:]
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "read", ""


def search(name, labels):
    """How often each outcome came, and a report of the first failure of each kind."""
    counts, failures = collections.Counter(), {}
    for label in labels:
        kind, details = outcome(name, damaged(name, label))
        counts[kind] += 1
        if details:
            failures.setdefault(kind, f"read({name!r}, damaged({name!r}, {label!r}))\n{details}")
    return counts, failures
