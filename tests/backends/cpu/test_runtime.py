"""The kernel cache's size, the thread pool and start-up, most of them in processes of their own."""

import os

from autodiff.compiler.codegen.disk_cache import DiskCache
from tests.faults.processes import run


def test_import_loads_no_compiler_and_no_optional_library():
    assert run("print(*{'numba', 'llvmlite', 'scipy', 'tqdm', 'PIL'} & set(sys.modules))") == []


def test_the_cache_keeps_to_its_size_and_drops_the_oldest(tmp_path):
    cache = DiskCache(tmp_path, limit=10_000)
    (tmp_path / "notes.txt").write_text("not ours")
    for number in range(30):
        cache.write(f"k{number}", bytes([number]) * 1000)
        os.utime(tmp_path / f"k{number}.kernel", (number, number))
        assert sum(path.stat().st_size for path in tmp_path.glob("*.kernel")) <= 10_000
    assert (cache.read("k0"), cache.read("k29")) == (None, bytes([29]) * 1000)
    assert (tmp_path / "notes.txt").exists()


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
