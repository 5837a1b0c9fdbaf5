import io
import os
import pickle
import signal
import struct
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest

import autodiff as mx
from autodiff.core.errors import FormatError
from tests.support import refuses, values
from tests.support.model_files import recorded, unpack

DATA = values(2, 3)
SPARSE = [[0, 1, 0], [0, 0, 0], [2, 0, 3]]


def one_array(header, elements=b""):
    return struct.pack("<3Q", 0x112, 0, 1) + header + elements + struct.pack("<Q", 0)


@pytest.mark.parametrize(
    "header",
    [
        struct.pack("<3I3i", 2, 2, 3, 2, 7, 0),
        struct.pack("<Ii2q3i", 0xF993FAC8, 2, 2, 3, 1, 0, 0),
        struct.pack("<I2i2q3i", 0xF993FAC9, 0, 2, 2, 3, 1, 0, 0),
        struct.pack("<I2i2q3i", 0xF993FACA, 0, 2, 2, 3, 1, 0, 0),
    ],
    ids=["v0_on_a_gpu", "v1", "v2", "v3"],
)
def test_every_version_of_a_record_reads_the_same(header):
    (array,) = mx.nd.load_frombuffer(one_array(header, DATA.tobytes()))
    assert array.tolist() == DATA.tolist() and array.context == mx.cpu()


@pytest.mark.parametrize("generation", [1, 2])
def test_files_from_mxnet(generation, tmp_path):
    unpack(generation, tmp_path)
    sparse = {name: x.tolist() for name, x in mx.nd.load(tmp_path / "sparse.params").items()}
    assert sparse == {"csr": SPARSE, "row_sparse": SPARSE, "none": [[0] * 3] * 3}
    typed = mx.npx.load(tmp_path / "dtypes.params")
    assert [(x.dtype.str[1:], x.tolist()) for x in typed] == [
        (x, [1, 2]) for x in ["f2", "f4", "f8", "u1", "i1", "i4", "i8"]
    ]
    shapes = mx.npx.load(tmp_path / "shapes.params")
    assert (shapes["scalar"].tolist(), shapes["empty"].shape) == (3, (2, 0))
    if generation == 2:
        assert shapes["csr"].tolist() == shapes["row_sparse"].tolist() == SPARSE
        assert mx.npx.load(tmp_path / "bfloat16.params")["arr_0"].tolist() == [1.5, -3]


@pytest.mark.parametrize("name, space", [("dtypes", mx.nd), ("shapes", mx.npx)])
def test_we_write_the_bytes_that_mxnet_does(name, space, tmp_path):
    space.save(tmp_path / "ours", space.load(unpack(1, tmp_path) / f"{name}.params"))
    assert (tmp_path / "ours").read_bytes() == recorded(1)[f"file/{name}.params"].tobytes()


def test_numpy_and_npx_read_each_other(tmp_path):
    path = tmp_path / "file"
    mx.npx.save(path, mx.np.array(DATA))
    assert np.load(path).tolist() == mx.npx.load(path).tolist() == mx.nd.load(path)[0].tolist() == DATA.tolist()
    mx.npx.savez(path, mx.np.array(DATA), file=mx.np.array(True, dtype=bool))
    assert {k: x.tolist() for k, x in dict(np.load(path)).items()} == {"arr_0": DATA.tolist(), "file": True}
    np.savez_compressed(tmp_path / "theirs.npz", x=np.asfortranarray(DATA.astype(">f8")), é=np.zeros((0, 2)))
    found = mx.npx.load(tmp_path / "theirs.npz")
    assert (found["x"] * 1).tolist() == DATA.tolist() and found["é"].shape == (0, 2)


def npy(header):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode()


def zipped(name, content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


HUGE_NPY = npy("{'descr': '<f4', 'fortran_order': False, 'shape': (100000, 100000)}")
# An empty CSR matrix, for which MXNet writes no row pointers.
HUGE_SPARSE = struct.pack("<I2iqi2q3i", 0xF993FAC9, 2, 1, 0, 2, 2**40, 2, 1, 0, 0) + struct.pack("<2iq", 6, 1, 0) * 2
BAD_FILES = {
    "it is empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
    "it is JSON text": b'{"nodes": []}',
    "HTML": b"\n<!DOCTYPE html>",
    "pickle": pickle.dumps([1]),
    "unknown kind": b"hello",
    "1,099,511,627,776 arrays": struct.pack("<3Q", 0x112, 0, 2**40),
    "40,000,000,000 bytes, and 8": one_array(struct.pack("<I2i2q3i", 0xF993FAC9, 0, 2, 10**5, 10**5, 1, 0, 0)),
    "no array has the shape": one_array(struct.pack("<I2i2q3i", 0xF993FAC9, 0, 2, 0, 2**62, 1, 0, 0)),
    "1,000,000 axes": one_array(struct.pack("<I", 10**6)),
    "99 is not the number of a dtype": one_array(struct.pack("<2I3i", 1, 1, 1, 0, 99)),
    "past the limit of 4 GiB": one_array(HUGE_SPARSE),
    "40,000,000,000 bytes": HUGE_NPY,
    "would take 40,000,000,000": zipped("x.npy", HUGE_NPY),
    "nothing is unpickled": npy("{'descr': '|O', 'fortran_order': False, 'shape': ()}"),
    "Unpack it first": zipped("model.params", b"x"),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_named_with_its_cause_before_any_large_allocation(cause, tmp_path):
    (tmp_path / "bad.params").write_bytes(BAD_FILES[cause])
    tracemalloc.start()
    with pytest.raises(FormatError, match=rf"bad\.params: .*{cause}"):
        mx.nd.load(tmp_path / "bad.params")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


@pytest.mark.parametrize("generation, name", [(1, "sparse"), (1, "shapes"), (2, "shapes")])
def test_damage_gives_a_format_error_or_arrays(generation, name):
    whole, random = recorded(generation)[f"file/{name}.params"], np.random.default_rng(0)
    for length in range(0, len(whole), 1 + len(whole) // 300):
        with pytest.raises(FormatError):
            mx.nd.load_frombuffer(whole[:length].tobytes())
    for _ in range(400):
        changed = whole.copy()
        changed[random.integers(len(whole))] = random.choice([0, 1, 128, 255])
        try:
            assert isinstance(mx.nd.load_frombuffer(changed.tobytes()), dict | list)
        except FormatError:
            continue


def test_loading_takes_little_more_memory_than_the_data(tmp_path):
    mx.nd.save(tmp_path / "large", [mx.nd.zeros(2**22)])
    tracemalloc.start()
    mx.nd.load(tmp_path / "large")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * 2**24


SAVE_PAST_A_LIMIT = """
import resource, signal, sys
import autodiff as mx
save, data = mx.nd.save, mx.nd.zeros(100_000)
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
save(sys.argv[1], data)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize("killed", [False, True])
def test_a_save_that_stops_halfway_leaves_the_old_file(killed, tmp_path):
    """At the limit the system refuses the write, or by default kills the process."""
    mx.nd.save(path := tmp_path / "net.params", mx.nd.ones(2))
    command = [sys.executable, "-B", "-c", SAVE_PAST_A_LIMIT, path, "SIG_DFL" if killed else "SIG_IGN"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert mx.nd.load(path)[0].tolist() == [1, 1]
    if killed:
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert f"File too large: '{path}'" in done.stderr and os.listdir(tmp_path) == ["net.params"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_saving_keeps_a_link_and_the_permissions(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    mx.nd.save(tmp_path / "link", {"x": mx.nd.ones(1)})
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    assert list(mx.nd.load(tmp_path / "real")) == ["x"]


@pytest.mark.parametrize("data", [[DATA], {1: mx.nd.ones(1)}, "text"])
def test_only_arrays_are_saved(data, tmp_path):
    with refuses(TypeError, "save"):
        mx.nd.save(tmp_path / "file", data)
    assert not os.listdir(tmp_path)


def test_a_shape_that_python_2_wrote(tmp_path):
    np.save(tmp_path / "a.npy", np.eye(2, dtype="float32"))
    content = (tmp_path / "a.npy").read_bytes()
    (tmp_path / "a.npy").write_bytes(content.replace(b"(2, 2), }  ", b"(2L, 2L), }"))
    assert b"2L" in (tmp_path / "a.npy").read_bytes()
    assert mx.npx.load(tmp_path / "a.npy").tolist() == [[1, 0], [0, 1]]
