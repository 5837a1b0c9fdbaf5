"""`Budget`: keeps the time that goes into traces which are soon useless well below that of the calls themselves."""

from __future__ import annotations

from autodiff.core.formulas import typical
from autodiff.tracing.compiled_trace import CompiledTrace

_MOST_CREDIT = 12.0  # traces
# Rough seconds: to trace and compile a call or one of its operators, to call an operator eagerly, and for an element.
_TRACE, _TRACED_OPERATOR, _EAGER_OPERATOR, _ELEMENT = 2e-3, 5e-4, 1e-5, 1e-9
_SHARE = 0.1  # of the time of the calls
_LEAST_CALLS, _MOST_CALLS = 4, 2048  # that pay for a trace


class Budget:
    """Each call earns a part of a trace. That goes by estimates, and not by a clock, so that runs repeat exactly."""

    def __init__(self) -> None:
        self._credit = _MOST_CREDIT
        self._calls_per_trace = float(_MOST_CALLS)
        self._counted = 0

    def learn_from(self, compiled: CompiledTrace) -> None:
        """Take the prices from a trace of the function."""
        operators = len(compiled.graph.nodes)
        elements = sum(typical(step.size) for step in compiled.differentiable.program.steps)
        eager = (operators + 1) * _EAGER_OPERATOR + elements * _ELEMENT
        calls = (_TRACE + operators * _TRACED_OPERATOR) / (_SHARE * eager)
        self._calls_per_trace = min(max(calls, _LEAST_CALLS), _MOST_CALLS)

    def pays(self, calls: int) -> bool:
        """Spend a trace, if the `calls` so far have earned one."""
        self._credit = min(self._credit + (calls - self._counted) / self._calls_per_trace, _MOST_CREDIT)
        self._counted = calls
        if self._credit < 1:
            return False
        self._credit -= 1
        return True
