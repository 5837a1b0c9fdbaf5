"""What release 0.1 stored still opens, and trains on to the values that the release computed."""

import io
import json
import pickle
import shutil
from pathlib import Path

import numpy
import pytest

import autodiff as mx
from tools import record_release as release

FOLDER = Path(__file__).parent.parent / "fixtures/release_0_1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text("utf-8"))
TRAINING = EXPECTED["training"]
PICKLED_NAMES = json.loads((FOLDER / "pickled_names.json").read_text("utf-8"))
PARAMETER_FILES = ["net.params", "net.npz", "net.safetensors"]


def stored(name):
    if name.endswith(".safetensors"):
        pytest.importorskip("safetensors")
    return str(FOLDER / name)


def unpickled(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def contents(path):
    return {name: release.listed(array) for name, array in mx.nd.load(str(path)).items()}


def assert_close(got, expected, name=""):
    assert got["dtype"] == expected["dtype"], name
    numpy.testing.assert_allclose(got["values"], expected["values"], rtol=1e-4, atol=1e-5, err_msg=name, strict=True)


def assert_output(array, expected):
    assert_close(release.listed(array), expected)


def assert_parameters(net, expected):
    got = release.parameters(net)
    assert list(got) == list(expected)
    for name in expected:
        assert_close(got[name], expected[name], name)


def fresh_net():
    return release.ready(release.small_net())


@pytest.mark.parametrize("name", PARAMETER_FILES)
def test_a_parameter_file_holds_every_array(name):
    assert contents(stored(name)) == TRAINING["arrays"]


@pytest.mark.parametrize("name", PARAMETER_FILES)
def test_a_parameter_file_loads_into_its_network(name):
    net = fresh_net()
    net.load_parameters(stored(name))
    assert release.parameters(net) == TRAINING["saved"]
    assert_output(net(release.features()), TRAINING["output"])


def test_the_export_imports():
    assert contents(stored("net-0000.params")) == TRAINING["exported"]
    net = release.imported(FOLDER)
    net.hybridize(strict=True)
    assert_output(net(release.features()), TRAINING["output"])


def test_training_resumes_from_states():
    net, trainer = release.restored(FOLDER)
    release.two_steps(net, trainer, release.features())
    assert_parameters(net, TRAINING["resumed"])


def test_training_resumes_from_a_checkpoint():
    net = fresh_net()
    net(release.features())
    trainer = release.adam(net)
    assert trainer.load_checkpoint(stored("net.checkpoint")) == release.PROGRESS
    assert release.parameters(net) == TRAINING["saved"]
    assert_output(mx.nd.random.uniform(shape=3), TRAINING["draw"])
    release.two_steps(net, trainer, release.features())
    assert_parameters(net, TRAINING["resumed"])


def test_an_estimators_graph_and_parameters_open():
    (parameters,) = (FOLDER / "estimator").glob("*.params")
    net = fresh_net()
    net.load_parameters(str(parameters))
    assert release.parameters(net) == EXPECTED["estimator"]["saved"]
    assert_output(net(release.features()), EXPECTED["estimator"]["output"])
    assert mx.sym.load(stored("estimator/model-symbol.json")).infer_shape(data=(4, 3))[1] == [(4, 2)]


def test_an_estimator_resumes_from_its_folder(tmp_path):
    net = fresh_net()
    release.fit(net, shutil.copytree(FOLDER / "estimator", tmp_path / "copy"), epochs=4)
    assert_parameters(net, EXPECTED["estimator"]["resumed"])


def test_records_read_in_order_and_by_key():
    reader = mx.recordio.MXIndexedRecordIO(stored("data.idx"), stored("data.rec"), "r")
    in_order = list(iter(reader.read, None))
    assert list(reader.keys) == list(release.RECORDS)
    assert [reader.read_idx(key) for key in reversed(release.RECORDS)] == in_order[::-1]
    reader.close()
    for record, (key, payload) in zip(in_order, release.RECORDS.items(), strict=True):
        header, body = mx.recordio.unpack(record)
        assert (list(header.label), header.id, body) == ([key, 0.5], key, payload)


@pytest.mark.parametrize(
    ("name", "kind", "device", "dtype"),
    [("nd_array", mx.nd.NDArray, mx.cpu(1), "float32"), ("np_array", mx.np.ndarray, mx.cpu(0), "float64")],
)
def test_a_pickled_array_opens(name, kind, device, dtype):
    array = unpickled(name)
    assert type(array) is kind
    assert array.device == device
    numpy.testing.assert_array_equal(array.asnumpy(), release.wave(2, 3).astype(dtype), strict=True)


@pytest.mark.parametrize("hybridize_again", [False, True])
@pytest.mark.parametrize("name", release.INPUTS)
def test_a_pickled_network_runs_and_trains(name, hybridize_again):
    net, x = unpickled(name), release.INPUTS[name]()
    if hybridize_again:  # otherwise the strict cache in the pickle compiles it
        net.hybridize(strict=True)
    assert release.parameters(net) == EXPECTED[name]["saved"]
    assert_output(net(x), EXPECTED[name]["output"])
    mx.random.seed(1)
    release.two_steps(net, release.sgd(net), x)
    assert_parameters(net, EXPECTED[name]["resumed"])


def test_a_pickled_cell_runs():
    assert_output(release.cell_outputs(unpickled("cell")), EXPECTED["cell"])


def test_a_pickled_loss_runs():
    assert_output(unpickled("loss")(release.features(), release.labels()), EXPECTED["loss"])


def test_a_pickled_symbol_runs():
    net = mx.gluon.SymbolBlock(unpickled("symbol"), mx.sym.var("data"))
    net.load_parameters(stored("net-0000.params"))
    assert_output(net(release.features()), TRAINING["output"])


def test_training_resumes_from_a_pickled_trainer():
    net, trainer = unpickled("trainer")
    assert release.parameters(net) == TRAINING["saved"]
    release.two_steps(net, trainer, release.features())
    assert_parameters(net, TRAINING["resumed"])


@pytest.mark.parametrize("module", sorted({module for module, _ in PICKLED_NAMES}))
def test_what_a_pickle_can_name_is_found(module):
    for name in (name for owner, name in PICKLED_NAMES if owner == module):
        assert pickle.Unpickler(io.BytesIO()).find_class(module, name) is not None
