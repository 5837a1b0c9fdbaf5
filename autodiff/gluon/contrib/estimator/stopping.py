"""The handlers that end a training."""

from __future__ import annotations

from typing import Any

from autodiff.gluon.contrib.estimator.events import BatchEnd, EpochEnd, TrainBegin, TrainEnd
from autodiff.gluon.contrib.estimator.metrics import Mode, Watch


def _reached(count: int, *limits: int | None) -> bool:
    return any(limit is not None and count >= limit for limit in limits)


class StoppingHandler(TrainBegin, BatchEnd, EpochEnd):
    """Stops after `max_epoch` epochs or `max_batch` batches, or at the limit given to `fit` if that comes first."""

    def __init__(self, max_epoch: int | None = None, max_batch: int | None = None) -> None:
        self.max_epoch, self.max_batch = max_epoch, max_batch
        self.current_epoch, self.current_batch, self.stop_training = 0, 0, False

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        """Start counting."""
        self.current_epoch, self.current_batch, self.stop_training = 0, 0, False

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        """Count a batch, and say whether to stop."""
        self.current_batch += 1
        self.stop_training |= _reached(self.current_batch, self.max_batch, estimator.max_batch)
        return self.stop_training

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        """Count an epoch, and say whether to stop."""
        self.current_epoch += 1
        self.stop_training |= _reached(self.current_epoch, self.max_epoch, estimator.max_epoch)
        return self.stop_training


class EarlyStoppingHandler(TrainBegin, EpochEnd, TrainEnd):
    """Stops once `monitor` has not beaten its best, or `baseline`, by `min_delta` for `patience` epochs in a row.

    With `mode="auto"`, accuracies, F scores and correlations should rise, and all else should fall.
    """

    def __init__(
        self, monitor: Any, min_delta: float = 0, patience: int = 0, mode: Mode = "auto", baseline: float | None = None
    ) -> None:
        self._watch = Watch("EarlyStoppingHandler", monitor, mode, min_delta)
        self.monitor, self.min_delta, self.patience, self.baseline = monitor, min_delta, patience, baseline
        self._restart()

    @property
    def best(self) -> float:
        """The best value so far."""
        return self._watch.best

    def _restart(self) -> None:
        self.wait, self.stopped_epoch, self.current_epoch, self.stop_training = 0, 0, 0, False
        self._watch.restart(self.baseline)

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        """Forget any earlier training."""
        self._restart()

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        """Say whether to stop."""
        improved = self._watch.improved(estimator.trainer._ranks())
        if improved is not None:
            self.wait = 0 if improved else self.wait + 1
            if not improved and self.wait >= self.patience:
                self.stopped_epoch, self.stop_training = self.current_epoch, True
        self.current_epoch += 1
        return self.stop_training

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        """Log why it stopped, if it did."""
        if self.stop_training:
            estimator.logger.info(f"Stopped early: {self.monitor.name} has not improved on {self.best:.4f}.")
