"""A hybridized block gives eager's answer to each call, whatever the calls before it."""

import numpy as np

import autodiff as mx
from tests.support import assert_close, dense, values, variable


def test_shape_read_in_forward_is_that_of_the_current_input(numpy_mode):
    """A number taken from x.shape is not frozen at the first call."""

    class RowMean(mx.gluon.HybridBlock):
        def forward(self, x):
            return x.sum(axis=1) / x.shape[1]

    block = RowMean()
    for hybridize in (False, True):
        block.hybridize(hybridize, strict=True)
        for shape in [(2, 3), (2, 5), (4, 1), (2, 3)]:
            data = values(*shape)
            assert_close(block(mx.np.array(data)), data.mean(axis=1))


def test_branch_on_training_mode_is_taken_on_every_call(numpy_mode):
    """A branch on autograd.is_training() follows the mode of each call, not of the first."""

    class HalveInTraining(mx.gluon.HybridBlock):
        def forward(self, x):
            return x * 0.5 if mx.autograd.is_training() else x + 1

    data = values(2, 3)
    x, block = mx.np.array(data), HalveInTraining()
    for hybridize in (False, True):
        block.hybridize(hybridize, strict=True)
        for training in (True, False, True):
            with mx.autograd.record(train_mode=training):
                out = block(x)
            assert_close(out, data * 0.5 if training else data + 1)
        assert_close(block(x), data + 1)


def test_optional_argument_may_come_and_go(numpy_mode):
    """An argument may be None on one call, an array on the next, and left out on a third."""

    class WeightedSum(mx.gluon.HybridBlock):
        def forward(self, x, weights=None):
            return (x if weights is None else x * weights).sum(axis=1)

    data, weights = values(2, 3), values(2, 3, seed=1)
    x, block = mx.np.array(data), WeightedSum()
    for hybridize in (False, True):
        block.hybridize(hybridize, strict=True)
        assert_close(block(x, None), data.sum(axis=1))
        assert_close(block(x, mx.np.array(weights)), (data * weights).sum(axis=1))
        assert_close(block(x), data.sum(axis=1))


def test_unused_input_and_discarded_layer_are_harmless(numpy_mode):
    """An ignored input, or a lazily shaped layer whose result is dropped, changes nothing."""

    class KeepOneHead(mx.gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.kept = mx.gluon.nn.Dense(2, use_bias=False)
            self.dropped = mx.gluon.nn.Dense(4)

        def forward(self, x, side, ignored):
            self.dropped(side)
            return self.kept(x)

    data = values(5, 3)
    for hybridize in (False, True):
        block = KeepOneHead()
        block.initialize(mx.init.One())
        block.hybridize(hybridize, strict=True)
        x = variable(data)
        with mx.autograd.record():
            out = block(x, mx.np.ones((5, 6)), mx.np.ones((7,)))
        out.backward()
        assert_close(out, data @ np.ones((3, 2)))
        assert_close(x.grad, np.full((5, 3), 2.0))


def test_index_in_hybrid_forward_selects_a_row():
    """x[0] inside hybrid_forward is the first row, not the first output of a symbol."""

    class FirstRow(mx.gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            return F.relu(x)[0]

    data, block = values(4, 3), FirstRow()
    for hybridize in (False, True):
        block.hybridize(hybridize, strict=True)
        assert_close(block(mx.nd.array(data)), np.maximum(data[0], 0))


def test_constant_may_be_returned_beside_a_trained_output(numpy_mode):
    """Returning a constant untouched does not stop the backward pass of the other output."""
    data, weight, grid = values(4, 3), values(2, 3, seed=1), values(2, seed=2)

    class WithGrid(mx.gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.project = dense(weight)
            self.grid = mx.gluon.Parameter("grid", shape=(2,), grad_req="null")
            self.grid.initialize()
            self.grid.set_data(mx.np.array(grid))

        def forward(self, x):
            return self.project(x), self.grid.data()

    for hybridize in (False, True):
        block = WithGrid()
        block.hybridize(hybridize, strict=True)
        with mx.autograd.record():
            out, constant = block(mx.np.array(data))
            loss = (out * constant).sum()
        loss.backward()
        assert_close(constant, grid)
        assert_close(block.project.weight.grad(), np.outer(grid, data.sum(axis=0)))


def test_output_survives_the_next_call(numpy_mode):
    """A result belongs to the caller: later calls do not overwrite it, even with static_alloc."""
    weight, batches = values(2, 3), [values(4, 3, seed=i) for i in (1, 2, 3)]
    for options in ({}, {"static_alloc": True, "static_shape": True}):
        layer = dense(weight)
        layer.hybridize(strict=True, **options)
        outputs = [layer(mx.np.array(batch)) for batch in batches]
        for out, batch in zip(outputs, batches, strict=False):
            assert_close(out, batch @ weight.T)
