"""The pass that puts off reading the verdicts of checks, since each reading waits for the GPU.

Kernels clamp every index, so they do no harm meanwhile. A verdict is read before the next host step, a write to
one of the caller's arrays that would outlast the error, or the table's end.
"""

from __future__ import annotations

from autodiff import primitives as P
from autodiff.compiler import loop_ir as S
from autodiff.compiler.loop_ir import Host, Loop, Placed, Repeat, Statement, Store
from autodiff.core.dtypes import BOOL


def defer_checks(statements: list[Statement]) -> list[Statement]:
    """The same statements, with each check as late as it can be."""
    ordered: list[Statement] = []
    pending: list[Statement] = []
    for statement in statements:
        if _is_check(statement):
            pending.append(statement)
            continue
        if any(map(_needs_verdicts, S.innermost([statement]))):
            ordered = ordered + pending
            pending = []
            if isinstance(statement, Repeat):
                statement.body = defer_checks(statement.body)
        elif isinstance(statement, Repeat):
            for check in _hoisted(statement):
                ordered.append(Loop((), [Store(check.inputs[0].access, S.number(True, BOOL))]))
                pending.append(check)
        ordered.append(statement)
    return ordered + pending


def _needs_verdicts(statement: Statement) -> bool:
    if isinstance(statement, Host):
        return not _is_check(statement)
    return any(x.root.awaits_checks for x in statement.writes())


def _is_check(statement: Statement) -> bool:
    return isinstance(statement, Host) and statement.value.primitive.kind is P.Kind.CHECK


def _hoisted(repeat: Repeat) -> list[Host]:
    """Make a loop gather its verdicts, and give the checks of those. Each must start as true."""
    checks: list[Host] = []
    for position, statement in enumerate(repeat.body):
        if isinstance(statement, Repeat):
            checks += _hoisted(statement)
        elif isinstance(statement, Host):
            so_far = S.fresh((), BOOL)
            both = S.apply(P.bitwise_and, BOOL, S.load(so_far), S.load(statement.inputs[0].access))
            repeat.body[position] = Loop((), [Store(so_far, both)], [statement.value.origin])
            checks.append(Host(statement.value, [Placed(so_far, ())], []))
    return checks
