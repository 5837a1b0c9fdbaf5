import gzip
import re

import numpy as np
import pytest

from autodiff import cli


def accuracy(output):
    assert "hybridized matches eager" in output
    assert re.search(r"eager [\d.]+ ms, hybridized [\d.]+ ms", output)
    return float(re.fullmatch(r"test accuracy: ([01]\.\d{3})", output.splitlines()[-1])[1])


def test_digits(capsys):
    assert cli.main(["demo"]) == 0
    assert accuracy(capsys.readouterr().out) >= 0.97


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
def test_idx_folder(precision, tmp_path, capsys):
    random = np.random.default_rng(0)
    for prefix, count in (("train", 640), ("t10k", 50)):
        labels = random.integers(4, size=count)
        images = random.integers(60, size=(count, 8, 8))
        images[np.arange(count), 2 * labels] = 255  # the class is the row that is bright
        for kind, array in (("images-idx3", images), ("labels-idx1", labels)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (tmp_path / f"{prefix}-{kind}-ubyte.gz").write_bytes(gzip.compress(header + array.astype("u1").tobytes()))
    assert cli.main(["demo", "--data", str(tmp_path), "--precision", precision]) == 0
    assert accuracy(capsys.readouterr().out) >= 0.9


def test_a_folder_without_images_is_explained(tmp_path, capsys):
    assert cli.main(["demo", "--data", str(tmp_path)]) == 1
    assert "train-images" in capsys.readouterr().err
