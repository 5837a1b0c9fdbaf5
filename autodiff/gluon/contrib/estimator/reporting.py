"""Log lines and the progress bar."""

from __future__ import annotations

import logging
import math
import numbers
import time
from collections.abc import Sized
from typing import Any, Literal

from autodiff.core.errors import ArgumentError
from autodiff.display.progress import Progress
from autodiff.gluon.contrib.estimator.events import BatchBegin, BatchEnd, EpochBegin, EpochEnd, TrainBegin, TrainEnd
from autodiff.gluon.contrib.estimator.metrics import listed_metrics, values_of
from autodiff.gluon.contrib.estimator.steps import count_samples


class Console(logging.Handler):
    """Prints log lines to standard output, clear of the progress bar."""

    progress: Progress | None = None

    def emit(self, record: logging.LogRecord) -> None:
        """Print one line."""
        (self.progress.write if self.progress else print)(self.format(record))

    def start_bar(self, data: Any, epochs: int | None, batches: int | None) -> Progress:
        """A bar over the batches of a training."""
        try:
            total = epochs * len(data) if epochs and isinstance(data, Sized) else batches
        except (TypeError, NotImplementedError):  # a loader whose sampler has no length
            total = batches
        self.progress = Progress("training", total, unit="batch")
        return self.progress


class LoggingHandler(TrainBegin, TrainEnd, EpochBegin, EpochEnd, BatchBegin, BatchEnd):
    """Logs times and `metrics` to the estimator's `logger`: after each epoch, and every `log_interval` batches."""

    def __init__(
        self, log_interval: Literal["epoch"] | int = "epoch", metrics: Any = None, priority: float = math.inf
    ) -> None:
        if log_interval != "epoch" and not (isinstance(log_interval, int) and log_interval > 0):
            raise ArgumentError(
                f"LoggingHandler: log_interval is 'epoch' or a number of batches, not {log_interval!r}."
            )
        self.log_interval, self.metrics, self.priority = log_interval, listed_metrics(metrics), priority
        self.current_epoch = self.batch_index = self.processed_samples = 0
        self._train_start: float | None = None  # stays None in `evaluate`
        self._epoch_start = self._interval_start = 0.0

    def _log(self, estimator: Any, opening: str) -> None:
        values = values_of(self.metrics).items()
        shown = [
            f"{name}: {value:.4f}" if isinstance(value, numbers.Real) else f"{name}: {value}" for name, value in values
        ]
        estimator.logger.info(", ".join([opening, *shown]))

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        """Log what is about to be done."""
        self._train_start, self.processed_samples = time.monotonic(), 0
        self.current_epoch = len(estimator.history)
        length = f"{estimator.max_epoch} epochs" if estimator.max_epoch else f"{estimator.max_batch} batches"
        optimizer = estimator.trainer.optimizer
        estimator.logger.info(
            f"Training for {length} with {type(optimizer).__name__}, at a learning rate of {optimizer.learning_rate:g}."
        )

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        """Log the whole time."""
        seconds, self._train_start = time.monotonic() - (self._train_start or 0), None
        estimator.logger.info(f"Training finished in {seconds:.1f}s.")

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        """Start the clock."""
        self._epoch_start = self._interval_start = time.monotonic()
        self.batch_index = 0

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        """Log the epoch's time and metrics."""
        self._log(estimator, f"{self._place()} Finished in {time.monotonic() - self._epoch_start:.3f}s")
        self.current_epoch += 1

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        """Log the metrics so far, if it is time to."""
        self.processed_samples += count_samples(kwargs["loss"])
        if self.log_interval != "epoch" and self.batch_index % self.log_interval == 0:
            start, self._interval_start = self._interval_start, time.monotonic()
            place = f"{self._place()}[Batch {self.batch_index}][Samples {self.processed_samples}]"
            self._log(estimator, f"{place} time/interval: {self._interval_start - start:.3f}s")
        self.batch_index += 1

    def _place(self) -> str:
        return "[Validation]" if self._train_start is None else f"[Epoch {self.current_epoch}]"
