"""The pass that sets aside work on parameters alone, such as packing, so that calls and Plans can share its results."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator

from autodiff.compiler import loop_ir as S
from autodiff.compiler.loop_ir import Access, Buffer, Expr, Statement
from autodiff.core.formulas import is_free

_WORTH_SHARING = 1 << 16  # bytes; smaller results are made together, since each group costs every call a look


def split_weight_work(
    statements: list[Statement], inputs: set[Buffer]
) -> tuple[list[list[Statement]], list[Statement]]:
    """Independent groups of the statements whose results depend on `inputs` and constants alone, and the others."""
    uses = [(statement, statement.reads(), statement.writes()) for statement in statements if inputs]
    varying = {x for _, reads, writes in uses for x in reads + writes if x.slot is not None} - inputs
    checked: set[Statement] = set()
    while True:
        before = len(varying)
        for statement, reads, writes in uses:
            is_steady = isinstance(statement, S.Loop | S.Product) and varying.isdisjoint(reads + writes)
            if not is_steady or (statement not in checked and is_free(describe([statement])[0])):
                varying.update(writes)
            checked.add(statement)
        if len(varying) == before:
            break
    steady = {statement: None for statement, _, writes in uses if writes and varying.isdisjoint(writes)}
    return _grouped([*steady]), [x for x in statements if x not in steady]


def _grouped(statements: list[Statement]) -> list[list[Statement]]:
    """Statements that share scratch memory are in one group."""
    group_of: dict[Buffer, set[Buffer]] = {}
    for statement in statements:
        used = [x for x in statement.reads() + statement.writes() if x.is_scratch]
        joined = set(used).union(*[group_of.get(x, ()) for x in used])
        group_of |= dict.fromkeys(joined, joined)
    groups: dict[int | None, list[Statement]] = {}
    for statement in statements:
        buffers = group_of[statement.writes()[0]]
        is_large = any(x.size * x.dtype.itemsize >= _WORTH_SHARING for x in buffers)
        groups.setdefault(id(buffers) if is_large else None, []).append(statement)
    return list(groups.values())


def describe(statements: Iterable[Statement]) -> tuple[tuple[Hashable, ...], list[Buffer]]:
    """What some loops and products do, in words that fit any Plan; and their buffers, in the order of those words."""
    buffers: dict[Buffer, int] = {}
    nodes: dict[Expr | None, int] = {}

    def access(place: Access) -> Hashable:
        return buffers.setdefault(place.buffer, len(buffers)), place.offset, place.strides

    def words(statement: Statement) -> Iterator[Hashable]:
        if isinstance(statement, S.Product):
            yield statement.batch, statement.form
            yield from [(access(x.access), x.shape) for x in (statement.a, statement.b, statement.c)]
            return
        assert isinstance(statement, S.Loop)
        yield statement.shape
        for node in statement.nodes:
            nodes.setdefault(node, len(nodes))
            inputs = tuple(map(nodes.get, node.inputs))
            yield node.op, node.dtype, inputs, node.access and access(node.access), node.detail, repr(node.detail)
        for x in statement.stores:
            yield access(x.access), nodes[x.value], x.fold, nodes.get(x.position), x.lookup

    work = [word for statement in statements for word in words(statement)]
    kinds = [(x.size, x.dtype, x.slot is None, x.data is not None and x.data.tobytes()) for x in buffers]
    return (*work, *kinds), list(buffers)
