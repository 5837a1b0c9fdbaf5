import numpy as np
import pytest

import autodiff as mx
from autodiff import autograd, nd
from autodiff.gluon import Constant, DeferredInitializationError, Parameter, ParameterDict, nn
from tests.gluon.support import compiled, ready, sequence
from tests.support import assert_close, refuses, values

DEVICES = [mx.cpu(0), mx.cpu(1)]


def test_unknown_sizes_are_taken_in_either_spelling_and_shown_by_the_flag():
    parameter = Parameter(shape=(2, 0, -1))
    assert parameter.shape == (2, 0, 0)
    mx.npx.set_np()
    assert parameter.shape == (2, -1, -1)
    parameter.shape = (0, 3, 4)
    assert parameter.shape == (2, 3, 4)
    with refuses(ValueError, r"\(2, 3, 4\).*\(2, 3, 5\)"):
        parameter.shape = (2, 3, 5)


def test_values_are_refused_until_there_are_some():
    layer = nn.Dense(2)
    with pytest.raises(mx.MXNetError, match="Call initialize"):
        layer.weight.data()
    with pytest.raises(DeferredInitializationError, match="dense0_weight"):
        ready(layer).weight.data()
    with refuses(ValueError, "allow_deferred_init"):
        Parameter(shape=(0,)).initialize()


def test_set_data_completes_a_deferred_parameter_and_then_writes_in_place():
    weight = ready(nn.Dense(2)).weight
    weight.set_data(values(2, 3))
    array = weight.data()
    weight.set_data(nd.ones((2, 3)))
    assert weight.data() is array
    assert_close(array, np.ones((2, 3)))


def test_own_initializer_wins_and_a_second_initialize_warns():
    layer = ready(nn.Dense(1, in_units=1, bias_initializer="ones"), init=mx.init.Constant(3))
    with pytest.warns(UserWarning, match="force_reinit"):
        layer.initialize(mx.init.Constant(4))
    assert (layer.weight.data().item(), layer.bias.data().item()) == (3, 1)
    assert ready(layer, init=mx.init.Constant(5), force_reinit=True).weight.data().item() == 5


def test_arrays_follow_the_latest_input_or_else_the_flag():
    layer = ready(nn.Dense(2, in_units=2))
    assert type(layer.weight.data()) is nd.NDArray
    mx.npx.set_np()
    assert type(layer.weight.data()) is type(layer.weight.grad()) is mx.np.ndarray
    layer(nd.ones((1, 2)))
    assert type(layer.weight.data()) is type(layer.weight.grad()) is nd.NDArray


def test_grad_req_may_change_after_compilation():
    layer = compiled(ready(nn.Dense(1, in_units=1)))
    for request, expected in (("write", 2), ("add", 4), ("null", None), ("write", 2)):
        layer.weight.grad_req = request
        with autograd.record():
            y = layer(nd.full((1, 1), 2))
        y.backward()
        assert (layer.weight._grad and layer.weight.grad().item()) == expected
    layer.zero_grad()
    assert layer.weight.grad().item() == layer.bias.grad().item() == 0


@pytest.mark.parametrize(("arguments", "name"), [(([1, 2],), "const"), (("table", [1, 2]), "table")])
def test_constant_keeps_its_value_and_has_no_gradient(arguments, name):
    constant = Constant(*arguments)
    constant.initialize(default_init=mx.init.Zero())
    constant.grad_req = "write"
    assert (constant.name, constant.grad_req, constant.data().tolist()) == (name, "null", [1, 2])


@pytest.mark.parametrize("hybridize", [False, True])
def test_each_device_has_its_own_copy_and_gradient(hybridize):
    class Scale(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.gain = Parameter(shape=(1,), init="ones")

        def forward(self, x):
            return x * self.gain.data()

    net = ready(sequence(nn.Dense(1), Scale()), init=mx.init.One(), ctx=DEVICES)
    net.hybridize(hybridize, strict=True)
    for value, device in enumerate(DEVICES, 2):
        with autograd.record():
            y = net(nd.full((1, 1), value, ctx=device))
        y.backward()
        assert y.context == device
    for parameter in (net[0].weight, net[1].gain):
        assert [(grad.item(), grad.context) for grad in parameter.list_grad()] == [(2, DEVICES[0]), (3, DEVICES[1])]


def test_reset_ctx_moves_parameters_whether_deferred_or_not():
    layer = ready(nn.Dense(2), device=mx.cpu(0))
    layer.reset_device(device=mx.cpu(1))
    assert layer(nd.ones((1, 3), ctx=mx.cpu(1))).context == mx.cpu(1)
    assert layer.collect_params().list_ctx() == [mx.cpu(1)]
    with refuses(ValueError, r"not on cpu\(0\).*reset_ctx"):
        layer(nd.ones((1, 3)))


def test_private_names_that_libraries_use():
    parameter = Parameter(shape=(1,))
    parameter.initialize("ones", DEVICES)
    parameter.data(DEVICES[1])[:] = 3
    assert parameter._reduce().item() == 2
    assert parameter._check_and_get(parameter._grad, DEVICES[1]) is parameter.grad(DEVICES[1])
    assert parameter._check_and_get(parameter._data, list) is parameter._data
    assert parameter._uuid == parameter._uuid != Parameter()._uuid


def test_a_subclass_may_take_over_anothers_arrays_and_change_what_data_gives():
    class Halved(Parameter):
        def data(self, ctx=None):
            return self._check_and_get(self._data, ctx) / 2

    original, halved = Parameter(shape=(1,)), Halved(shape=(1,))
    original.initialize("ones", [mx.cpu(0), mx.cpu(2)])
    for name in ("_var", "_data", "_grad", "_ctx_list", "_ctx_map", "_trainer"):
        setattr(halved, name, getattr(original, name))
    assert halved._ctx_map == [[], [0, None, 1]]
    with autograd.record():
        y = halved.data(mx.cpu(2))
    y.backward()
    assert y.item() == halved.grad(mx.cpu(2)).item() == original.grad(mx.cpu(2)).item() == 0.5


def test_gradient_buffers_can_be_replaced():
    parameter, buffer = Parameter(shape=(1,)), nd.zeros(1)
    parameter.initialize()
    parameter._grad = [buffer]
    with autograd.record():
        y = parameter.data() * 3
    y.backward()
    assert buffer.item() == 3


def test_only_an_untrained_parameter_is_set_from_a_recorded_array():
    weight, statistic = Parameter(shape=(1,)), Parameter(shape=(1,), grad_req="null")
    weight.initialize("ones")
    statistic.initialize()
    with autograd.record():
        tripled = weight.data() * 3
        with pytest.raises(mx.MXNetError, match=r"autograd\.pause"):
            weight.set_data(tripled)
        statistic.set_data(tripled)
        assert (weight.data().item(), statistic.data().item()) == (1, 3)
        with autograd.pause():
            weight.set_data(tripled)
    assert weight.data().item() == 3


@pytest.mark.parametrize("values", [nd.ones(2), np.ones(2), [1, 2]])
def test_values_are_not_taken_for_a_name(values):
    with pytest.raises(mx.MXNetError, match=r"its name.*init\.Constant"):
        Parameter(values)


def test_a_parameter_without_devices_cannot_move():
    with refuses(ValueError, "not initialised"):
        Parameter(shape=(2,)).reset_ctx(mx.cpu())


def test_a_failed_initialize_changes_nothing():
    class Failing(mx.init.Initializer):
        def _init_weight(self, name, array):
            raise ZeroDivisionError

    parameter = Parameter(shape=(1,))
    parameter.initialize("ones")
    with pytest.raises(ZeroDivisionError):
        parameter.initialize(Failing(), mx.cpu(1), force_reinit=True)
    assert (parameter.list_ctx(), parameter.data(mx.cpu(0)).item(), parameter._deferred_init) == ([mx.cpu(0)], 1, ())


def test_load_init_needs_no_initialize():
    parameter = Parameter(shape=(0,))
    parameter._load_init(nd.array([1, 2], dtype="float64"), mx.cpu(1), cast_dtype=True)
    assert (parameter.data(mx.cpu(1)).tolist(), parameter.dtype) == ([1, 2], np.float32)


def test_a_storage_that_cannot_be_trained_is_refused():
    with refuses(NotImplementedError, "Use 'row_sparse'"):
        Parameter(stype="csr")
    with refuses(ValueError, "stype must be"):
        Parameter(grad_stype="coo")


def test_get_makes_a_parameter_once_and_checks_later_requests():
    params = ParameterDict("net_")
    weight = params.get("weight", shape=(2, 0))
    assert params.get("weight", shape=(0, 3)) is weight
    assert (weight.name, weight.shape) == ("net_weight", (2, 3))
    assert params.get_constant("table", [1]) is params.get_constant("table")
    with refuses(ValueError, "float32, not float64"):
        params.get("weight", dtype="float64")
    with refuses(ValueError, "net_other"):
        params.get_constant("other")


def test_update_drops_no_parameter_and_keeps_both_kinds_of_name(numpy_mode):
    first, second = nn.Dense(1, use_bias=False), nn.Dense(1, use_bias=False)
    params = first.collect_params()
    params.update(second.collect_params())
    assert list(params.values()) == [first.weight, second.weight]
    assert params["dense1_weight"] is second.weight


def test_deleted_parameter_is_gone_under_both_names():
    params = nn.Dense(1).collect_params()
    del params["dense0_bias"]
    assert "bias" not in params and "dense0_bias" not in params and "weight" in params
    with pytest.raises(KeyError):
        params["bias"]


@pytest.mark.parametrize("memory", ["cpu_pinned", "cpu_shared"])
def test_a_batch_in_a_loaders_memory_uses_its_cpus_parameters(memory):
    net = nn.Dense(1)
    net.initialize("ones", DEVICES)
    with autograd.record():
        y = net(nd.full((1, 2), 3, ctx=mx.Context(memory, 1)))
    y.backward()
    assert (y.item(), [grad.sum().item() for grad in net.weight.list_grad()]) == (6, [0, 6])


@pytest.mark.filterwarnings("error")
def test_running_statistics_of_several_devices_are_saved_and_moved_as_their_mean(tmp_path):
    layer, devices = nn.BatchNorm(momentum=0, in_channels=1), [mx.cpu(number) for number in range(3)]
    layer.initialize(ctx=devices)
    layer.gamma.set_data([0.9])
    layer.hybridize(strict=True)
    with mx.autograd.record():
        for part in mx.gluon.utils.split_and_load([[1], [1], [2], [2], [6], [6]], devices):
            layer(part)
    layer.save_parameters(tmp_path / "saved")
    saved, exported = mx.nd.load(tmp_path / "saved"), mx.nd.load(layer.export(tmp_path / "net")[1])
    layer.reset_ctx(mx.cpu())
    means = [saved["running_mean"], exported[f"aux:{layer.running_mean.name}"], layer.running_mean.data()]
    assert [mean.item() for mean in means] == [3, 3, 3]
    assert saved["gamma"].item() == mx.nd.array([0.9]).item()  # equal copies are not rounded again


def test_a_shared_gradient_is_clipped_once():
    first, second = (mx.gluon.nn.Dense(2, in_units=2, use_bias=False) for _ in range(2))
    second.share_parameters(first.collect_params())
    first.initialize()
    first.weight.grad()[...] = 1
    assert mx.gluon.utils.clip_global_norm([first.weight.grad(), second.weight.grad()], 1) == 2
    assert first.weight.grad().asnumpy() == pytest.approx(0.5)
    with pytest.raises(mx.MXNetError, match="max_norm"):
        mx.gluon.utils.clip_global_norm([first.weight.grad()], -1)


def test_verbose_initialization_names_the_initializers(capsys):
    mx.gluon.nn.Dense(2, in_units=2, prefix="d_").initialize(verbose=True)
    assert capsys.readouterr().out == "Initialized d_weight as Uniform\nInitialized d_bias as Zero\n"


@pytest.mark.parametrize("option", [{"lr_mult": 2}, {"wd_mult": 0}, {"grad_req": "add"}, {"init": mx.init.Normal(2)}])
def test_get_refuses_an_option_that_conflicts(option):
    params = ParameterDict()
    weight = params.get("weight")
    assert params.get("weight", init="normal", lr_mult=1).init == "normal"
    assert params.get("weight", init=mx.init.Normal()) is weight
    with pytest.raises(ValueError, match=f"exists with {next(iter(option))}="):
        params.get("weight", **option)


def test_get_constant_refuses_another_value():
    params = ParameterDict()
    params.get("weight", shape=2)
    assert params.get_constant("table", [0.1, 2]) is params.get_constant("table", nd.array([0.1, 2]))
    for name in "weight", "table":
        with pytest.raises(ValueError, match="not a constant of that value"):
            params.get_constant(name, [0.1, 3])


def test_an_interrupted_load_leaves_the_layout_with_its_arrays(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    layer = nn.Dense(1, in_units=1, use_bias=False)
    layer.initialize()
    stored = {"weight": nd.ones((1, 1), dtype="float64")}
    monkeypatch.setattr(Parameter, "_mark_variables", interrupt)
    with pytest.raises(KeyboardInterrupt):
        layer.load_dict(stored, mx.cpu(1), cast_dtype=True, dtype_source="saved")
    assert (layer.weight.dtype, layer.weight.list_ctx()) == (np.float32, [mx.cpu(0)])


def test_var_is_the_same_symbol_each_time():
    weight = Parameter()
    assert weight.var() is weight.var()
