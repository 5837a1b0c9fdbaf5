"""Dropout's masks and BatchNorm's statistics, eagerly and hybridized."""

import numpy as np

import autodiff as mx
from tests.support import assert_close, dense, values, variable


def test_seed_fixes_dropout_masks_with_or_without_hybridize(numpy_mode):
    """One seed gives one series of dropout masks, fresh on each call and reused by backward."""

    def masks(hybridize):
        layer = mx.gluon.nn.Dropout(0.5)
        layer.hybridize(hybridize, strict=True)
        mx.random.seed(11)
        series = []
        for _ in range(3):
            x = variable(np.ones((8, 16), dtype="float32"))
            with mx.autograd.record():
                out = layer(x)
            out.backward()
            series.append(out.asnumpy())
            assert_close(x.grad, series[-1])
        return np.stack(series)

    eager = masks(False)
    assert set(np.unique(eager)) == {0, 2}
    assert (eager[0] != eager[1]).any() and (eager[1] != eager[2]).any()
    np.testing.assert_array_equal(masks(True), eager)
    np.testing.assert_array_equal(masks(True), eager)


def test_batch_norm_without_scale_or_center_still_tracks_the_mean(numpy_mode):
    """Each training step moves the running mean once, even if no gradient reaches BatchNorm."""
    batches = [values(6, 3, seed=i) + 2 for i in range(3)]
    for hybridize in (False, True):
        norm = mx.gluon.nn.BatchNorm(momentum=0.75, scale=False, center=False, in_channels=3)
        norm.initialize()
        net = mx.gluon.nn.HybridSequential()
        net.add(norm, dense(values(2, 3)))
        net.hybridize(hybridize, strict=True)
        expected = np.zeros(3)
        for batch in batches:
            with mx.autograd.record():
                out = net(mx.np.array(batch))
            out.backward()
            expected = 0.75 * expected + 0.25 * batch.mean(axis=0)
        mx.npx.waitall()
        assert_close(norm.running_mean.data(), expected)
