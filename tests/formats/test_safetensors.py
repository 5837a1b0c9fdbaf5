import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import autodiff as mx
from autodiff import cli, nd, npx
from autodiff.gluon import nn
from tests.support import assert_close, values
from tests.support.exportable import chain

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
ARRAYS = {dtype: np.arange(6).reshape(2, 3).astype(dtype) for dtype in DTYPES} | {
    "scalar": np.array(2.5, "f4"),
    "empty": np.zeros((0, 3), "f4"),
    'ü/"<b>': values(4),
}


def assert_same(found, expected):
    assert {k: (x.dtype, x.shape, x.tolist()) for k, x in found.items()} == {
        k: (x.dtype, x.shape, x.tolist()) for k, x in expected.items()
    }


def by_hand(dtype, shape, content, width=0):
    header = json.dumps({"x": {"dtype": dtype, "shape": shape, "data_offsets": [0, len(content)]}}).ljust(width)
    return len(header).to_bytes(8, "little") + header.encode() + content


def test_the_library_reads_ours_and_we_read_its(tmp_path):
    npx.save(tmp_path / "ours.SafeTensors", {name: mx.np.array(x, x.dtype) for name, x in ARRAYS.items()})
    assert_same(load_file(tmp_path / "ours.SafeTensors"), ARRAYS)
    save_file(ARRAYS, tmp_path / "any name", metadata={"format": "pt"})
    loaded = npx.load(tmp_path / "any name")
    assert_same({name: x.asnumpy() for name, x in loaded.items()}, ARRAYS)
    loaded["f4"][0] = 9
    assert loaded["f4"].sum().item() == 39


@pytest.mark.parametrize("width", [0, 0x112, 0x280, 0x8B1F], ids=["plain", "params", "pickle", "gzip"])
def test_bfloat16_and_header_lengths_that_look_like_other_files(width):
    assert nd.load_frombuffer(by_hand("BF16", [2], b"\xc0\x3f\x00\xc0", width))["x"].asnumpy().tolist() == [1.5, -2]


@pytest.mark.parametrize("deduplicate", [False, True])
def test_a_block_with_shared_parameters_comes_back(deduplicate, tmp_path, capsys):
    def build():
        shared = nn.Dense(3)
        return chain(shared, nn.BatchNorm(), shared)

    net, fresh, x, path = build(), build(), nd.array(values(2, 3)), tmp_path / "net.safetensors"
    net.initialize()
    expected = net(x)
    net.save_parameters(path, deduplicate)
    assert len(load_file(path)) == (6 if deduplicate else 8)
    fresh.load_parameters(path)
    assert_close(fresh(x), expected)
    assert cli.main(["inspect", str(path)]) == 0 and "1.running_var" in capsys.readouterr().out


@pytest.mark.parametrize(
    "content, message",
    [
        (by_hand("F32", [2], bytes(8))[:-1], "truncated or damaged"),
        (by_hand("F32", [2], bytes(8))[:20], "truncated or damaged"),
        (by_hand("F32", [2**40], bytes(8)), "truncated or damaged"),
        (by_hand("F32", [1] * 70, bytes(4)), "no array has the shape"),
        (by_hand("F8_E4M3", [2], bytes(2)), "'x' has elements of type F8_E4M3"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(content, message, tmp_path):
    (tmp_path / "bad.safetensors").write_bytes(content)
    with pytest.raises(mx.MXNetError, match=rf"bad\.safetensors: .*{message}"):
        nd.load(tmp_path / "bad.safetensors")


@pytest.mark.parametrize("save", [nd.save, npx.save])
@pytest.mark.parametrize("data", [nd.ones(1), [nd.ones(1)], {"__metadata__": nd.ones(1)}, {1: nd.ones(1)}])
def test_a_refused_save_leaves_the_old_file(save, data, tmp_path):
    path = tmp_path / "old.safetensors"
    path.write_text("old")
    with pytest.raises(mx.MXNetError, match="save: "):
        save(path, data)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
