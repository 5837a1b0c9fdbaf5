"""The events of a training loop. A handler subclasses those that it wants."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from autodiff.core.errors import ArgumentError, ArgumentTypeError


class EventHandler:
    """The base class. Handlers with a lower `priority` are called first."""

    priority: float = 0


class TrainBegin(EventHandler):
    """A handler of the start of `fit`."""

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called before the first epoch."""


class TrainEnd(EventHandler):
    """A handler of the end of `fit`."""

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called after the last epoch."""


class EpochBegin(EventHandler):
    """A handler of the start of each epoch."""

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called before an epoch's first batch."""


class EpochEnd(EventHandler):
    """A handler of the end of each epoch."""

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called after an epoch's last batch. Return True to end the training."""


class BatchBegin(EventHandler):
    """A handler of the start of each batch."""

    def batch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called with the keyword `batch`."""


class BatchEnd(EventHandler):
    """A handler of the end of each batch."""

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called with `batch`, and with lists over devices in `pred`, `label` and `loss`. True ends the epoch."""


_EVENTS = {
    "train_begin": TrainBegin, "train_end": TrainEnd, "epoch_begin": EpochBegin, "epoch_end": EpochEnd,
    "batch_begin": BatchBegin, "batch_end": BatchEnd,
}  # fmt: skip


class Handlers:
    """The handlers of one loop."""

    def __init__(self, given: EventHandler | Iterable[EventHandler] | None) -> None:
        self._handlers: list[Any] = list(given) if isinstance(given, Iterable) else [] if given is None else [given]
        for handler in self._handlers:
            if not isinstance(handler, EventHandler):
                raise ArgumentTypeError(
                    f"Estimator: {handler!r} is no event handler. Give an instance of EpochEnd, BatchEnd or the like."
                )

    def has(self, kind: type) -> bool:
        """Whether one is of this class."""
        return any(isinstance(handler, kind) for handler in self._handlers)

    def add(self, handler: EventHandler) -> None:
        """Add one, after the others of its priority."""
        self._handlers.append(handler)

    def add_default(self, handler: EventHandler) -> bool:
        """Add one unless there is one of its class, and say whether it was added."""
        if wanted := not self.has(type(handler)):
            self.add(handler)
        return wanted

    def _listeners(self, event: str) -> list[Any]:
        return sorted((x for x in self._handlers if isinstance(x, _EVENTS[event])), key=lambda x: x.priority)

    def first(self, event: str) -> EventHandler | None:
        """The one that the event calls first."""
        return next(iter(self._listeners(event)), None)

    def fire(self, event: str, estimator: Any, skipped: int = 0, **details: Any) -> bool:
        """Call every handler of the event, after the first `skipped`, and say whether any of them asks to stop."""
        answers = [getattr(handler, event)(estimator, **details) for handler in self._listeners(event)[skipped:]]
        return any(answers)


class Periodic(TrainBegin, BatchEnd, EpochEnd):
    """A handler that counts, and acts after every `epoch_period` epochs and every `batch_period` batches."""

    def __init__(self, epoch_period: int | None, batch_period: int | None) -> None:
        if any(
            period is not None and not (isinstance(period, int) and period >= 0)
            for period in (epoch_period, batch_period)
        ):
            raise ArgumentError(
                f"{type(self).__name__}: a period is a positive integer or None, got {epoch_period!r} epochs and "
                f"{batch_period!r} batches."
            )
        self.epoch_period, self.batch_period = epoch_period, batch_period
        self.current_epoch = self.current_batch = 0

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        """Start counting."""
        self.current_epoch = self.current_batch = 0

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        """Count a batch, and act if it is time to."""
        self.current_batch += 1
        if self.batch_period and self.current_batch % self.batch_period == 0:
            self._act(estimator, within_epoch=True)

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        """Count an epoch, and act if it is time to."""
        self.current_epoch += 1
        if self.epoch_period and self.current_epoch % self.epoch_period == 0:
            self._act(estimator, within_epoch=False)

    def _act(self, estimator: Any, within_epoch: bool) -> None:
        raise NotImplementedError
