"""`FreePlan`: a Plan whose sizes are formulas. A call of new sizes only refills its numbers."""

from __future__ import annotations

from typing import Any

from autodiff.compiler.plan import Plan
from autodiff.core.bindings import Binding, evaluator
from autodiff.core.formulas import Scope, is_free


class FreePlan:
    """It serves the calls that pass the guards which `scope` has, now that the `template` is compiled."""

    def __init__(self, template: Plan, scope: Scope) -> None:
        self._template = template
        self._tables: list[Any] = [template.forward_table, template.backward_table]
        sizes = (template.scratch_size, template.saved_size, template.outputs, [*template.gradients.values()])
        constants = [*filter(is_free, template.constants)]
        self._evaluate = evaluator(scope, (*sizes, constants, *[table.formulas for table in self._tables]))

    def refilled(self, binding: Binding) -> Plan | None:
        """The Plan for these values, if they pass the guards."""
        found = self._evaluate(*binding.values)
        if found is None:
            return None
        scratch_size, saved_size, outputs, gradients, constants, forward, backward = found
        template = self._template
        return Plan(
            self._tables[0].refilled(forward, binding),
            self._tables[1].refilled(backward, binding),
            template.allocator,
            template.packings,
            scratch_size,
            saved_size,
            template.reads,
            [template.constants, *constants],  # type: ignore[list-item]
            outputs,
            dict(zip(template.gradients, gradients, strict=True)),
            template.unread_outputs,
        )


def refilled_bytes(plan: Plan) -> int:
    """About the memory of a refilled Plan's own tables, in which a loop of a fixed length is written out."""
    tables: list[Any] = [plan.forward_table, plan.backward_table]
    return sum(table.refilled_bytes for table in tables)
