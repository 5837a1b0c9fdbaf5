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
