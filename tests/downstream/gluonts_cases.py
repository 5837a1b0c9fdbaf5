"""Small GluonTS estimators, and synthetic series for them. GluonTS is imported only when one is made.

Run by the real MXNet as `gluonts_cases.py FOLDER NAME...`, it writes what the tests compare with.
"""

import importlib
import inspect
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

HORIZON, CONTEXT, SERIES, LENGTH, BATCH = 3, 6, 3, 60, 4


class Case(NamedTuple):
    estimator: str  # its path below `gluonts.mx`
    options: dict
    data: str = "univariate"
    output: tuple | None = None  # the name and arguments of its distribution


RNN = {"num_layers": 1, "num_cells": 8}
LAGGED = RNN | {"lags_seq": [1, 2, 24]}
JOINT = LAGGED | {"target_dim": SERIES, "rank": 2, "conditioning_length": 10}
STACKS = {"num_stacks": 2, "widths": [8], "num_block_layers": [2], "expansion_coefficient_lengths": [3]}
CANONICAL = "model.canonical._estimator"
FEED_FORWARD = {"num_hidden_dimensions": [8]}

CASES = {
    "feed_forward": Case("SimpleFeedForwardEstimator", FEED_FORWARD | {"batch_normalization": True}),
    "deepar": Case("DeepAREstimator", LAGGED | {"use_feat_static_cat": True, "cardinality": [SERIES]}),
    "deepar_gru": Case(
        "DeepAREstimator",
        LAGGED | {"cell_type": "gru", "num_layers": 2, "dropoutcell_type": "VariationalDropoutCell", "alpha": 0.1},
        output=("NegativeBinomialOutput",),
    ),
    "deepar_imputing": Case("DeepAREstimator", LAGGED | {"impute_missing_values": True}),
    "deepar_own_cell": Case("DeepAREstimator", LAGGED | {"dropoutcell_type": "RNNZoneoutCell"}),
    "mqcnn": Case("MQCNNEstimator", {"channels_seq": [4, 4], "dilation_seq": [1, 2], "kernel_size_seq": [2, 2]}),
    "mqrnn": Case("MQRNNEstimator", {}),
    "transformer": Case("TransformerEstimator", {"model_dim": 8, "num_heads": 2, "lags_seq": [1, 2, 24]}),
    "wavenet": Case(
        "WaveNetEstimator",
        {"num_bins": 16, "n_residue": 4, "n_skip": 4, "dilation_depth": 2, "cardinality": [SERIES]},
    ),
    "nbeats": Case("NBEATSEstimator", STACKS),
    "nbeats_interpretable": Case("NBEATSEstimator", STACKS | {"stack_types": ["T", "S"], "sharing": [True]}),
    "nbeats_ensemble": Case(
        "NBEATSEnsembleEstimator",
        STACKS | {"meta_context_length": [CONTEXT], "meta_loss_function": ["sMAPE"], "meta_bagging_size": 2},
    ),
    "deepstate": Case("DeepStateEstimator", RNN | {"cardinality": [SERIES], "past_length": CONTEXT}),
    "deep_factor": Case("DeepFactorEstimator", {"num_hidden_global": 8, "num_factors": 2, "cardinality": [SERIES]}),
    "gaussian_process": Case("GaussianProcessEstimator", {"cardinality": SERIES}),
    "lstnet": Case(
        "LSTNetEstimator",
        {"num_series": SERIES, "skip_size": 2, "ar_window": 2, "channels": 4, "kernel_size": 2, "rnn_num_cells": 4},
        "multivariate",
    ),
    "tft": Case("TemporalFusionTransformerEstimator", {"hidden_dim": 8, "num_heads": 2}),
    "deepvar": Case("DeepVAREstimator", JOINT, "multivariate"),
    "deepvar_hierarchical": Case(
        "DeepVARHierarchicalEstimator",
        LAGGED | {"S": np.array([[1, 1], [1, 0], [0, 1]]), "num_samples_for_loss": 5, "log_coherency_error": False},
        "multivariate",
    ),
    "gpvar": Case("GPVAREstimator", JOINT, "multivariate"),
    "canonical_rnn": Case("CanonicalRNNEstimator", RNN | {"cardinality": [SERIES]}),
    "canonical_mlp": Case(f"{CANONICAL}.MLPForecasterEstimator", {"cardinality": [SERIES]}),
    "renewal": Case("DeepRenewalProcessEstimator", RNN, "intermittent"),
}
for _output in [
    ("GaussianOutput",),
    ("LaplaceOutput",),
    ("GammaOutput",),
    ("PoissonOutput",),
    ("GenParetoOutput",),
    ("PiecewiseLinearOutput", 3),
]:
    CASES[f"feed_forward_{_output[0].removesuffix('Output').lower()}"] = Case(
        "SimpleFeedForwardEstimator", FEED_FORWARD, output=_output
    )


def make_estimator(name, hybridize=True, **preferred):
    """The estimator of a case, with those of the common and the `preferred` options that it takes."""
    ts, case = importlib.import_module("gluonts.mx"), CASES[name]
    module, _, title = f"gluonts.mx.{case.estimator}".rpartition(".")
    kind = getattr(importlib.import_module(module), title)
    common = {"freq": "h", "prediction_length": HORIZON, "context_length": CONTEXT, "batch_size": BATCH}
    common |= {"num_parallel_samples": 5} | preferred
    options = {key: value for key, value in common.items() if key in inspect.signature(kind.__init__).parameters}
    if case.output:
        options["distr_output"] = getattr(ts.distribution, case.output[0])(*case.output[1:])
    return kind(**options, **case.options, trainer=ts.Trainer(epochs=2, num_batches_per_epoch=2, hybridize=hybridize))


def make_dataset(name):
    """Hourly counts with a daily cycle, in the form that a case needs. The first series is the sum of the others."""
    import pandas as pd

    random, start, form = np.random.default_rng(0), pd.Period("2020-01-01", "h"), CASES[name].data
    rates = 10 + 5 * np.sin(2 * np.pi * np.arange(LENGTH) / 24)
    parts = 1 + random.poisson(rates, (SERIES - 1, LENGTH))
    values = np.vstack([parts.sum(0), parts]).astype("float32")
    if form == "multivariate":
        return [{"start": start, "target": values}]
    if form == "intermittent":
        values *= random.random(values.shape) < 0.4
    return [{"start": start, "target": row, "feat_static_cat": np.array([at])} for at, row in enumerate(values)]


def forecasts(predictor, dataset):
    """Each series' samples or quantiles, from a fixed seed."""
    importlib.import_module("mxnet").random.seed(1)
    np.random.seed(1)
    return np.stack([x.samples if hasattr(x, "samples") else x.forecast_array for x in predictor.predict(dataset)])


def loss_and_gradients(name, weights):
    """Of one batch, hybridized and without dropout, by name. New weights are saved in the file if there is none."""
    mx, estimator = importlib.import_module("mxnet"), make_estimator(name, dropout_rate=0.0)
    np.random.seed(0)
    series = list(estimator.create_transformation().apply(make_dataset(name)))
    batch = list(next(iter(estimator.create_training_data_loader(series))).values())
    network = estimator.create_training_network()
    network.initialize("xavier")
    network.hybridize()
    if weights.exists():
        network.load_parameters(str(weights))
    with mx.autograd.record():
        output = network(*batch)
    loss = output[0] if isinstance(output, (list, tuple)) else output
    loss.backward()
    if not weights.exists():
        network.save_parameters(str(weights))
    parameters = network._collect_params_with_prefix()
    gradients = {key: x.grad().asnumpy() for key, x in parameters.items() if x.grad_req != "null"}
    return gradients | {"loss": loss.asnumpy()}


if __name__ == "__main__":
    for _name in sys.argv[2:]:
        _stem = Path(sys.argv[1], _name)
        np.savez(_stem, **loss_and_gradients(_name, _stem.with_suffix(".params")))
