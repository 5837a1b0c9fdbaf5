"""`callback`: what `Module.fit` can call after a batch or an epoch. Reports go to `logging`."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from typing import Any

from autodiff.formats.atomic import Path
from autodiff.legacy.model import BatchEndParam, save_checkpoint

__all__ = [
    "LogValidationMetricsCallback", "ProgressBar", "Speedometer", "do_checkpoint", "log_train_metric",
    "module_checkpoint",
]  # fmt: skip


def every(period: int, save: Callable[..., None]) -> Callable[..., None]:
    """An `epoch_end_callback` that calls `save` with the number of epochs done, when that is a multiple of `period`."""

    def callback(epoch: int, *model: Any) -> None:
        if (epoch + 1) % max(int(period), 1) == 0:
            save(epoch + 1, *model)

    return callback


def do_checkpoint(prefix: Path, period: int = 1) -> Callable[..., None]:
    """An `epoch_end_callback` that saves the graph and the parameters every `period` epochs."""
    return every(period, lambda epoch, *model: save_checkpoint(prefix, epoch, *model))


def module_checkpoint(
    mod: Any, prefix: Path, period: int = 1, save_optimizer_states: bool = False
) -> Callable[..., None]:
    """An `epoch_end_callback` that calls `mod.save_checkpoint` every `period` epochs."""
    return every(period, lambda epoch, *_: mod.save_checkpoint(prefix, epoch, save_optimizer_states))


def _readings(metric: Any, reset: bool) -> list[tuple[str, float]]:
    found = [] if metric is None else metric.get_name_value()
    if reset and metric is not None:
        getattr(metric, "reset_local", metric.reset)()
    return found


def log_train_metric(period: int, auto_reset: bool = False) -> Callable[[BatchEndParam], None]:
    """A `batch_end_callback` that logs the metric every `period` batches, and with `auto_reset` restarts it."""

    def callback(param: BatchEndParam) -> None:
        for name, value in _readings(param.eval_metric, auto_reset) if param.nbatch % period == 0 else ():
            logging.info("Iter[%d] Batch[%d] Train-%s=%f", param.epoch, param.nbatch, name, value)

    return callback


class Speedometer:
    """A `batch_end_callback` that logs speed and metric every `frequent` batches; `auto_reset` restarts the metric."""

    def __init__(self, batch_size: int, frequent: int = 50, auto_reset: bool = True) -> None:
        self.batch_size, self.frequent, self.auto_reset = batch_size, frequent, auto_reset
        self._since, self._previous = (0, 0.0), math.inf  # the batch and time of the last report; the last batch seen

    def __call__(self, param: BatchEndParam) -> None:
        """Note the end of a batch."""
        now, (first, start), restarted = time.perf_counter(), self._since, param.nbatch <= self._previous
        self._previous = param.nbatch
        if not restarted and param.nbatch % self.frequent == 0:
            speed = (param.nbatch - first) * self.batch_size / (now - start) if now > start else math.inf
            span = f"{first if self.auto_reset else 0}-{param.nbatch}"
            scores = "".join(f"\t{name}={value:f}" for name, value in _readings(param.eval_metric, self.auto_reset))
            logging.info("Epoch[%d] Batch [%s]\tSpeed: %.2f samples/sec%s", param.epoch, span, speed, scores)
        if restarted or param.nbatch % self.frequent == 0:
            self._since = (param.nbatch, now)


class ProgressBar:
    """A `batch_end_callback` that logs a bar, `length` characters wide, which is full after `total` batches."""

    def __init__(self, total: int, length: int = 80) -> None:
        self.total, self.bar_len = total, length

    def __call__(self, param: BatchEndParam) -> None:
        """Log the bar."""
        done = param.nbatch / self.total
        logging.info("[%s] %d%%\r", ("=" * round(done * self.bar_len)).ljust(self.bar_len, "-"), math.ceil(100 * done))


class LogValidationMetricsCallback:
    """An `eval_end_callback` that logs the validation metric."""

    def __call__(self, param: BatchEndParam) -> None:
        """Log each value of the metric."""
        for name, value in _readings(param.eval_metric, reset=False):
            logging.info("Epoch[%d] Validation-%s=%f", param.epoch, name, value)
