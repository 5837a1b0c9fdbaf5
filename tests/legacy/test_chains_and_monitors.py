"""What tests/legacy/scenarios.py does not compare with MXNet."""

import logging

from autodiff.contrib.svrg_optimization.svrg_module import SVRGModule

import autodiff as mx
from tests.legacy.scenarios import batches, chain, filled, linear_classifier
from tests.support import assert_close, refuses


def test_modules_of_a_chain_keep_their_counts_apart_in_a_shared_optimizer():
    """In MXNet they would count each other's steps, which changes Adam's corrections."""
    found = []
    for optimizer in "adam", mx.optimizer.Adam(0.01, rescale_grad=1 / 4):
        mx.random.seed(0)
        modules = chain(mx, None)
        modules.fit(batches(mx), num_epoch=2, optimizer=optimizer)
        found.append(modules.get_params()[0]["b_weight"])
    assert_close(*found)


def test_a_chain_refuses_parameters_with_one_name():
    layer = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4, name="a")
    modules = mx.mod.SequentialModule()
    for _ in range(2):
        modules.add(mx.mod.Module(layer, label_names=None), auto_wiring=True)
    with refuses(RuntimeError, "call bind first"):
        modules.init_params()
    modules.bind([("data", (2, 4))])
    with refuses(ValueError, "several modules have"):
        modules.init_params()


def test_a_monitor_sees_the_draws_of_the_real_pass_and_changes_nothing(caplog):
    noisy = mx.sym.Dropout(mx.sym.BatchNorm(mx.sym.var("data"), name="norm"), name="drop")
    graph, found, seen = mx.sym.SoftmaxOutput(noisy, name="softmax"), [], []
    for monitor in None, mx.mon.Monitor(1, lambda x: seen.append(x) or x.sum(), "softmax_output"):
        mx.random.seed(0)
        module = mx.mod.Module(graph)
        with caplog.at_level(logging.INFO):
            module.fit(batches(mx), num_epoch=1, monitor=monitor)
        found.append([module.get_outputs()[0], module.get_params()[1]["norm_moving_mean"]])
    for plain, watched in zip(*found, strict=True):
        assert_close(watched, plain)
    assert_close(seen[-1], found[0][0])
    assert "Batch:       2 softmax_output" in caplog.text


def test_bulk_is_a_hint_that_is_given_back():
    with mx.engine.bulk(10):
        assert mx.engine.set_bulk_size(3) == 10
    assert mx.engine.set_bulk_size(0) == 0


def test_features():
    features = mx.runtime.Features()
    assert features.is_enabled("int64_tensor_size") and not features["MKLDNN"].enabled
    assert features.is_enabled("CUDA") == bool(mx.num_gpus())
    with refuses(RuntimeError, "'x' is unknown"):
        features.is_enabled("x")


def test_svrg_with_a_fresh_snapshot_at_each_step_is_gradient_descent():
    """MXNet adds the previous snapshot's gradient into each new one."""
    whole, found = mx.io.NDArrayIter(filled("x", (4, 3)), mx.nd.array([0, 1, 1, 0]), batch_size=4), []
    for module in mx.mod.Module(linear_classifier(mx)), SVRGModule(linear_classifier(mx), update_freq=1):
        module.fit(whole, num_epoch=3, initializer=mx.init.Zero())
        found.append(module.get_params()[0]["a_weight"])
    assert_close(*found)
