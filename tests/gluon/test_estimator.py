"""The Estimator. Names, orders of events and counts are those that MXNet 1.9.1 gives for the same calls."""

import json
import math
import os
from xml.etree import ElementTree

import numpy as np
import pytest

import autodiff as mx
from autodiff import gluon
from autodiff.core.errors import FormatError
from autodiff.gluon.contrib import estimator as est
from autodiff.gluon.contrib.estimator import curves
from tests.support import refuses, values

X = values(10, 3)
Y = (X[:, 0] > 0).astype("float32")
EVENTS = ["train_begin", "train_end", "epoch_begin", "epoch_end", "batch_begin", "batch_end"]


def loader(**options):
    return gluon.data.DataLoader(gluon.data.ArrayDataset(X, Y), 4, **options)


def make(net=None, loss=None, optimizer="sgd", **options):
    net = net or gluon.nn.Dense(2)
    trainer = gluon.Trainer(net.collect_params(), optimizer, {"learning_rate": 0.1})
    return est.Estimator(net, loss or gluon.loss.SoftmaxCELoss(), trainer=trainer, **options)


class Spy(est.TrainBegin, est.TrainEnd, est.EpochBegin, est.EpochEnd, est.BatchBegin, est.BatchEnd):
    def __init__(self):
        self.seen = []
        for event in EVENTS:
            setattr(self, event, lambda _, event=event, **details: self.seen.append((event, *details)))


class Scripted(gluon.metric.EvalMetric):
    """Reports one of `scores` in each epoch."""

    def __init__(self, name, scores):
        super().__init__(name)
        self.scores = iter(scores)

    def __deepcopy__(self, memo):
        return gluon.metric.Loss()

    def update(self, labels, preds):
        if not self.num_inst:
            self.sum_metric, self.num_inst = next(self.scores), 1


@pytest.mark.parametrize("devices", [{}, {"context": [mx.cpu(0), mx.cpu(1)]}, {"device": mx.cpu(1)}])
def test_fit_is_gradient_descent(devices):
    net = gluon.nn.Dense(1, use_bias=False)
    net.hybridize(strict=True)
    history = make(net, gluon.loss.L2Loss(), initializer=mx.init.Constant(0.5), **devices).fit(loader(), loader(), 3)
    weight, batches, training, validation = np.full(3, 0.5), [], [], []
    for _ in range(3):
        errors = []
        for rows in (slice(0, 4), slice(4, 8), slice(8, 10)):
            errors.append(X[rows] @ weight - Y[rows])
            weight = weight - 0.1 * errors[-1] @ X[rows] / len(errors[-1])
        batches += [np.mean(error**2) / 2 for error in errors]
        training.append(np.mean(np.concatenate(errors) ** 2) / 2)
        validation.append(np.mean((X @ weight - Y) ** 2) / 2)
    np.testing.assert_allclose(net.weight.list_data()[0].asnumpy()[0], weight, 1e-4)
    np.testing.assert_allclose(history.batch_losses, batches, 1e-4)
    np.testing.assert_allclose([history["training loss"], history["validation loss"]], [training, validation], 1e-4)


def test_the_devices_are_those_of_the_parameters():
    net = gluon.nn.Dense(2)
    net.initialize(ctx=mx.cpu(1))
    estimator = make(net)
    assert len(estimator.fit(loader(), epochs=1)) == 1 and estimator.context == [mx.cpu(1)]
    estimator.context = mx.cpu(2)
    assert estimator.device == [mx.cpu(2)]


def test_events_and_their_keywords():
    batch = [("batch_begin", "batch"), ("batch_end", "batch", "pred", "label", "loss")]
    epochs = [[("epoch_begin",), *batch * count, ("epoch_end",)] for count in (3, 1)]
    estimator, training, validation = make(), Spy(), Spy()
    estimator.fit(loader(), loader(), batches=4, event_handlers=training)
    estimator.evaluate(loader(), event_handlers=[validation])
    assert training.seen == [("train_begin",), *epochs[0], *epochs[1], ("train_end",)]
    assert validation.seen == epochs[0]


@pytest.mark.parametrize(
    ("options", "training", "validation"),
    [
        ({}, ["accuracy", "softmaxcrossentropyloss"], None),
        ({"loss": gluon.loss.L2Loss()}, ["l2loss"], None),
        ({"train_metrics": mx.metric.create(["acc", "mse"])}, ["accuracy", "mse"], None),
        ({"val_metrics": [mx.metric.MSE()]}, ["accuracy", "softmaxcrossentropyloss"], ["mse"]),
    ],
)
def test_names_of_metrics(options, training, validation):
    estimator = make(**options)
    assert [metric.name for metric in estimator.train_metrics] == [f"training {name}" for name in training]
    assert [metric.name for metric in estimator.val_metrics] == [f"validation {x}" for x in validation or training]


def test_evaluate_and_the_log(capsys):
    estimator = make(train_metrics=[mx.metric.Accuracy(), mx.metric.Loss()])
    estimator.fit(loader(), loader(), 2, est.LoggingHandler(2, estimator.train_metrics))
    log = capsys.readouterr()
    assert "[Epoch 1][Batch 2][Samples 20]" in log.out and log.out.count("[Validation]") == 2 and not log.err
    right = estimator.net(mx.nd.array(X)).asnumpy().argmax(1) == Y
    assert estimator.evaluate(loader())["validation accuracy"] == pytest.approx(right.mean())


def test_numpy_mode_and_a_batch_processor_of_ones_own():
    class Doubling(est.BatchProcessor):
        def fit_batch(self, estimator, batch, batch_axis=0):
            assert isinstance(batch[0], mx.np.ndarray)
            return super().fit_batch(estimator, (batch[0] * 2, batch[1]), batch_axis)

    @mx.util.use_np
    def fit():
        estimator = make(batch_processor=Doubling())
        assert estimator.train_metrics[1].name == "training SoftmaxCrossEntropyLoss"
        return estimator.fit(loader(), epochs=20)["training accuracy"]

    assert fit()[-1] >= 0.9


def test_validation_period_and_a_stopping_handler():
    estimator = make()
    handlers = [est.ValidationHandler(loader(), estimator.evaluate, epoch_period=2), est.StoppingHandler(max_epoch=4)]
    history = estimator.fit(loader(), epochs=9, event_handlers=handlers)
    assert np.isnan(history["validation loss"]).tolist() == [True, False, True, False]


@pytest.mark.parametrize(
    ("name", "scores", "options", "epochs"),
    [
        ("accuracy", [1, 2, 2, 3], {}, 3),
        ("accuracy", [1, 2, 2, 3, 3, 3, 9], {"patience": 2}, 6),
        ("error", [5, 4, 3.9, 1], {"min_delta": 0.5}, 3),
        ("error", [5, 6, 5, 7], {"mode": "max"}, 3),
        ("error", [5, 4, 3], {"baseline": 1, "patience": 2}, 2),
        ("error", [5, math.nan, 3], {}, 2),
        ("pearsonr", [0.1, 0.2, 0.1], {}, 3),
    ],
)
def test_early_stopping(name, scores, options, epochs):
    metric = Scripted(name, scores)
    stopper = est.EarlyStoppingHandler(metric, **options)
    assert len(make(train_metrics=metric).fit(loader(), epochs=20, event_handlers=stopper)) == epochs


def test_an_idle_monitor_warns():
    estimator = make()
    with pytest.warns(RuntimeWarning, match="no value yet"):
        assert len(estimator.fit(loader(), None, 2, est.EarlyStoppingHandler(estimator.val_metrics[0]))) == 2


def test_checkpoint_files(tmp_path):
    metric = Scripted("error", [3, 1, 2])
    estimator = make(train_metrics=metric)
    estimator.net.hybridize(strict=True)
    every = est.CheckpointHandler(tmp_path / "a", max_checkpoints=2, batch_period=2)
    estimator.fit(loader(), None, 3, [every, est.CheckpointHandler(tmp_path, monitor=metric, save_best=True)])
    names = [f"model-epoch2batch{count}.{kind}" for count in (7, 9) for kind in ("params", "states")]
    assert sorted(os.listdir(tmp_path / "a")) == ["model-checkpoints.json", *names, "model-symbol.json"]
    assert (tmp_path / "model-best.params").read_bytes() == (tmp_path / "model-epoch1batch6.params").read_bytes()


@pytest.mark.parametrize(("first", "whole"), [({"epochs": 2}, {"epochs": 4}), ({"batches": 6}, {"batches": 11})])
def test_resuming_is_exact(first, whole, tmp_path):
    def train(folder, seed, limit):
        mx.random.seed(seed)
        net = gluon.nn.HybridSequential()
        net.add(gluon.nn.Dense(4), gluon.nn.Dropout(0.3), gluon.nn.Dense(2))
        saver = est.CheckpointHandler(tmp_path / folder, resume_from_checkpoint=True)
        return make(net, optimizer="adam").fit(loader(), loader(), event_handlers=saver, **limit)

    train("parts", 0, first)
    assert train("parts", 1, whole).epochs == train("whole", 0, whole).epochs
    with refuses(ValueError, "already holds"):
        train("parts", 0, whole)


def test_an_epoch_that_was_cut_short_is_not_counted(tmp_path):
    class Crash(est.BatchEnd):
        priority = 1

        def batch_end(self, estimator, **details):
            if len(estimator.history.batch_losses) == 4:
                raise KeyboardInterrupt

    saver = est.CheckpointHandler(tmp_path, batch_period=2, resume_from_checkpoint=True)
    with pytest.raises(KeyboardInterrupt):
        make().fit(loader(), None, 2, [saver, Crash()])
    assert [epoch["batches"] for epoch in make().fit(loader(), None, 2, saver).epochs] == [3, 7]


@pytest.mark.parametrize("change", [{"version": 2}, {"tags": ["../x"]}, {"epochs": "1"}, {"history": [1]}, None])
def test_a_damaged_or_missing_index_is_refused(change, tmp_path):
    saver, index = est.CheckpointHandler(tmp_path, resume_from_checkpoint=True), tmp_path / "model-checkpoints.json"
    make().fit(loader(), None, 1, saver)
    index.write_text(json.dumps(json.loads(index.read_text()) | change)) if change else index.unlink()
    with pytest.raises(FormatError, match=r"checkpoints\.json"):
        make().fit(loader(), None, 2, saver)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make().fit(loader()), "either epochs or batches"),
        (lambda: make().fit(loader(), epochs=1, batches=1), "either epochs or batches"),
        (lambda: make().fit(loader(), epochs=0), "above 0"),
        (lambda: make().fit([], batches=2), "no batch"),
        (lambda: make().fit(iter(loader()), epochs=2), "one epoch only"),
        (lambda: make().fit([1], epochs=1), r"\(data, label\)"),
        (lambda: make().fit(loader(), None, 1, [print]), "no event handler"),
        (lambda: make(train_metrics="acc"), "no metric"),
        (lambda: est.EarlyStoppingHandler(gluon.metric.Loss(), mode="up"), "mode must"),
        (lambda: est.LoggingHandler("batch"), "log_interval"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call()


def test_a_progress_bar_when_watched(monkeypatch, capsys):
    monkeypatch.setenv("AUTODIFF_PROGRESS", "1")
    clock = iter(range(10**6))
    monkeypatch.setattr("time.monotonic", lambda: next(clock))
    make().fit(loader(), epochs=2)
    assert "6/6" in capsys.readouterr().err


def test_the_history_shows_users_text_as_text():
    history = make(train_metrics=gluon.metric.Accuracy(name="<script>")).fit(loader(), loader(), 20)
    assert "<script>" not in history._repr_html_() and "training &lt;script&gt;" in history._repr_html_()
    assert "<svg" not in history._repr_html_() and "data:image/svg+xml" in history._repr_html_()  # survives sanitising
    assert "training <script>" in repr(history) and "Epochs 6 to 13 are not shown" in repr(history)
    lines = ElementTree.fromstring(history.svg()).findall("{*}polyline")
    assert [len(line.get("points").split()) for line in lines] == [60, 20, 20]


@pytest.mark.parametrize(
    "losses",
    [[1.0], [0.0, 0.0], [-3, 5], [1e-30, 1e30], [1, math.nan, math.inf, 2], [1e-320, 1e299], list(range(5000))],
)
def test_every_curve_stays_inside_its_chart(losses):
    chart = ElementTree.fromstring(curves.svg([curves.Curve("<b>", list(enumerate(losses, 1)))], "x", "y"))
    points = np.array([x.split(",") for x in chart.find("{*}polyline").get("points").split()], float)
    assert len(points) <= 400 and (points > 0).all() and (points < (640, 300)).all()
    assert "<b>" in [text.text for text in chart.findall("{*}text")]
