"""Every event and every built-in handler, under the path that MXNet has for them."""

from autodiff.gluon.contrib.estimator.checkpoints import CheckpointHandler
from autodiff.gluon.contrib.estimator.events import (
    BatchBegin,
    BatchEnd,
    EpochBegin,
    EpochEnd,
    EventHandler,
    TrainBegin,
    TrainEnd,
)
from autodiff.gluon.contrib.estimator.reporting import LoggingHandler
from autodiff.gluon.contrib.estimator.steps import GradientUpdateHandler, MetricHandler, ValidationHandler
from autodiff.gluon.contrib.estimator.stopping import EarlyStoppingHandler, StoppingHandler

__all__ = [
    "BatchBegin", "BatchEnd", "CheckpointHandler", "EarlyStoppingHandler", "EpochBegin", "EpochEnd", "EventHandler",
    "GradientUpdateHandler", "LoggingHandler", "MetricHandler", "StoppingHandler", "TrainBegin", "TrainEnd",
    "ValidationHandler",
]  # fmt: skip
