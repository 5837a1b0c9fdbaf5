"""`Estimator`: the loops of training and of validation."""

from __future__ import annotations

import copy
import logging
import numbers
import warnings
from collections.abc import Iterable
from typing import Any

from autodiff.core.devices import as_devices
from autodiff.core.errors import ArgumentError, ArgumentTypeError
from autodiff.core.modes import modes
from autodiff.display.progress import Progress
from autodiff.gluon.block import Block
from autodiff.gluon.contrib.estimator.batch_processor import BatchProcessor
from autodiff.gluon.contrib.estimator.events import BatchEnd, EpochBegin, EpochEnd, Handlers
from autodiff.gluon.contrib.estimator.history import TRAINING_LOSS, VALIDATION_LOSS, History
from autodiff.gluon.contrib.estimator.metrics import listed_metrics, values_of
from autodiff.gluon.contrib.estimator.reporting import Console, LoggingHandler
from autodiff.gluon.contrib.estimator.steps import GradientUpdateHandler, MetricHandler, ValidationHandler
from autodiff.gluon.contrib.estimator.stopping import StoppingHandler
from autodiff.gluon.contrib.estimator.whole_steps import WholeSteps
from autodiff.gluon.loss import SoftmaxCrossEntropyLoss
from autodiff.gluon.metric import Accuracy, EvalMetric, Loss
from autodiff.gluon.trainer import Trainer

__all__ = ["Estimator"]


class Estimator:
    """Trains `net` to lower `loss`. It initialises the parameters that need it, and logs to `logger`.

    `train_metrics` default to the loss, with accuracy for a softmax loss, and `val_metrics` to copies of them.
    `val_net` and `val_loss` take the place of `net` and `loss` in validation.
    `context` and `device` mean the same, and default to where the parameters are.
    """

    def __init__(
        self,
        net: Block,
        loss: Any,
        train_metrics: Any = None,
        val_metrics: Any = None,
        initializer: Any = None,
        trainer: Trainer | None = None,
        context: Any = None,
        val_net: Block | None = None,
        val_loss: Any = None,
        batch_processor: BatchProcessor | None = None,
        *,
        device: Any = None,
    ) -> None:
        _require(isinstance(net, Block), "net must be a Block", net)
        _require(callable(loss), "loss must be a gluon.loss or a function of predictions and labels", loss)
        _require(isinstance(trainer, Trainer | None), "trainer must be a gluon.Trainer", trainer)
        _require(isinstance(batch_processor, BatchProcessor | None), "give a BatchProcessor", batch_processor)
        self.net, self.val_net = net, net if val_net is None else val_net
        self.loss, self.val_loss = loss, loss if val_loss is None else val_loss
        self.batch_processor = batch_processor or BatchProcessor()
        homes = (x._ctx_list for x in net.collect_params().values() if x._ctx_list)
        self.device = as_devices(context or device or next(homes, None))
        training = listed_metrics(train_metrics) or _default_metrics(loss)
        validation = listed_metrics(val_metrics) or training
        self._val_metrics = _named("validation", [copy.deepcopy(x) if x in training else x for x in validation])
        self._train_metrics = _named("training", training)
        self._initialize(initializer)
        if trainer is None:
            warnings.warn("Estimator: no trainer is given, so it uses SGD at a learning rate of 0.001.", stacklevel=2)
        self.trainer = trainer or Trainer(net.collect_params(), "sgd", {"learning_rate": 0.001})
        self.logger, self._console = logging.Logger("Estimator", logging.INFO), Console()
        self.logger.addHandler(self._console)
        self.history = History()
        self.max_epoch: int | None = None
        self.max_batch: int | None = None
        self.batch_axis = 0
        self._validated: dict[str, Any] = {}  # what `evaluate` found since the last epoch ended
        self._fit_logs_validation = False

    @property
    def train_metrics(self) -> list[EvalMetric]:
        """The metrics of the training batches."""
        return self._train_metrics

    @property
    def val_metrics(self) -> list[EvalMetric]:
        """The metrics of the validation batches."""
        return self._val_metrics

    @property
    def context(self) -> list[Any]:
        """Gluon 1.x's name for `device`, the list of devices that share each batch."""
        return self.device

    @context.setter
    def context(self, devices: Any) -> None:
        self.device = as_devices(devices)

    def _initialize(self, initializer: Any) -> None:
        waiting = [x for x in self.net.collect_params().values() if x._data is None and not x._deferred_init]
        if initializer is not None and not waiting:
            warnings.warn(
                "Estimator: the network is initialised already, so the initializer is not used. "
                "Call net.initialize(initializer, force_reinit=True) to use it.",
                stacklevel=3,
            )
        for parameter in waiting:
            parameter.initialize(None, self.device, initializer)

    def fit(
        self,
        train_data: Iterable[Any],
        val_data: Iterable[Any] | None = None,
        epochs: int | None = None,
        event_handlers: Any = None,
        batches: int | None = None,
        batch_axis: int = 0,
    ) -> History:
        """Train for a number of `epochs` or of `batches`, and give the history, which is also kept as `history`.

        A handler of each built-in kind for updates, metrics, validation and logging is added unless one is given.
        """
        limits = [limit for limit in (epochs, batches) if limit is not None]
        if len(limits) != 1 or not isinstance(limits[0], numbers.Integral) or limits[0] < 1:
            raise ArgumentError(f"Estimator.fit: give either epochs or batches, above 0. Got {epochs} and {batches}.")
        self.max_epoch, self.max_batch, self.batch_axis = epochs, batches, batch_axis
        self.history, self._validated = History(), {}
        for metric in self.val_metrics:
            metric.reset()
        handlers = Handlers(event_handlers)
        handlers.add(StoppingHandler())
        handlers.add_default(GradientUpdateHandler())
        handlers.add_default(MetricHandler(self.train_metrics))
        if val_data is not None:
            handlers.add_default(ValidationHandler(val_data, self.evaluate))
        whole = WholeSteps()
        self._fit_logs_validation = handlers.add_default(LoggingHandler(metrics=self.train_metrics + self.val_metrics))
        try:
            handlers.fire("train_begin", self)
            with self._console.start_bar(train_data, self.max_epoch, self.max_batch) as progress:
                handlers.add(_Recorder(progress))
                while not self._run_epoch(train_data, self.batch_processor.fit_batch, handlers, batch_axis, whole):
                    pass
            handlers.fire("train_end", self)
        finally:
            self._fit_logs_validation = False
        return self.history

    def evaluate(self, val_data: Iterable[Any], batch_axis: int = 0, event_handlers: Any = None) -> dict[str, Any]:
        """Bring `val_metrics` up to date with one pass over `val_data`, and give their values and the loss by name."""
        handlers, loss = Handlers(event_handlers), Loss(VALIDATION_LOSS)
        handlers.add_default(MetricHandler(self.val_metrics))
        handlers.add(MetricHandler(loss))
        if not self._fit_logs_validation:
            handlers.add_default(LoggingHandler(metrics=self.val_metrics))
        self._run_epoch(val_data, self.batch_processor.evaluate_batch, handlers, batch_axis)
        self._validated = _summary(loss, self.val_metrics)
        return values_of([loss, *self.val_metrics])

    def _run_epoch(
        self, data: Iterable[Any], process: Any, handlers: Handlers, batch_axis: int, whole: WholeSteps | None = None
    ) -> bool:
        """One pass over `data`; True if a handler asks for it to be the last."""
        _require(isinstance(data, Iterable), "data must be a DataLoader, or a list of batches", data)
        handlers.fire("epoch_begin", self)
        is_empty = True
        for batch in data:
            is_empty = False
            handlers.fire("batch_begin", self, batch=batch)
            is_whole = whole is not None and whole.serves(self, handlers)
            _, label, pred, loss = (whole.fit_batch if whole and is_whole else process)(self, batch, batch_axis)
            if handlers.fire("batch_end", self, int(is_whole), batch=batch, pred=pred, label=label, loss=loss):
                break
        if is_empty:
            raise ArgumentError(
                f"Estimator: the {type(data).__name__} gave no batch. Give a DataLoader or a list that has some: "
                "an iterator serves one epoch only."
            )
        return handlers.fire("epoch_end", self)


class _Recorder(EpochBegin, BatchEnd, EpochEnd):
    """Keeps the estimator's history, and moves the progress bar."""

    priority = -500  # after metrics and validation, and before checkpoints

    def __init__(self, progress: Progress) -> None:
        self._progress, self._loss = progress, Loss(TRAINING_LOSS)

    def epoch_begin(self, estimator: Estimator) -> None:
        self._loss.reset()

    def batch_end(self, estimator: Estimator, **details: Any) -> None:
        batch = Loss()
        batch.update(None, details["loss"])
        self._loss._add(batch.sum_metric, batch.num_inst)
        estimator.history.batch_losses.append(batch.get()[1])
        self._progress.advance(note=f"epoch {len(estimator.history)}, loss {self._loss.get()[1]:.4g}")

    def epoch_end(self, estimator: Estimator) -> None:
        estimator.history.add_epoch(_summary(self._loss, estimator.train_metrics) | estimator._validated)
        estimator._validated = {}


def _summary(loss: Loss, metrics: list[EvalMetric]) -> dict[str, Any]:
    """The loss under its plain name, and the metrics that do not repeat it."""
    return values_of([loss, *(metric for metric in metrics if not isinstance(metric, Loss))])


def _require(holds: bool, rule: str, given: Any) -> None:
    if not holds:
        raise ArgumentTypeError(f"Estimator: {rule}, got a {type(given).__name__}.")


def _default_metrics(loss: Any) -> list[EvalMetric]:
    name = type(loss).__name__ if isinstance(loss, Block) else "loss"
    mean_loss = Loss(name if modes.np_array else name.lower())  # as 2.0 and as 1.x spell it
    has_classes = isinstance(loss, SoftmaxCrossEntropyLoss) and loss._sparse_label
    return [Accuracy(axis=loss._axis), mean_loss] if has_classes else [mean_loss]


def _named(role: str, metrics: list[EvalMetric]) -> list[EvalMetric]:
    for metric in metrics:
        metric.name = f"{role} {metric.name.removeprefix('training ').removeprefix('validation ')}"
    return metrics
