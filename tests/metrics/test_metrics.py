import math

import numpy as np
import pytest

import autodiff as mx
from tests.metrics import scenarios
from tests.support.scenarios import matches_mxnet

test_matches_mxnet = matches_mxnet(scenarios, "metrics", 1e-5)
both = pytest.mark.parametrize("metrics", [mx.metric, mx.gluon.metric], ids=["v1", "v2"])


def score(metric, *batches):
    for label, pred in batches:
        metric.update(mx.nd.array(label), mx.nd.array(pred))
    return metric.get()[1]


@pytest.mark.parametrize(
    ("metrics", "case"),
    [(mx.metric, case) for case in (scenarios.BOTH | scenarios.ONLY_V1).values() if case[0] != ["acc", "ce"]]
    + [(mx.gluon.metric, case) for case in scenarios.ONLY_V2.values()],
)
def test_floats_configs_empty_batches_and_reset(metrics, case):
    metric = metrics.create(case[0], **case[1])
    batch = case[2](np.random.RandomState(0), 9)
    value = score(metric, batch)
    assert type(value) is float
    if not callable(case[0]):
        remade = metrics.create(**metric.get_config())
        remade.update(*[x[:0] for x in batch])
        assert (remade.name, score(remade, batch)) == (metric.name, value)
    metric.reset()
    assert math.isnan(metric.get()[1])


def test_the_generations_weigh_batches_differently():
    batches = [([0], [3]), ([0, 0, 0], [1, 1, 1])]
    assert (score(mx.metric.MSE(), *batches), score(mx.gluon.metric.MSE(), *batches)) == (5, 3)


@both
def test_a_column_of_predictions_is_not_broadcast_against_a_row_of_labels(metrics):
    assert score(metrics.MAE(), ([1, 2, 3], [[1], [2], [6]])) == 1


@pytest.mark.parametrize(
    "metric", [mx.metric.PearsonCorrelation(average="micro"), mx.gluon.metric.PearsonCorrelation()]
)
def test_pooled_correlation_survives_an_offset(metric):
    both = np.random.default_rng(0).normal(size=(2, 30)) + 1e9
    for batch in np.split(both, [4, 20], axis=1):
        metric.update(*batch)
    assert metric.get()[1] == pytest.approx(np.corrcoef(both)[0, 1], rel=1e-5)


def test_f1_of_each_class():
    metric = mx.gluon.metric.F1(class_type="multiclass", average=None)
    assert score(metric, ([0, 0, 1], np.eye(3)[[0, 1, 1]])) == pytest.approx([2 / 3, 2 / 3, 0])


@both
def test_a_subclass_in_a_composite_with_named_arrays(metrics):
    class Total(metrics.EvalMetric):
        def update(self, labels, preds):
            self.sum_metric += preds[0].sum()
            self.num_inst += 1

    metric = metrics.create([Total("total", output_names=["b"]), metrics.np(lambda y, p: p.max() - y.min())])
    metric.get_metric(1).output_names = ["a"]
    metric.update_dict({"y": mx.nd.ones(2)}, {"a": mx.nd.array([1, 5]), "b": mx.nd.array([3, 4])})
    assert metric.get() == (["total", "custom(<lambda>)"], [7, 4])
    assert str(metric) == "EvalMetric: {'total': 7.0, 'custom(<lambda>)': 4.0}"


@both
@pytest.mark.parametrize(
    ("name", "batch", "message"),
    [
        ("acc", ([0, 1, 1], np.eye(2)), r"Accuracy: .*\(3,\).*\(2, 2\)"),
        ("ce", ([0, -1], np.eye(2)), "CrossEntropy: classes must lie in 0 to 1"),
        ("ce", ([0, np.nan], np.eye(2)), "nan"),
        ("f1", ([0, 2], np.eye(2)), "0 to 1"),
        ("mse", ([0, 1], [0, 1, 2]), "MSE: labels of shape"),
    ],
)
def test_bad_batches(metrics, name, batch, message):
    with pytest.raises(mx.MXNetError, match=message):
        score(metrics.create(name), batch)
