"""Dynamic loss scaling, which keeps small gradients above float16's least number."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from autodiff.core.devices import CPU
from autodiff.core.dtypes import FLOAT32, is_half, promote
from autodiff.core.errors import ArgumentError, ArgumentTypeError
from autodiff.core.modes import modes, switched
from autodiff.engine.array import NUMPY, Array, traced_tape
from autodiff.engine.tape import Leaf
from autodiff.gluon.parameter import Parameter
from autodiff.gluon.trainer import Trainer
from autodiff.ndarray.reductions import multi_all_finite
from autodiff.tracing.own_gradients import own_gradient_behind
from autodiff.tracing.tracer import GraphTracer

_LEAST_SCALE = 2.0**-14  # so that a loss that stays NaN does not bring the scale to 0


def _reached_leaves(params: Iterable[Parameter]) -> list[Leaf]:
    """The variables whose gradients the next step would use."""
    leaves = [copy._leaf for parameter in params for copy in parameter._data or ()]
    return [leaf for leaf in leaves if leaf and leaf.fresh]


def _stored_values(grad: Any) -> Any:
    return grad if grad.stype == "default" else grad.data


class LossScaler:
    """The scale of one Trainer's loss. It halves when gradients overflow, and doubles after 2,000 steps without."""

    _is_unscaled = False  # whether `unscale` has been called since the latest step

    def __init__(self) -> None:
        self._loss_scale = 2.0**16
        self._max_loss_scale = 2.0**24
        self._scale_seq_len = 2000  # libraries set it
        self._unskipped = 0

    @property
    def loss_scale(self) -> float:
        """What the next loss is multiplied by."""
        return self._loss_scale

    @property
    def _next_loss_scale(self) -> float:
        """Libraries save and restore it. MXNet changes the scale a step late; here there is only one."""
        return self._loss_scale

    @_next_loss_scale.setter
    def _next_loss_scale(self, scale: float) -> None:
        self._loss_scale = scale

    def has_overflow(self, params: Iterable[Parameter]) -> bool:
        """Whether a new gradient of these parameters holds an infinity or a NaN. The scale follows the answer."""
        by_device: dict[Any, list[Array]] = {}
        for leaf in _reached_leaves(params):
            by_device.setdefault(leaf.grad.device, []).append(_stored_values(leaf.grad))
        with switched(recording=False, autocast=None):
            is_finite = all(multi_all_finite(*grads, num_arrays=len(grads)) for grads in by_device.values())
        self._unskipped = self._unskipped + 1 if is_finite else 0
        if not is_finite:
            self._loss_scale = max(self._loss_scale / 2, _LEAST_SCALE)
        elif self._unskipped >= self._scale_seq_len:
            self._loss_scale = min(self._loss_scale * 2, self._max_loss_scale)
            self._unskipped = 0
        return not is_finite

    def skips_step(self, trainer: Any) -> bool:
        """Whether `trainer` is to leave out the update that it is about to make. Its gradients then count as used."""
        trainer._scale = trainer._amp_original_scale
        self._is_unscaled = False
        if not self.has_overflow(trainer._params):
            return False
        for leaf in _reached_leaves(trainer._params):
            leaf.fresh = False
        return True


def _trainer(given: Any, caller: str, is_ready: bool = True) -> Any:
    if not isinstance(given, Trainer):
        raise ArgumentTypeError(f"amp.{caller}: expected a gluon.Trainer, got {type(given).__name__}.")
    if is_ready and given._amp_loss_scaler is None:
        raise ArgumentError(f"amp.{caller}: this Trainer has no loss scale. Call amp.init_trainer(trainer) first.")
    return given


def init_trainer(optimizer_or_trainer: Trainer) -> None:
    """Give a Trainer a `LossScaler`. From now on it skips each step whose gradients are not finite."""
    trainer = _trainer(optimizer_or_trainer, "init_trainer", is_ready=False)
    if trainer._amp_loss_scaler is None:
        trainer._amp_loss_scaler = LossScaler()
        trainer._amp_original_scale = trainer._scale


def _adding_leaves(trainer: Any) -> list[Leaf]:
    return [leaf for leaf in _reached_leaves(trainer._params) if leaf.request == "add"]


def _begin_scaling(trainer: Any, is_reached: bool) -> float:
    scaler = trainer._amp_loss_scaler
    if scaler._is_unscaled and any(_stored_values(leaf.grad).asnumpy().any() for leaf in _adding_leaves(trainer)):
        raise ArgumentError(
            "amp.scale_loss: scaled gradients would be added to ones that amp.unscale has divided. "
            "Call unscale once, after the last backward pass of a step."
        )
    scaler._is_unscaled = False
    scale: float = scaler.loss_scale if is_reached else 1.0
    trainer._scale = trainer._amp_original_scale / scale
    return scale


def _end_scaling(trainer: Any) -> float:
    factor: float = trainer._scale
    trainer._scale = 1.0
    trainer._amp_loss_scaler._is_unscaled = True
    return factor


def _factor(
    trainer: Any, arrays: Sequence[Array], work_out: Callable[..., float], *arguments: object
) -> Callable[[Any], Any]:
    """The function that multiplies any of the `arrays` by a number. In a trace, each replay works that out."""
    tracer = modes.tracer
    if isinstance(tracer, GraphTracer) and tracer.tape.may_call_first(trainer._optimizer):
        device = arrays[0].device if arrays else CPU
        number = tracer.tape.number_first(device, work_out, tracer.tape.weakly(trainer), *arguments)
        return lambda x: x * _like(number, x)
    if tracer is not None:
        tracer.materialize("scales a loss after a step")
    plain = work_out(trainer, *arguments)
    return lambda x: x * plain


def _like(number: Any, x: Any) -> Any:
    with switched(np_shape=True, autocast=None):
        own = number.astype(promote(x._data.dtype, FLOAT32)).to_device(x.device)
    return own if x.dialect is NUMPY else own.reshape(1).as_nd_ndarray()


def _widened(x: Any) -> Any:
    return x.astype(FLOAT32) if is_half(x._data.dtype) else x


@contextlib.contextmanager
def scale_loss(loss: Any, optimizer_or_trainer: Trainer) -> Iterator[Any]:
    """A `with` block that gives the loss, or each of a list, times the Trainer's scale. Call backward on that.

    The next `step` divides the gradients by the scale. A loss that comes from an operator with a gradient of its
    own, such as `SoftmaxOutput`, is not scaled, since that gradient would not be.
    """
    trainer = _trainer(optimizer_or_trainer, "scale_loss")
    losses = list(loss) if isinstance(loss, list | tuple) else [loss]
    if not all(isinstance(x, Array) for x in losses):
        raise ArgumentTypeError(f"amp.scale_loss: expected arrays, got {[type(x).__name__ for x in losses]}.")
    if modes.tracer is not None and trainer._amp_loss_scaler._is_unscaled:
        modes.tracer.materialize("scales a loss after amp.unscale, with no step between")
    is_reached = not any(own_gradient_behind(x, {"_CustomFunction"}) for x in losses)
    times_scale = _factor(trainer, losses, _begin_scaling, is_reached)
    with switched(recording=True):
        scaled = [times_scale(_widened(x)) for x in losses]
    yield scaled if isinstance(loss, list | tuple) else scaled[0]


def unscale(optimizer_or_trainer: Trainer) -> None:
    """Divide the gradients by the loss scale now instead of in `step`, so that they can be clipped or read."""
    trainer = _trainer(optimizer_or_trainer, "unscale")
    variables = [copy for parameter in trainer._params for copy in parameter._data or () if copy._leaf]
    unscaled = _factor(trainer, variables, _end_scaling)
    with switched(recording=False, autocast=None):
        for x in variables:
            if tape.is_fresh(x) if (tape := traced_tape()) else x._leaf.fresh:
                unscaled(_widened(x._leaf.grad)).copyto(x._leaf.grad)
