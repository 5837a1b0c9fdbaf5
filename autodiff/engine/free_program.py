"""A compiled program whose sizes are formulas, and what it is for the sizes of one call."""

from __future__ import annotations

import threading
from collections.abc import Callable

from autodiff.compiler.free_plans import FreePlan, refilled_bytes
from autodiff.compiler.plan import Plan
from autodiff.core.bindings import Binding
from autodiff.core.formulas import Scope
from autodiff.core.lazy import cached_property
from autodiff.engine.compiled_program import CompiledProgram
from autodiff.engine.differentiable_program import Flags, Positions
from autodiff.ir.program import Program

PlanKey = tuple[Flags, Positions] | None  # the gradients that a Plan gives and the cotangents that it takes, if any


class FreeProgram:
    """Compiles each Plan of `template` once for all sizes. `lower` builds the program anew, for some."""

    def __init__(self, template: CompiledProgram, scope: Scope, lower: Callable[[Binding], Program]) -> None:
        self.template = template
        self.lower = lower
        self._scope = scope
        self._plans: dict[PlanKey, FreePlan] = {}
        self._lock = threading.RLock()

    def plan(self, key: PlanKey, binding: Binding) -> Plan | None:
        """A Plan for these sizes, if they pass its guards."""
        if key not in self._plans:
            with self._lock:
                compiled = self.template.training_plan(*key) if key else self.template.plan
                self._plans.setdefault(key, FreePlan(compiled, self._scope))
        return self._plans[key].refilled(binding)


class BoundProgram(CompiledProgram):
    """Its usual Plans are refilled. Rarer work, such as second derivatives, builds the program for its sizes."""

    def __init__(self, free: FreeProgram, binding: Binding) -> None:
        vars(self).update(vars(free.template), _training_plans={}, _sole_results={}, _pullbacks={}, _elsewhere={})
        for name in ("program", "recorded", "plan"):
            vars(self).pop(name, None)
        self._free = free
        self._binding = binding
        self.table_bytes = 0  # of the Plan that `refill` made

    @cached_property
    def program(self) -> Program:
        """The program for these sizes."""
        return self._free.lower(self._binding)

    @cached_property
    def recorded(self) -> Program:
        """The same, since a program that keeps results for its entry is never free."""
        return self.program

    def refill(self, wanted: Flags | None) -> bool:
        """Make the Plan that a call will run, which is recorded if gradients are `wanted`. False if a guard fails."""
        key = None if wanted is None else (wanted, self._usual)
        plan = self._free.plan(key, self._binding)
        if plan is None:
            return False
        self.table_bytes = refilled_bytes(plan)
        if key is None:
            self.plan = plan
        else:
            self._keep_training_plan(*key, plan)
        return True

    def _compile_training(self, wanted: Flags, present: Positions) -> Plan:
        return self._free.plan((wanted, present), self._binding) or super()._compile_training(wanted, present)

    def _expect(self, present: Positions) -> None:
        self._free.template._expect(present)
        self._usual = self._free.template._usual
