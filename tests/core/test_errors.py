"""An `except` written for MXNet catches our error."""

import pytest

import autodiff as mx
from autodiff import gluon, nd, np


@pytest.mark.parametrize(
    "use",
    [
        nd.load,
        mx.sym.load,
        mx.image.imread,
        lambda path: gluon.nn.Dense(1).load_parameters(path),
        lambda path: mx.recordio.MXRecordIO(path, "r"),
        lambda path: mx.io.CSVIter(data_csv=path, data_shape=(1,), batch_size=1),
        lambda path: nd.save(path, nd.ones(1)),
    ],
)
def test_a_missing_file_is_an_error_of_every_kind(use, tmp_path):
    path = str(tmp_path / "absent" / "file")
    with pytest.raises(FileNotFoundError) as caught:
        use(path)
    assert isinstance(caught.value, mx.MXNetError)
    assert isinstance(caught.value, ValueError)
    assert caught.value.filename == path


def loading(values, **options):
    gluon.nn.Dense(1).load_dict(values, **options)


def step_without_backward():
    layer = gluon.nn.Dense(1, in_units=1)
    layer.initialize()
    gluon.Trainer(layer.collect_params(), "sgd").step(1)


@pytest.mark.parametrize(
    ("kind", "text", "call"),
    [
        (UserWarning, "no backward pass", step_without_backward),
        (
            UserWarning,
            "sets the rate",
            lambda: mx.optimizer.SGD(lr_scheduler=mx.lr_scheduler.FactorScheduler(1)).set_learning_rate(1),
        ),
        (TypeError, "not one value", lambda: float(np.ones(3))),
        (TypeError, "give a shape", lambda: np.ones(1).reshape()),
        (TypeError, "must be a string", lambda: mx.kv.create(3)),
        (mx.base.NotImplementedForSymbol, "asnumpy: a Symbol has no values", lambda: mx.sym.var("x").asnumpy()),
        (mx.base.NotImplementedForSymbol, "bool: a Symbol has no values", lambda: bool(mx.sym.var("x"))),
        (AssertionError, "no values for 'weight'", lambda: loading({"bias": nd.ones(1)})),
        (AssertionError, "no parameter for 'other'", lambda: loading({"other": nd.ones(1)}, allow_missing=True)),
        (AssertionError, "has shape", lambda: loading({"bias": nd.ones(2)}, allow_missing=True)),
        (AssertionError, "has dtype", lambda: loading({"bias": nd.ones(1, dtype="float64")}, allow_missing=True)),
        (TypeError, "give a name", lambda: mx.init.One()(3, nd.zeros(1))),
        (TypeError, "eps must be a number", lambda: gluon.metric.Perplexity(None)),
        (NotImplementedError, "must define update", lambda: gluon.metric.EvalMetric("m").update([], [])),
    ],
)
def test_the_class_of_an_error(kind, text, call):
    with pytest.raises(kind, match=text):
        call()
