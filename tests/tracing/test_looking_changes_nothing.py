"""Views and exports run a block's `forward`, and leave the block as they found it."""

import collections

import numpy as np
import pytest

import autodiff as mx
from autodiff.gluon import nn
from tests.support import Apply, refuses, values
from tests.support.onnx_runtime import assert_exports

LOOKS = {
    "explain": lambda block, x, folder: block.explain(x),
    "export": lambda block, x, folder: block.export(folder / "net"),
    "onnx": lambda block, x, folder: mx.onnx.export(block, folder / "net.onnx", x),
}


class Diarist(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.dense, self.calls, self.sizes, self.hidden = nn.Dense(3), 0, collections.deque(), None

    def forward(self, x):
        self.calls += 1
        self.sizes.append(x.ndim)
        self.hidden = self.dense(x)
        return self.hidden * 2


@pytest.mark.filterwarnings("ignore::autodiff.HybridizeWarning")
@pytest.mark.parametrize("dialect", [mx.nd, mx.np], ids=["nd", "np"])
@pytest.mark.parametrize("look", LOOKS)
def test_attributes_stay(look, dialect, tmp_path):
    block, x = Diarist(), dialect.array(values(2, 4))
    block.initialize()
    block.hybridize()
    y = block(x)
    LOOKS[look](block, x, tmp_path)
    assert (block.calls, list(block.sizes)) == (1, [2])
    assert (block.hidden * 2).tolist() == y.tolist()


def test_a_generator_of_the_users_stays():
    generator = np.random.default_rng(0)
    assert not Apply(lambda x: x * generator.random()).explain(mx.np.ones(2)).compiled
    assert generator.random() == np.random.default_rng(0).random()


def test_an_export_to_onnx_that_initializes_a_block_is_its_first_call(tmp_path):
    first, second, x = Diarist(), Diarist(), mx.np.array(values(2, 4))
    for block in first, second:
        block.initialize()
        mx.onnx.export(block, tmp_path / "net.onnx", x)
    assert (first.calls, first.hidden.asnumpy().shape) == (1, (2, 3))
    assert first(x).tolist() != second(x).tolist()
    assert_exports(first, tmp_path / "net.onnx", (x,))


def test_an_export_needs_a_result(tmp_path):
    block = Apply(lambda x: None)
    block.hybridize(strict=True)
    block(mx.np.ones(2))
    with refuses(ValueError, "returns no arrays"):
        block.export(tmp_path / "net")
