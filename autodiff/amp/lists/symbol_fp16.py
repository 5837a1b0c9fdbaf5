"""The operators by their precision under float16, as they declare it. A change to a list holds for later policies."""

from autodiff.engine.operator import OPERATORS
from autodiff.symbol.nodes import family

_TRAITS = {family(operator): (operator.legacy_twin or operator).traits for operator in OPERATORS.values()}
DECLARED = frozenset(_TRAITS)  # any other operator is made later, and speaks for itself


def _having(precision: str | None) -> list[str]:
    return sorted(name for name, traits in _TRAITS.items() if traits.precision == precision)


FP16_FUNCS = _having("low")
FP32_FUNCS = _having("full")
WIDEST_TYPE_CASTS = _having("widest")
FP16_FP32_FUNCS = _having(None)
CONDITIONAL_FP32_FUNCS = [
    (name, setting, list(values))
    for name, traits in sorted(_TRAITS.items())
    if isinstance(traits.precision, dict)
    for setting, values in traits.precision.items()
]
LOSS_OUTPUT_FUNCTIONS = sorted(name for name, traits in _TRAITS.items() if traits.is_loss is True)
