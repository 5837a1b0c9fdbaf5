"""A damaged, read-only, full or shared kernel cache costs compile time and nothing else."""

import os
import shutil

import pytest

from tests.faults.processes import finish, linux_only, run, start

REPORT = "print(train(), llvm.counts['compiled'], 'numba' in sys.modules)"


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """A cache that one cold run filled, and that run's answer."""
    directory = tmp_path_factory.mktemp("cache")
    script = """
        from autodiff.backends.cpu.runtime.threads import the_pool
        the_pool()
        for entry in os.scandir(os.environ["AUTODIFF_CACHE_DIR"]):
            os.utime(entry, (0, 0))  # marks the replay loop
    """
    answer, compiled, used_numba = run(script, REPORT, cache_dir=directory)
    assert (int(compiled), used_numba) == (len(list(directory.iterdir())), "True")
    return directory, answer


@pytest.fixture
def answer(filled):
    return filled[1]


@pytest.fixture
def cache(filled, tmp_path):
    def copy(source, target):  # Wine 8 aborts in copy2
        os.utime(shutil.copy(source, target), (0, os.stat(source).st_mtime))

    return shutil.copytree(filled[0], tmp_path / "cache", copy_function=copy)


def kernels(cache):
    """Its files but the replay loop's, which takes seconds to compile."""
    return sorted(path for path in cache.iterdir() if path.stat().st_mtime)


def drop_kernels(cache):
    dropped = kernels(cache)
    for path in dropped:
        path.unlink()
    return len(dropped)


def test_a_warm_cache_needs_no_compiler(cache, answer):
    assert run(REPORT, cache_dir=cache) == [answer, "0", "False"]


def test_damaged_files_are_compiled_again_and_replaced(cache, answer):
    empty, overwritten, swapped, other, *_ = kernels(cache)
    empty.write_bytes(b"")
    overwritten.write_bytes(overwritten.read_bytes()[:200] + b"\xff" * 50 + overwritten.read_bytes()[250:])
    swapped.write_bytes(other.read_bytes())
    other.write_bytes(other.read_bytes()[:-1])
    assert run(REPORT, cache_dir=cache)[:2] == [answer, "4"]
    assert run(REPORT, cache_dir=cache)[:2] == [answer, "0"]


@linux_only
def test_what_is_no_file_is_a_miss(cache, answer):
    directory, pipe, loop, endless, *_ = paths = kernels(cache)
    for path in paths[:4]:
        path.unlink()
    directory.mkdir()
    os.mkfifo(pipe)
    loop.symlink_to(loop)
    endless.symlink_to("/dev/zero")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30));"
    assert run(limit + REPORT, cache_dir=cache)[:2] == [answer, "4"]


@linux_only
def test_a_read_only_cache_is_still_read(cache, answer):
    dropped, before = drop_kernels(cache), set(cache.iterdir())
    cache.chmod(0o555)
    script = """
        import ctypes
        if not os.getuid():  # root may write anywhere, until Linux's capset takes that away
            assert not ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)())
    """
    assert run(script, REPORT, cache_dir=cache) == [answer, str(dropped), "False"]
    assert set(cache.iterdir()) == before


@linux_only
def test_a_full_cache_keeps_no_partial_file(cache, answer):
    dropped, before = drop_kernels(cache), set(cache.iterdir())
    limit = "import resource; sys.dont_write_bytecode = True; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert run(limit, REPORT, cache_dir=cache) == [answer, str(dropped), "False"]
    assert set(cache.iterdir()) == before


def test_a_cache_that_vanishes_or_cannot_be_made(cache, answer):
    drop_kernels(cache)
    script = """
        import shutil
        from autodiff.backends.cpu.runtime.threads import the_pool
        the_pool()
        shutil.rmtree(os.environ["AUTODIFF_CACHE_DIR"])
        open(os.environ["AUTODIFF_CACHE_DIR"], "w").close()
    """
    assert run(script, REPORT, cache_dir=cache)[0] == answer


def test_processes_may_fill_one_cache_at_once(cache, answer):
    drop_kernels(cache)
    writers = [start("print(flush=True); input()", REPORT, cache_dir=cache) for _ in range(3)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        print(file=writer.stdin, flush=True)
    assert [finish(writer)[0] for writer in writers] == [answer] * 3
    assert run(REPORT, cache_dir=cache)[:2] == [answer, "0"]


@linux_only
def test_readers_see_whole_files_while_others_write_and_trim(tmp_path):
    script = """
        from autodiff.compiler.codegen.disk_cache import DiskCache
        children = []
        for writer in range(3):
            if not (child := os.fork()):
                cache, hits = DiskCache.from_environment(), 0
                for turn in range(150):
                    cache.write(str(turn % 20), bytes([turn % 20, writer]) * 50_000)
                    for key in range(turn % 4, 20, 4):
                        if (code := cache.read(str(key))) is not None:
                            assert code == bytes([key, code[1]]) * 50_000
                            hits += 1
                os._exit(0 if hits else 1)
            children.append(child)
        print(*[os.waitpid(child, 0)[1] for child in children])
    """
    assert run(script, cache_dir=tmp_path, cache_mb=1) == ["0"] * 3
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 2 << 20
