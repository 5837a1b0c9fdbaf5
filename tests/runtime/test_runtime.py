"""The kernel cache, the thread pool and start-up, most of them in processes of their own."""

import os
import subprocess
import sys
import textwrap

import pytest

from autodiff.runtime.disk_cache import DiskCache

PRELUDE = """
import hashlib, os, sys, threading, time
import autodiff as mx
from autodiff.runtime import linker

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


def run(script, **settings):
    environment = os.environ | {f"AUTODIFF_{name.upper()}": str(value) for name, value in settings.items()}
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_import_loads_no_compiler_and_no_optional_library():
    assert run("print(*{'numba', 'llvmlite', 'scipy', 'tqdm', 'PIL'} & set(sys.modules))") == []


def test_a_warm_cache_needs_no_numba_and_a_damaged_one_is_only_a_miss(tmp_path):
    script = "print(train(), linker.counts['compiled'], 'numba' in sys.modules)"
    answer, compiled, used_numba = run(script, cache_dir=tmp_path)
    assert (int(compiled), used_numba) == (len(list(tmp_path.iterdir())), "True")
    assert run(script, cache_dir=tmp_path) == [answer, "0", "False"]
    first, second, third, fourth, *_ = sorted(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    first.write_bytes(b"")
    second.write_bytes(second.read_bytes()[:200] + bytes(50) + second.read_bytes()[250:])
    third.write_bytes(fourth.read_bytes())
    assert run(script, cache_dir=tmp_path)[:2] == [answer, "3"]


def test_the_cache_keeps_to_its_size_and_drops_the_oldest(tmp_path):
    cache = DiskCache(tmp_path, limit=10_000)
    (tmp_path / "notes.txt").write_text("not ours")
    for number in range(30):
        cache.write(f"k{number}", bytes([number]) * 1000)
        os.utime(tmp_path / f"k{number}.kernel", (number, number))
        assert sum(path.stat().st_size for path in tmp_path.glob("*.kernel")) <= 10_000
    assert (cache.read("k0"), cache.read("k29")) == (None, bytes([29]) * 1000)
    assert (tmp_path / "notes.txt").exists()


def test_a_cache_that_cannot_be_written_is_only_a_miss(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    blocked, full = DiskCache(tmp_path / "file" / "below", 10_000), DiskCache(tmp_path / "full", 10_000)

    def no_space(*paths):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", no_space)
    for cache in (blocked, full):
        cache.write("key", b"code")
        assert cache.read("key") is None
    assert not list(full.directory.iterdir())


def test_results_are_bit_identical_for_any_number_of_threads():
    counts = (1, 2, 5)
    outcomes = [run("print(train(), threading.active_count())", num_threads=count) for count in counts]
    assert outcomes == [[outcomes[0][0], str(count)] for count in counts]


def test_a_bad_thread_count_is_explained():
    script = """
        try:
            train()
        except ValueError as error:
            print(error)
    """
    assert "AUTODIFF_NUM_THREADS is 'many'" in " ".join(run(script, num_threads="many"))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_use_can_compile_and_run():
    script = """
        expected, stop = train(), False
        def keep_busy():
            while not stop:
                train()
        thread = threading.Thread(target=keep_busy)
        thread.start()
        for rows in range(201, 206):
            if not (child := os.fork()):
                os._exit(0 if train(rows) and train() == expected else 1)
            print(os.waitpid(child, 0)[1])
        stop = True
    """
    assert run(script, num_threads=2) == ["0"] * 5


@pytest.mark.skipif(sys.platform == "win32", reason="needs interval timers")
def test_a_long_replay_can_be_interrupted_and_used_again():
    script = """
        import signal
        block = mx.gluon.nn.HybridLambda(lambda x: mx.np.tanh(x[:, None] * x).sum(axis=1))
        block.hybridize(strict=True)
        x = mx.np.ones(400_000)
        block(x[:40_000])
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 1)
        try:
            block(x)
        except KeyboardInterrupt:
            print(round(block(x[:100])[0].item()))
    """
    assert run(script, num_threads=2) == ["76"]
