"""`Policy`: the one rule for which inputs of a call are cast. Eager code, traces and Symbols all ask it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from autodiff.amp.lists import list_lp16_ops, lists_for
from autodiff.amp.lists.declared import DECLARED
from autodiff.core.dtypes import FLOAT32, DType, as_dtype
from autodiff.core.errors import ArgumentError, ArgumentTypeError
from autodiff.core.modes import Modes, modes, switched
from autodiff.engine.array import Array
from autodiff.engine.operator import OPERATORS, Operator, Precision
from autodiff.engine.signature import Attrs
from autodiff.ndarray.creation import amp_cast
from autodiff.symbol.nodes import attribute_text, family

Condition: TypeAlias = tuple[str, str, tuple[str, ...]]  # an operator, a setting, and the values that call for float32

_COUNTS = ("sequence_length", "length", "label", "indices", "index")  # floats that 16 bits would round to other numbers


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """A target dtype and the precision of each operator. float64 and integers are never cast."""

    dtype: DType
    precisions: dict[str, Precision]
    conditions: dict[str, list[Condition]]

    def __repr__(self) -> str:
        return f"{self.dtype} ({sum(precision == 'low' for precision in self.precisions.values())} operators)"

    def _precision(self, operator: Operator, attrs: Attrs) -> object:
        name = family(operator)
        for _, setting, values in self.conditions.get(name, ()):
            if attribute_text(attrs[setting]) in values:
                return "full"
        return self.precisions.get(name, None if name in DECLARED else operator.traits.precision)

    def casts(self, operator: Operator, attrs: Attrs, dtypes: Sequence[DType | None]) -> dict[int, DType]:
        """The new dtype of each input that needs one, by position."""
        precision = self._precision(operator, attrs)
        present = [(position, dtype) for position, dtype in enumerate(dtypes) if dtype is not None]
        if precision == "low":
            old, new, kept = FLOAT32, self.dtype, (*operator.traits.updates, *_COUNTS)
        elif precision == "full" or (precision == "widest" and any(dtype == FLOAT32 for _, dtype in present)):
            old, new, kept = self.dtype, FLOAT32, operator.traits.updates
        else:
            return {}
        roles = dict(enumerate(operator.signature.inputs))
        return {position: new for position, dtype in present if dtype == old and roles.get(position) not in kept}

    def cast_inputs(self, operator: Operator, attrs: Attrs, inputs: list[Any]) -> list[Any]:
        """The arrays of a call, after those casts."""
        casts = self.casts(operator, attrs, [None if x is None else x._held.dtype for x in inputs])
        return [_cast(x, casts[position]) if position in casts else x for position, x in enumerate(inputs)]


def _cast(array: Array, dtype: DType) -> Any:
    with switched(np_shape=modes.np_shape or not array.shape, autocast=None):
        return amp_cast.apply([array], {"dtype": dtype})


def _listed_name(name: str) -> str:
    """The name that the lists have for an operator, given any of its names."""
    if name == "Custom":
        return name
    if name not in OPERATORS:
        raise ArgumentError(f"amp: there is no operator {name!r}. Use a name such as those of list_lp16_fp32_ops().")
    return family(OPERATORS[name])


def _checked(condition: Condition) -> Condition:
    name, setting, values = condition
    settings = OPERATORS[_listed_name(name)].signature.defaults if name != "Custom" else {}
    if setting not in settings:
        raise ArgumentError(f"amp: {name} has no setting {setting!r}. Its settings are {list(settings)}.")
    return _listed_name(name), setting, values


@functools.lru_cache(maxsize=64)  # equal requests get one object, so that they share traces
def _policy(
    dtype: DType, chosen: tuple[tuple[Precision, tuple[str, ...], bool], ...], conditions: tuple[Condition, ...]
) -> Policy:
    precisions: dict[str, Precision] = {}
    explicit: dict[str, Precision] = {}
    for precision, names, is_given in chosen:
        for name in map(_listed_name, names):
            if is_given and explicit.setdefault(name, precision) != precision:
                raise ArgumentError(f"amp: {name} is listed for both {dtype} and float32. Choose one.")
            precisions[name] = precision
    by_name: dict[str, list[Condition]] = {}
    for condition in map(_checked, conditions):
        by_name.setdefault(condition[0], []).append(condition)
    return Policy(dtype, precisions | explicit, by_name)


def _names(given: Iterable[str] | None, usual: list[str]) -> tuple[tuple[str, ...], bool]:
    if given is None:
        return tuple(usual), False
    if not isinstance(given, list | tuple | set) or not all(isinstance(name, str) for name in given):
        raise ArgumentTypeError(f"amp: expected a list of operators' names, got {given!r}.")
    return tuple(given), True


def _conditions(given: Any) -> tuple[Condition, ...]:
    try:
        return tuple((name, setting, tuple(map(str, _values(values)))) for name, setting, values in given)
    except (TypeError, ValueError):
        raise ArgumentTypeError(
            f"amp: conditional_fp32_ops is a list such as [('Activation', 'act_type', ['softrelu'])], got {given!r}."
        ) from None


def _values(values: Any) -> Iterable[Any]:
    return [values] if isinstance(values, str) else values


def policy_for(target_dtype: Any, low: Any, conditional: Any, full: Any) -> Policy:
    """The policy in which each list that is given replaces the usual one, and wins over the other usual ones."""
    lists = lists_for(target_dtype)
    chosen: Any = (
        ("widest", *_names(None, lists.WIDEST_TYPE_CASTS)),
        ("low", *_names(low, list_lp16_ops(target_dtype))),
        ("full", *_names(full, lists.FP32_FUNCS)),
    )
    conditions = _conditions(lists.CONDITIONAL_FP32_FUNCS if conditional is None else conditional)
    return _policy(as_dtype(target_dtype), chosen, conditions)


def init(
    target_dtype: Any = "float16",
    target_precision_ops: Sequence[str] | None = None,
    conditional_fp32_ops: Sequence[Any] | None = None,
    fp32_ops: Sequence[str] | None = None,
    layout_optimization: bool = False,
) -> None:
    """Switch mixed precision on for the rest of the process, in every thread. See `autocast` for the arguments.

    `layout_optimization` lets the library choose how convolutions lie in memory, which it always does here.
    """
    Modes.autocast = policy_for(target_dtype, target_precision_ops, conditional_fp32_ops, fp32_ops)


def autocast(
    target_dtype: Any = "float16",
    target_precision_ops: Sequence[str] | None = None,
    conditional_fp32_ops: Sequence[Any] | None = None,
    fp32_ops: Sequence[str] | None = None,
    *,
    enabled: bool = True,
) -> switched:
    """A `with` block, or a decorator, in which this thread computes in mixed precision; or does not, unless `enabled`.

    The lists replace those of `list_lp16_ops`, `list_conditional_fp32_ops` and `list_fp32_ops`.

    >>> from autodiff import amp, np
    >>> with amp.autocast():
    ...     product = np.ones((2, 2)) @ np.ones((2, 2))
    ...     product.dtype.name, product.sum().dtype.name
    ('float16', 'float32')
    """
    policy = policy_for(target_dtype, target_precision_ops, conditional_fp32_ops, fp32_ops)
    return switched(autocast=policy if enabled else None)
