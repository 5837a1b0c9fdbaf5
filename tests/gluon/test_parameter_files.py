import numpy as np
import pytest

import autodiff as mx
from autodiff import nd
from autodiff.gluon import nn
from tests.support import assert_close
from tests.support.exportable import chain
from tests.support.model_files import recorded, unpack
from tests.symbol import programs


@pytest.mark.parametrize("initialized", [False, True])
@pytest.mark.parametrize("suffix", ["", "-0000"], ids=["saved", "exported"])
@pytest.mark.parametrize("kind", programs.GLUON_KINDS)
@pytest.mark.parametrize("generation", [1, 2])
def test_both_generations_files_load(generation, kind, suffix, initialized, tmp_path):
    net, x = programs.gluon_network(mx, kind), nd.array(programs.draw(2, 4, 3))
    if initialized:
        net.initialize()
        net(x)
    net.load_parameters(unpack(generation, tmp_path) / f"{kind}{suffix}.params")
    assert_close(net(x), recorded(generation)[kind])


@pytest.mark.parametrize("kind", programs.GLUON_KINDS)
def test_we_save_what_mxnet_1_does(kind, tmp_path):
    net = programs.gluon_network(mx, kind)
    net.load_parameters(unpack(1, tmp_path) / f"{kind}.params")
    net.save_parameters(tmp_path / "ours")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / f"{kind}.params").read_bytes()


def pair():
    net = chain(nn.Dense(1, in_units=2), nn.Dense(1, in_units=1))
    net.initialize("ones")
    net.hybridize(strict=True)
    return net


GOOD = {"0.weight": nd.full((1, 2), 2), "0.bias": nd.ones(1), "1.weight": nd.full((1, 1), 3), "1.bias": nd.ones(1)}


@pytest.mark.parametrize(
    "stored, message",
    [
        (dict(list(GOOD.items())[:3]), r"no values for '1\.bias'.*allow_missing"),
        (GOOD | {"2.bias": nd.ones(1)}, r"no parameter for '2\.bias'.*ignore_extra"),
        (GOOD | {"1.bias": nd.ones(2)}, r"'1\.bias' has shape \(2,\)"),
        (GOOD | {"1.bias": nd.ones(1, dtype="float16")}, "float16.*cast_dtype"),
        (list(GOOD.values()), "no names"),
    ],
)
def test_a_failed_load_names_the_file_and_changes_nothing(stored, message, tmp_path):
    net = pair()
    nd.save(tmp_path / "net.params", stored)
    with pytest.raises(mx.MXNetError, match=rf"net\.params: .*{message}"):
        net.load_parameters(tmp_path / "net.params")
    assert net(nd.ones((1, 2))).item() == 2


def test_loading_reaches_compiled_code_and_keeps_the_arrays():
    net = pair()
    weight, _ = net[0].weight.data(), net(nd.ones((1, 2)))
    net.load_dict(GOOD)
    assert net(nd.ones((1, 2))).item() == 16 and net[0].weight.data() is weight


def test_options_for_partial_files_dtypes_and_devices():
    net, half = pair(), {"0.bias": nd.ones(1, dtype="float16"), "other": nd.ones(1)}
    net.load_dict(half, allow_missing=True, ignore_extra=True, cast_dtype=True)
    assert net[0].bias.data().dtype == np.float32 and net(nd.ones((1, 2))).item() == 3
    net.load_dict(half, mx.cpu(1), True, True, True, "saved")
    assert (net[0].bias.data().dtype, net[0].bias.list_ctx()) == (np.float16, [mx.cpu(1)])


def test_a_shared_parameter_needs_only_one_of_its_names(tmp_path):
    layer = nn.Dense(1, in_units=1, use_bias=False)
    net = chain(layer, layer)
    net.initialize("ones")
    net.save_parameters(tmp_path / "once", deduplicate=True)
    layer.weight.set_data([[5]])
    net.load_parameters(tmp_path / "once")
    assert len(nd.load(tmp_path / "once")) == 1 and layer.weight.data().item() == 1


def test_prefixed_names(tmp_path):
    old, new, newer = (nn.Dense(1, in_units=1, prefix=prefix) for prefix in ("old_", "new_", "newer_"))
    old.initialize("ones")
    old.collect_params().save(tmp_path / "file", strip_prefix="old_")
    new.collect_params().load(tmp_path / "file", restore_prefix="new_")
    newer.load_params(tmp_path / "file")
    assert new.weight.data().item() == newer.weight.data().item() == 1


def with_plain_containers(seed):
    mx.random.seed(seed)
    net, inner = nn.Dense(2, in_units=3), nn.Dense(1, in_units=2, use_bias=False)
    scale, table = mx.gluon.Parameter(shape=(2,)), mx.gluon.Parameter(shape=(3,))
    for part in (net, inner, scale, table):
        part.initialize(mx.init.Normal(1))
    net.layers, net.extras = [inner, net.weight, nn.Dense(4)], {"scales": (1, scale)}
    inner.tables = [table, net]
    names = ["weight", "bias", "layers.0.weight", "extras.scales.1", "layers.0.tables.0"]
    return net, dict(zip(names, [net.weight, net.bias, inner.weight, scale, table], strict=True))


@pytest.mark.filterwarnings("ignore:.*is a plain")
@pytest.mark.parametrize("whole", [False, True])
def test_what_lies_in_plain_containers_is_saved_and_loaded(whole, tmp_path):
    (net, saved), (other, loaded) = with_plain_containers(1), with_plain_containers(2)
    path = tmp_path / ("net" if whole else "net-model.params")
    (net.save if whole else net.save_parameters)(path)
    assert nd.load(tmp_path / "net-model.params").keys() == saved.keys()
    (other.load if whole else other.load_parameters)(path)
    for name, parameter in saved.items():
        assert loaded[name].data().tolist() == parameter.data().tolist()


@pytest.mark.filterwarnings("ignore:.*is a plain")
def test_a_file_need_not_have_what_lies_in_plain_containers(tmp_path):
    net, parameters = with_plain_containers(1)
    before = parameters["layers.0.weight"].data().tolist()
    nd.save(tmp_path / "net.params", {"weight": nd.ones((2, 3)), "bias": nd.ones(2)})
    net.load_parameters(tmp_path / "net.params")
    assert (net.bias.data().tolist(), parameters["layers.0.weight"].data().tolist()) == ([1, 1], before)
