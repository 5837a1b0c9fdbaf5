"""A training batch and its update as one Plan, as `jit` makes it, when no code of the user's comes between the two."""

from __future__ import annotations

from typing import Any

from autodiff.gluon.block import HybridBlock
from autodiff.gluon.contrib.estimator.batch_processor import BatchProcessor, Parts, losses_with_gradients
from autodiff.gluon.contrib.estimator.events import Handlers
from autodiff.gluon.contrib.estimator.steps import GradientUpdateHandler, count_samples
from autodiff.tracing.trace_cache import TraceCache


class WholeSteps:
    """Takes the place of both an estimator's `fit_batch` and its first handler."""

    def __init__(self) -> None:
        self._cache = TraceCache("Estimator", strict=False, yields_to_inner=True)
        self._parts: tuple[Any, ...] = ()

    @staticmethod
    def serves(estimator: Any, handlers: Handlers) -> bool:
        """Whether those two are the built-in ones, for a hybridized network on one device."""
        fit_batch = getattr(estimator.batch_processor.fit_batch, "__func__", None)
        is_built_in = (
            fit_batch is BatchProcessor.fit_batch and type(handlers.first("batch_end")) is GradientUpdateHandler
        )
        is_alone = len(estimator.device) == 1 and estimator.trainer._replicas is None
        return is_built_in and is_alone and isinstance(estimator.net, HybridBlock) and estimator.net._active

    def fit_batch(self, estimator: Any, batch: Any, batch_axis: int) -> tuple[Parts, Parts, Parts, Parts]:
        """What the batch processor's gives. The parameters are updated too."""
        data, label = estimator.batch_processor._get_data_and_label(batch, estimator.device, batch_axis)
        self._parts = (estimator.net, estimator.loss, estimator.trainer)  # which the trace guards
        return data, label, *self._cache.call(self._step, (data, label), {})

    def _step(self, data: Parts, label: Parts) -> tuple[Parts, Parts]:
        net, loss_of, trainer = self._parts
        pred, loss = losses_with_gradients(net, loss_of, data, label)
        trainer.step(count_samples(loss))
        return pred, loss
