"""`Optimizer`: hyperparameters, schedules and counts, and the methods that a user's optimizer overrides."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from operator import attrgetter
from typing import Any, TypeAlias

from autodiff.core import registry
from autodiff.core.dtypes import as_dtype, is_bfloat16, is_half
from autodiff.core.errors import ArgumentTypeError, ScheduledRateError, UnsupportedError
from autodiff.core.settings import plain_number
from autodiff.optimizer.lr_scheduler import DefaultRate, LRScheduler, warn_of_replaced_rate
from autodiff.optimizer.master_weights import follow_weight

__all__ = ["Optimizer", "create", "register"]

Index: TypeAlias = int | str  # how an optimizer knows a weight


def as_lists(index: Any, *others: Any) -> list[Any]:
    """The arguments of `update` as lists, whether they were given for one weight or for several."""
    return [index, *others] if isinstance(index, list | tuple) else [[item] for item in (index, *others)]


def _rate(title: str, rate: Any) -> Any:
    if not isinstance(rate := plain_number(rate), Real):
        raise ArgumentTypeError(f"{title}: the learning rate must be a number, got {rate!r}. Convert it with float().")
    return rate


def is_built_in(instance: object) -> bool:
    """Whether an optimizer or a scheduler is of one of our classes, and so holds only what they put there."""
    return type(instance).__module__.startswith("autodiff.")


_FACTORS = attrgetter("lr_mult", "wd_mult")


@dataclass
class _KnownRate:
    count: int
    rate: float


class Optimizer:
    """The base class. Gradients are multiplied by `rescale_grad`, then clipped to `clip_gradient` if it is set.

    A subclass defines `create_state`, and either `update`, which gets one weight, or `step`, which gets lists.
    A `learning_rate` that is given replaces the `base_lr` of `lr_scheduler`, and is the peak of one that has none.
    With `multi_precision`, a 16-bit weight is updated through a float32 copy; by default a bfloat16 one is.
    """

    _goes_row_by_row = True  # whether the update of a row reads no other
    _known_rate: weakref.ref[_KnownRate] | None = None

    def __init__(
        self,
        rescale_grad: float = 1.0,
        param_idx2name: Mapping[Index, str] | None = None,
        wd: float = 0.0,
        clip_gradient: float | None = None,
        learning_rate: float | None = None,
        lr_scheduler: Any = None,
        sym: Any = None,
        begin_num_update: int = 0,
        multi_precision: bool | None = None,
        param_dict: Mapping[Index, Any] | None = None,
        aggregate_num: int | None = None,
        use_fused_step: bool | None = None,
    ) -> None:
        learning_rate = None if learning_rate is None else _rate(type(self).__name__, learning_rate)
        if lr_scheduler is not None and not callable(lr_scheduler):
            raise ArgumentTypeError(
                f"{type(self).__name__}: lr_scheduler must be a function of the update's number, got {lr_scheduler!r}."
            )
        if lr_scheduler is not None and learning_rate is not None:
            warn_of_replaced_rate(type(self).__name__, lr_scheduler, learning_rate)
            with contextlib.suppress(AttributeError):  # a method takes no attributes, and has rates of its own
                lr_scheduler.base_lr = float(learning_rate)
        self.lr_scheduler = lr_scheduler
        self._start_at(DefaultRate(0.01) if learning_rate is None else learning_rate)
        self.rescale_grad, self.wd, self.clip_gradient = rescale_grad, wd, clip_gradient
        self.begin_num_update = begin_num_update
        self.num_update = self.begin_num_update
        self.multi_precision, self.aggregate_num = multi_precision, aggregate_num or 1
        self.use_fused_step = use_fused_step is not False
        self.idx2name, self.param_dict = dict(param_idx2name or {}), dict(param_dict or {})
        self._index_update_count: dict[Index, int] = {}
        self._symbol_attrs: dict[str, dict[str, str]] = {} if sym is None else sym.attr_dict()
        self.set_lr_mult({})
        self.set_wd_mult({})

    def _start_at(self, rate: float) -> None:
        """Take the first learning rate. One that the caller gave also serves a schedule that was given none."""
        is_default = isinstance(rate, DefaultRate)
        self.lr = float(rate) if is_default else rate
        if isinstance(self.lr_scheduler, LRScheduler) and not is_default and not self.lr_scheduler._has_own_rate:
            self.lr_scheduler._peak_at(rate)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"param_dict": {}, "_known_rate": None}  # a copy must not drag the model along

    @staticmethod
    def register(klass: type) -> Any:
        """Make a subclass available by its name, whatever the case."""
        return register(klass)

    @staticmethod
    def create_optimizer(name: str, **kwargs: Any) -> Any:
        """Make a registered optimizer from its name."""
        return create(name, **kwargs)

    @property
    def learning_rate(self) -> float:
        """The learning rate now, from the scheduler if there is one."""
        if self.lr_scheduler is None:
            return self.lr
        known = self._known_rate and self._known_rate()
        return known.rate if known and known.count == self.num_update else float(self.lr_scheduler(self.num_update))

    def _ask_schedule_ahead(self, indexes: Sequence[Index]) -> object:
        """Ask it for a step that is traced now and made later. The answer holds while the result lives."""
        if self.lr_scheduler is None:
            return None
        counts = [self._index_update_count.get(index, self.begin_num_update) + 1 for index in indexes]
        count = max(self.num_update, *counts)
        known = _KnownRate(count, float(self.lr_scheduler(count)))
        self._known_rate = weakref.ref(known)
        return known

    def set_learning_rate(self, lr: float) -> None:
        """Change the learning rate."""
        if self.lr_scheduler is not None:
            raise ScheduledRateError("set_learning_rate: the lr_scheduler sets the rate. Change the scheduler instead.")
        self.lr = _rate("set_learning_rate", lr)

    def set_lr_mult(self, args_lr_mult: Mapping[Index, float]) -> None:
        """Scale the learning rate of weights, by index or by name. A Gluon parameter has its own `lr_mult`."""
        self.lr_mult = {**self._declared("__lr_mult__"), **args_lr_mult}

    def set_wd_mult(self, args_wd_mult: Mapping[Index, float]) -> None:
        """Scale the decay of weights. Named ones have none by default, unless they end in `_weight` or `_gamma`."""
        exempt: dict[Index, float] = {name: 0.0 for name in self.idx2name.values() if not self._decays(name)}
        self.wd_mult = {**exempt, **self._declared("__wd_mult__"), **args_wd_mult}

    def _decays(self, name: str) -> bool:
        return name.endswith(("_weight", "_gamma"))

    def _declared(self, key: str) -> dict[Index, float]:
        return {name: float(attrs[key]) for name, attrs in self._symbol_attrs.items() if key in attrs}

    def _multipliers(self, index: Index) -> tuple[float, ...]:
        """What sets a weight's update apart from the others': the factors of its rate and of its decay come first."""
        parameter = self.param_dict.get(index)
        if parameter is not None:
            return parameter.lr_mult, parameter.wd_mult
        name = self.idx2name.get(index, index)
        return tuple(table.get(index, table.get(name, 1.0)) for table in (self.lr_mult, self.wd_mult))

    def _all_multipliers(self, indexes: Sequence[Index]) -> list[tuple[float, ...]]:
        if self.param_dict and type(self)._multipliers is Optimizer._multipliers:
            try:
                return [*map(_FACTORS, map(self.param_dict.__getitem__, indexes))]
            except KeyError:
                pass
        return [*map(self._multipliers, indexes)]

    def _update_count(self, index: Any) -> None:
        for one in as_lists(index)[0]:
            count = self._index_update_count[one] = self._index_update_count.get(one, self.begin_num_update) + 1
            self.num_update = max(count, self.num_update)

    def _get_lr(self, index: Index) -> float:
        return self.learning_rate * self._multipliers(index)[0]

    def _get_wd(self, index: Index) -> float:
        return self.wd * self._multipliers(index)[1]

    def _get_lrs(self, indices: list[Index]) -> list[float]:
        return list(map(self._get_lr, indices))

    def _get_wds(self, indices: list[Index]) -> list[float]:
        return list(map(self._get_wd, indices))

    def _is_lazy(self, index: Index, weight: Any) -> bool:
        """Whether the rows that a row-sparse gradient lacks keep their values and their states."""
        return False

    def _has_master(self, weight: Any) -> bool:
        if self.multi_precision is None:
            return is_bfloat16(as_dtype(weight.dtype))  # whose 8 bits round most steps away
        return bool(self.multi_precision and is_half(as_dtype(weight.dtype)))

    def create_state(self, index: Index, weight: Any) -> Any:
        """What to remember for `weight` between updates: None, an array, or a tuple of them."""
        return None

    def create_state_multi_precision(self, index: Index, weight: Any) -> Any:
        """As `create_state`, but a 16-bit weight under `multi_precision` gets `(float32 copy, state)`."""
        if not self._has_master(weight):
            return self.create_state(index, weight)
        master = weight.astype("float32")
        return master, self.create_state(index, master)

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """Change a weight and its state in place. Each argument may instead be a list, for several weights."""
        (self.fused_step if self.use_fused_step else self.step)(*as_lists(index, weight, grad, state))

    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """As `update`, for states from `create_state_multi_precision`."""
        indexes, weights, grads, states = as_lists(index, weight, grad, state)
        rows = [
            (own[0], given.astype("float32"), own[1]) if self._has_master(narrow) else (narrow, given, own)
            for narrow, given, own in zip(weights, grads, states, strict=True)
        ]
        for narrow, (updated, _, _) in zip(weights, rows, strict=True):
            if updated is not narrow:
                follow_weight(updated, narrow)
        self.update(index, *(map(list, zip(*rows, strict=True)) if indexes is index else rows[0]))
        for narrow, (updated, _, _) in zip(weights, rows, strict=True):
            if updated is not narrow:
                narrow[...] = updated

    def step(self, indices: list[Index], weights: list[Any], grads: list[Any], states: list[Any]) -> None:
        """Change several weights and their states in place."""
        raise UnsupportedError(f"{type(self).__name__} has no way to update a weight. Define update or step.")

    def fused_step(self, indices: list[Index], weights: list[Any], grads: list[Any], states: list[Any]) -> None:
        """A faster `step`, which `update` prefers unless `use_fused_step` is off."""
        self.step(indices, weights, grads, states)


register = registry.get_register_func(Optimizer, "optimizer")
alias = registry.get_alias_func(Optimizer, "optimizer")
create = registry.get_create_func(Optimizer, "optimizer")
