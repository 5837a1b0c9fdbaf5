"""A short seeded run of the file fuzzer, and each kind of damage that once got past a reader."""

import gzip
import json
import os
import struct
import sys
import tarfile
import zlib

import numpy as np
import pytest

if sys.platform != "linux":
    pytest.skip("the limits on memory and time are Linux's", allow_module_level=True)

import autodiff as mx
from autodiff.formats.raw_arrays import densified, sparse_data
from tests.fuzz.files.search import damaged, limit_process, outcome, read, search
from tests.fuzz.files.targets import targets
from tests.fuzz.workers import Worker


@pytest.fixture(scope="module")
def worker():
    with Worker(limit_process) as limited:
        yield limited


def test_damaged_files_give_only_our_errors(worker):
    for name, target in targets().items():
        counts, failures = worker.call(search, name, range(target.quick_count))
        assert not failures, "\n".join(failures.values())
        assert counts["refused"], name


def test_a_crash_is_seen_and_survived():
    with Worker() as plain:
        assert plain.call(os._exit, 1) is None
        assert plain.call(abs, -2) == 2


def test_memory_is_capped(worker):
    with pytest.raises(MemoryError):
        worker.call(bytearray, 2**31)


def test_a_gzipped_idx_file_is_unpacked_only_as_far_as_its_header_says(worker):
    bomb = gzip.compress(struct.pack(">4I", 0x803, 2, 3, 3)) + gzip.compress(bytes(2**22)) * 512
    assert worker.call(outcome, "mnist", bomb) == ("refused", "")


def test_an_empty_idx_array_with_impossible_sizes():
    with pytest.raises(mx.MXNetError, match="no array has the shape"):
        read("mnist", struct.pack(">5I", 0x804, 0, *[2**32 - 1] * 3))


def test_a_zip_member_with_no_name():
    content = targets()["npz"].examples[0]
    name = content.rindex(b"PK\1\2") + 46
    with pytest.raises(mx.MXNetError, match="is no array"):
        read("npz", content[:name] + b"\0" + content[name + 1 :])


@pytest.mark.parametrize(
    ("name", "label"),
    [("vectors-zip", 616), ("vectors-zip", 509), ("wikitext-zip", 1037), ("shards", 3596), ("tokenizer", 4285)],
)
def test_damage_that_a_library_has_its_own_error_for(name, label):
    with pytest.raises(mx.MXNetError, match=r"damaged zip archive|has no model-|no valid tokenizer"):
        read(name, damaged(name, f"1/{label}"))


def test_a_count_of_vectors_with_thousands_of_digits():
    with pytest.raises(mx.MXNetError, match="line 2 is not a token"):
        read("vectors", b"9" * 5000 + b" 2\nthe 1 2\n")


def test_an_offset_far_past_the_end_of_the_records():
    with pytest.raises(mx.MXNetError, match="ends before byte 9223372036854775807"):
        read("index", b"0\t9223372036854775807\n")


@pytest.mark.parametrize("size", [2**40, 2**63])
@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE])
def test_a_tar_header_with_a_huge_size(worker, kind, size):
    member = tarfile.TarInfo("test_batch.bin")
    member.type, member.size = kind, size
    assert worker.call(outcome, "cifar", gzip.compress(member.tobuf(tarfile.GNU_FORMAT))) == ("refused", "")


def test_a_sparse_array_with_more_rows_than_row_pointers():
    with pytest.raises(mx.MXNetError, match="indptr has 2 numbers"):
        sparse_data((2**55, 1), np.ones(1), np.array([0]), np.array([0, 1]))


def test_a_sparse_array_that_is_too_large_for_the_memory_left(worker):
    with pytest.raises(mx.MXNetError, match="does not fit in memory"):
        worker.call(densified, sparse_data((2**14, 2**15), np.ones((1, 2**15)), np.array([0])))


@pytest.mark.parametrize("text", ["[]", "[1, 2]", "{}", "[" * 5000], ids=len)
def test_a_malformed_initializer(text):
    with pytest.raises(mx.MXNetError, match="JSON"):
        mx.init.create(text)


def test_a_cross_product_refuses_a_long_axis_before_taking_it_apart():
    with pytest.raises(mx.MXNetError, match="2 or 3"):
        mx.np.cross(mx.np.zeros((0, 10**9)), mx.np.zeros((0, 3)))


def test_a_shape_that_depends_on_values_inside_a_loop():
    def step(item, state):
        return mx.sym.contrib.dynamic_reshape(item, state), state

    outputs, _ = mx.sym.contrib.foreach(step, mx.sym.var("data"), mx.sym.ones((1,)))
    with pytest.raises(mx.MXNetError, match="depends on values"):
        mx.sym.load_json(outputs.tojson()).infer_shape(data=(2, 1))


def states_with(old, new):
    content = targets()["states"].examples[0]
    end = 24 + int.from_bytes(content[16:24], "little")
    assert old.encode() in content[24:end]
    text = content[24:end].replace(old.encode(), new.encode(), 1)
    return content[:12] + struct.pack("<IQ", zlib.crc32(text + content[end:]), len(text)) + text + content[end:]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('["step", 2]', '["step", {"tuple": []}]', "the setting 'step'"),
        ('["beta1", 0.9]', '["beta1", null]', "the setting 'beta1'"),
        ('["beta1", 0.9]', '["scalars", 0.9]', "the setting 'scalars'"),
        ('"names", {"dict": [', '"names", {"dict": [{"tuple": ["c", {"list": []}]}, ', "the parameters' names"),
        ("[0, 1]", "[0, -1]", "the counts"),
        ('{"array"', '"text", {"array"', "the arrays"),
        ('"float32"', json.dumps("9" * 5000), "damaged"),
    ],
    ids=lambda text: text[:20],
)
def test_states_of_the_wrong_kind_are_refused_on_loading(old, new, message):
    with pytest.raises(mx.MXNetError, match=message):
        read("states", states_with(old, new))
