"""A save clears away what killed saves left, and nothing else."""

import os

from autodiff.formats.atomic import atomic_write
from tests.faults.processes import linux_only, run, start


def save(path):
    with atomic_write(path) as file:
        file.write(b"whole")


@linux_only
def test_a_partial_file_stays_while_its_writer_lives_and_goes_after_its_death(tmp_path):
    script = f"""
        writer = mx.recordio.MXRecordIO({str(tmp_path / "a")!r}, "w")
        print(flush=True)
        input()
    """
    with start(script) as process:
        process.stdout.readline()
        (partial,) = os.listdir(tmp_path)
        save(tmp_path / "b")
        assert set(os.listdir(tmp_path)) == {partial, "b"}
        process.kill()
    others = {".mine.partial", f".{int(partial[1:9], 16) ^ 1:08x}{partial[9:]}"}  # a user's, and another machine's
    for name in others:
        (tmp_path / name).touch()
    save(tmp_path / "b")
    assert set(os.listdir(tmp_path)) == {"b", *others}


def test_saves_of_one_process_may_overlap(tmp_path):
    with atomic_write(tmp_path / "a") as file:
        file.write(b"last")
        save(tmp_path / "a")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"last"]


@linux_only
def test_a_forked_child_that_ends_leaves_its_parents_save_alone(tmp_path):
    script = f"""
        path = {str(tmp_path / "a.rec")!r}
        writer = mx.recordio.MXRecordIO(path, "w")
        writer.write(b"once")
        if not os.fork():
            del writer
            sys.exit()
        os.wait()
        writer.close()
        print(*mx.gluon.data.RecordFileDataset(path))
    """
    assert run(script) == ["b'once'"]
