"""GluonTS's `gluonts.mx` estimators, unedited. A fall-back to eager is an error unless it is listed here."""

import subprocess
import warnings

import numpy as np
import pytest

from autodiff import HybridizeWarning
from tests.downstream import gluonts_cases
from tests.downstream.gluonts_cases import CASES, HORIZON, forecasts, loss_and_gradients, make_dataset, make_estimator

pytestmark = [
    pytest.mark.downstream,
    pytest.mark.usefixtures("mxnet"),
    pytest.mark.filterwarnings("error:export"),  # a graph that serves one batch size only
]

QUICK = ["feed_forward", "deepar"]
READS_VALUES = "reads an array's value"
EAGER_TRAINING = {"gaussian_process": READS_VALUES}
EAGER_PREDICTION = {"gaussian_process": READS_VALUES}
# What GluonTS cannot do on MXNet either.
NOT_SERIALIZABLE = {"canonical_mlp"}
NO_SYMBOL_BLOCK = {"nbeats_ensemble", "deepstate", "deepvar_hierarchical", "renewal"}
NO_HYBRID_NETWORK = {"nbeats_ensemble", "deepvar_hierarchical"}
# Their losses depend on random draws.
SAMPLED_LOSS = {"deepar_imputing"}
COMPARED = [name for name in CASES if name not in NO_HYBRID_NETWORK | SAMPLED_LOSS]


def falling_back(reason):
    return (
        pytest.warns(HybridizeWarning, match=reason)
        if reason
        else warnings.catch_warnings(action="error", category=HybridizeWarning)
    )


def reloaded(predictor, folder):
    from gluonts.model.predictor import Predictor

    folder.mkdir()
    predictor.serialize(folder)
    return Predictor.deserialize(folder)


@pytest.mark.parametrize("name", [pytest.param(x, marks=[pytest.mark.quick] * (x in QUICK)) for x in CASES])
def test_trains_predicts_and_reloads(name, tmp_path):
    np.random.seed(0)
    dataset = make_dataset(name)
    with falling_back(EAGER_TRAINING.get(name)):
        predictor = make_estimator(name).train(dataset)
    eager = forecasts(predictor, dataset)
    assert (len(eager), eager.shape[2]) == (len(dataset), HORIZON) and np.isfinite(eager).all()
    if name not in NOT_SERIALIZABLE:
        np.testing.assert_array_equal(forecasts(reloaded(predictor, tmp_path / "block"), dataset), eager)
    if name not in NO_SYMBOL_BLOCK:
        with falling_back(EAGER_PREDICTION.get(name)):
            symbolic = predictor.as_symbol_block_predictor(dataset=dataset * 2)  # another batch size
        assert symbolic.prediction_net._active
        for variant in (symbolic, reloaded(symbolic, tmp_path / "graph")):
            np.testing.assert_allclose(forecasts(variant, dataset), eager, rtol=1e-3, atol=1e-3)


@pytest.mark.quick
def test_a_forecaster_learns_the_daily_cycle():
    import pandas as pd
    from gluonts.mx import SimpleFeedForwardEstimator, Trainer

    np.random.seed(0)
    truth = 10 + 5 * np.sin(2 * np.pi * np.arange(24 * 11) / 24)
    dataset = [{"start": pd.Period("2020-01-01", "h"), "target": truth[:-24] + np.random.normal(0, 0.3, 240)}]
    trainer = Trainer(epochs=4, num_batches_per_epoch=50, learning_rate=0.01)
    predictor = SimpleFeedForwardEstimator(24, num_hidden_dimensions=[8], trainer=trainer).train(dataset)
    assert np.abs(np.median(forecasts(predictor, dataset)[0], axis=0) - truth[-24:]).mean() < 0.5  # a constant: 3.2


@pytest.fixture(scope="module")
def recorded(mxnet_python, tmp_path_factory):
    """The folder in which the real MXNet left each case's weights, loss and gradients."""
    if subprocess.run([mxnet_python, "-c", "import gluonts"], capture_output=True).returncode:
        pytest.skip(f"{mxnet_python} has no GluonTS")
    folder = tmp_path_factory.mktemp("gluonts")
    subprocess.run([mxnet_python, gluonts_cases.__file__, folder, *COMPARED], check=True)
    return folder


@pytest.mark.filterwarnings("ignore::autodiff.HybridizeWarning")  # the test above checks for these
@pytest.mark.parametrize("name", COMPARED)
def test_loss_and_gradients_are_mxnets(name, recorded):
    expected, found = np.load(recorded / f"{name}.npz"), loss_and_gradients(name, recorded / f"{name}.params")
    assert set(found) == set(expected)
    largest = max(np.abs(expected[key]).max() for key in found if key != "loss")
    for key, value in found.items():
        np.testing.assert_allclose(value, expected[key], rtol=1e-3, atol=1e-4 * largest, err_msg=key)
