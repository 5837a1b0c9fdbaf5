import logging

import numpy as np
import pytest

import autodiff as mx
from autodiff import nd, sym
from tests.support import assert_close, refuses, values
from tests.support.model_files import recorded, unpack
from tests.symbol import programs


def test_fitting_gives_mxnets_parameters_score_and_predictions():
    for name, found in programs.fitted(mx).items():
        np.testing.assert_allclose(found, recorded(1)[f"fitted/{name}"], 1e-3, 1e-5, err_msg=name)


def test_a_checkpoint_predicts_for_any_batch_size_without_labels(tmp_path):
    module = mx.mod.Module.load(unpack(1, tmp_path) / "vision", 0, label_names=None, context=[mx.cpu(0), mx.cpu(1)])
    module.bind([("data", (1, 3, 9, 9))], for_training=False)
    assert_close(module.predict(programs.draw(2, 3, 9, 9)), recorded(1)["vision"])
    assert module.output_shapes == [("softmax_output", (2, 3))]


def regression(**options):
    net = sym.LinearRegressionOutput(sym.FullyConnected(sym.var("data"), num_hidden=1, name="fc"), name="softmax")
    return mx.mod.Module(net, **options)


DATA = values(8, 2), values(8)
SETTINGS = {"eval_metric": "mse", "optimizer": "adam", "initializer": mx.init.One()}


def test_training_resumes_exactly_and_calls_back(tmp_path, caplog):
    data, whole, prefix = mx.io.NDArrayIter(*DATA, 2), regression(), tmp_path / "net"
    each_epoch = [
        mx.callback.module_checkpoint(whole, prefix, 1, True),
        mx.callback.do_checkpoint(tmp_path / "plain", 2),
    ]
    each_batch = [mx.callback.Speedometer(2, 2), mx.callback.log_train_metric(3), mx.callback.ProgressBar(4, 4)]
    with caplog.at_level(logging.INFO):
        whole.fit(data, data, epoch_end_callback=each_epoch, batch_end_callback=each_batch, num_epoch=2, **SETTINGS)
    for line in ("Epoch[1] Batch [0-2]\tSpeed", "Batch[3] Train-mse=", "[==--] 50%", "Epoch[1] Validation-mse="):
        assert line in caplog.text
    resumed = mx.mod.Module.load(prefix, 1, load_optimizer_states=True)
    resumed.fit(data, begin_epoch=1, num_epoch=2, **SETTINGS)
    expected = mx.model.load_checkpoint(tmp_path / "plain", 2)[1]["fc_weight"].tolist()
    assert resumed.get_params()[0]["fc_weight"].tolist() == expected != [[1, 1]]


def test_steps_by_hand_with_fixed_parameters_and_input_gradients():
    module, (x, y) = regression(fixed_param_names=["fc_bias"]), DATA
    module.bind([("data", (2, 2))], [("softmax_label", (2,))], inputs_need_grad=True)
    module.init_params(mx.init.One())
    module.init_optimizer(optimizer_params={"learning_rate": 0.1})
    module.forward_backward(mx.io.DataBatch([nd.array(x)], [nd.array(y)]))
    module.update()
    error = (x.sum(1) - y)[:, None]
    assert_close(module.get_input_grads()[0], error * [1, 1])
    assert_close(module.get_params()[0]["fc_weight"], 1 - 0.1 * error.T @ x / 2)
    assert module.get_params()[0]["fc_bias"].item() == 0


def test_modules_share_parameters_and_carry_states():
    net = sym.FullyConnected(sym.var("data"), num_hidden=1, no_bias=True) + sym.var("memory")
    first, second = (mx.mod.Module(net, label_names=None, state_names=["memory"]) for _ in range(2))
    first.bind([("data", (1, 2))])
    first.init_params()
    second.bind([("data", (3, 2))], for_training=False, shared_module=first)
    first.init_params(mx.init.One(), force_init=True)
    second.set_states(value=5)
    assert second.predict(nd.ones((3, 2))).tolist() == [[7]] * 3


def test_mistakes_are_explained(tmp_path):
    module = regression()
    with pytest.raises(mx.MXNetError, match="call bind first"):
        module.init_params()
    with refuses(ValueError, r"\['x'\], and data_names is \['data'\]"):
        module.bind([("x", (2, 2))])
    module.bind([("data", (2, 2))])
    nd.save(tmp_path / "bad.params", {"arg:fc_weight": nd.ones((1, 3)), "arg:fc_bias": nd.ones(1)})
    with refuses(ValueError, r"bad\.params: .*fc_weight has shape \(1, 3\)"):
        module.load_params(tmp_path / "bad.params")
    with refuses(ValueError, r"no values for \['fc_weight'\]"):
        module.set_params({"fc_bias": nd.ones(1)}, {})


def test_fit_lets_a_subclass_prepare_each_batch():
    module, seen = regression(), []
    module.prepare = lambda batch: seen.append(batch.data[0].asnumpy())
    module.fit(mx.io.NDArrayIter(*DATA, 2), num_epoch=1, **SETTINGS)
    assert_close(np.concatenate(seen), DATA[0])
