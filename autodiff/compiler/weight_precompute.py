"""The pass that sets aside work on parameters alone, such as packing, so that calls can share its results."""

from __future__ import annotations

from autodiff.compiler import loop_ir as S
from autodiff.compiler.loop_ir import Buffer, Statement


def split_weight_work(statements: list[Statement], inputs: set[Buffer]) -> tuple[list[Statement], list[Statement]]:
    """The statements whose results depend on `inputs` and constants alone, and the others."""
    uses = [(statement, statement.reads(), statement.writes()) for statement in statements if inputs]
    varying = {x for _, reads, writes in uses for x in reads + writes if x.slot is not None} - inputs
    while True:
        before = len(varying)
        for statement, reads, writes in uses:
            if not isinstance(statement, S.Loop | S.Product) or not varying.isdisjoint(reads + writes):
                varying.update(writes)
        if len(varying) == before:
            break
    steady = {statement for statement, _, writes in uses if writes and varying.isdisjoint(writes)}
    return [x for x in statements if x in steady], [x for x in statements if x not in steady]
