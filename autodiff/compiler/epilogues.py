"""The pass that makes the elementwise loop after a product part of it, so that the sums never pass through memory."""

from __future__ import annotations

import math
from dataclasses import replace

from autodiff import primitives as P
from autodiff.compiler import loop_ir as S
from autodiff.compiler.loop_ir import Buffer, Expr, Loop, Product, Repeat, Statement
from autodiff.core.formulas import is_long, same

_MOST_STREAMS = 10


def with_epilogues(statements: list[Statement]) -> list[Statement]:
    """Each product that can moves down to the first reader of its result, and takes that loop's place."""
    kept: list[Statement | None] = []
    waiting: dict[Buffer, int] = {}  # the position of each product that nothing has read yet, by its result
    last_write: dict[Buffer, int] = {}
    for statement in statements:
        if isinstance(statement, Repeat):
            statement.body = with_epilogues(statement.body)
        touched = {x.root for x in statement.reads() + statement.writes()}
        positions = [waiting.pop(x) for x in touched if x in waiting]
        if positions and isinstance(statement, Loop):
            product = kept[max(positions)]
            assert isinstance(product, Product)
            may_move = all(last_write.get(x.root, -1) < max(positions) for x in product.reads())
            if may_move and (epilogue := _epilogue(product, statement)):
                kept[max(positions)] = None
                statement = replace(product, epilogue=epilogue, origins=[*product.origins, *statement.origins])
        elif isinstance(statement, Product) and statement.takes_epilogue:
            waiting[statement.c.access.buffer.root] = len(kept)
        last_write |= {x.root: len(kept) for x in statement.writes()}
        kept.append(statement)
    return [statement for statement in kept if statement is not None]


def _epilogue(product: Product, loop: Loop) -> Loop | None:
    """The loop over the product's shape, which also stores the sums in case something else reads them."""
    c, shape = product.c
    if math.prod(loop.shape) != math.prod(shape) or any(store.fold or store.position for store in loop.stores):
        return None
    if not {x.root for x in loop.writes()}.isdisjoint(x.root for x in loop.reads() + product.reads()):
        return None
    fitted = loop.remapped(shape, lambda access: access.viewed(loop.shape, P.RESHAPE, shape=shape))
    if fitted is None or c.buffer.root in [x.root for x in loop.writes()]:
        return None
    sums = S.given(0, c.buffer.dtype)

    def forwarded(node: Expr) -> Expr | S.Access | None:
        access: S.Access = node.access
        if access.buffer.root is c.buffer.root:
            strides = zip(shape, access.strides, c.strides, strict=True)
            is_same = access[:2] == c[:2] and all(same(a, b) for size, a, b in strides if is_long(size))
            return sums if node.is_load and is_same else None
        return access if not node.inputs and any(same(access.strides[-1], step) for step in (0, 1)) else None

    values = S.mapped(fitted.roots(), forwarded)
    if values is None or not all(same(store.access.strides[-1], 1) for store in fitted.stores):
        return None
    stores = [store._replace(value=value) for store, value in zip(fitted.stores, values, strict=True)]
    epilogue = Loop(shape, [S.Store(c, sums), *stores], loop.origins)
    return epilogue if len({(x.buffer, x.strides) for x in epilogue.accesses()}) <= _MOST_STREAMS else None
