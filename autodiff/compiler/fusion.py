"""The pass that merges loops over the same elements, so that data is read once and temporaries stay in registers."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

from autodiff import primitives as P
from autodiff.compiler import loop_ir as S
from autodiff.compiler.loop_ir import Buffer, Expr, Host, Loop, Repeat, Statement
from autodiff.core.formulas import is_free, is_long, typical, typical_size

_MOST_NODES = 160
_MOST_STREAMS = 14
_MOST_REPEATED_STREAMS = 18  # in the body of a Repeat, where each loop saved is saved many times


def fuse(statements: Iterable[Statement], most_streams: int = _MOST_STREAMS) -> list[Statement]:
    """Each loop joins the latest earlier one that shares data with it, if nothing in between forbids that."""
    fused: list[Statement] = []
    last_write: dict[Buffer, int] = {}
    last_read: dict[Buffer, int] = {}
    barrier = 0  # nothing moves before a check or a call of user code
    for statement in statements:
        position = len(fused)
        if isinstance(statement, Repeat):
            # The second round joins groups that began apart.
            statement.body = fuse(fuse(statement.body), _MOST_REPEATED_STREAMS)
        elif isinstance(statement, Loop):
            statement = in_memory_order(statement)
        reads = statement.reads()
        writes = statement.writes()
        if isinstance(statement, Loop):
            after_writes = [last_write.get(x, 0) for x in reads + writes]
            after_reads = [last_read.get(x, 0) for x in writes]
            earliest = max(barrier, *after_writes, *after_reads)
            large = [x for x in reads if typical(x.size) * 4 >= typical_size(statement.shape)]
            neighbours = {table[x] for x in large for table in (last_write, last_read) if x in table}
            for candidate in sorted((at for at in neighbours if at >= earliest), reverse=True):
                host = fused[candidate]
                if isinstance(host, Loop) and (merged := _merged(host, statement, most_streams)):
                    position = candidate
                    fused[candidate] = merged
                    break
        if position == len(fused):
            fused.append(statement)
        if any(isinstance(inner, Host) for inner in S.innermost([statement])):
            barrier = position
        last_write |= {x: max(position, last_write.get(x, 0)) for x in writes}
        last_read |= {x: max(position, last_read.get(x, 0)) for x in reads}
    return fused


def in_memory_order(loop: Loop) -> Loop:
    """The loop with its axes in the order in which its data lies, and without those of size 1."""
    order = S.memory_order(loop.shape, [x for x in loop.accesses() if x.buffer is not S.NOWHERE])
    return loop.permuted([axis for axis in order if is_long(loop.shape[axis])])


def _reshaped(loop: Loop, like: Loop) -> Loop | None:
    if loop.shape == like.shape:
        return loop
    return loop.remapped(like.shape, lambda access: access.viewed(loop.shape, P.RESHAPE, shape=like.shape))


def _merged(earlier: Loop, later: Loop, most_streams: int) -> Loop | None:
    if math.prod(earlier.shape) != math.prod(later.shape):
        return None
    first = earlier
    second = _reshaped(later, earlier)
    if second is None:
        first, second = _reshaped(earlier, later), later  # type: ignore[assignment]
    if first is None or any(store.position for store in first.stores + second.stores):
        return None
    if len({tuple(map(bool, store.access.strides)) for store in first.stores + second.stores if store.fold}) > 1:
        return None

    # Within one loop, an element that is written may be touched only at the same iteration.
    written = {store.access: store for store in first.stores}
    changed = set(first.writes())
    changing = set(second.writes())
    targets = {store.access for store in second.stores if not store.fold}
    if any(node.access.buffer in changing and not (node.is_load and node.access in targets) for node in first.loads()):
        return None
    if any(not _apart(old, store.access, first.shape) for old in written for store in second.stores):
        return None

    def forwarded(node: Expr) -> Expr | S.Access | None:
        if node.access.buffer not in changed:
            return node.access
        store = written.get(node.access)
        return store.value if store and node.is_load and not store.fold else None

    values = S.mapped(second.roots(), forwarded)
    if values is None:
        return None
    stores = first.stores + [store._replace(value=value) for store, value in zip(second.stores, values, strict=True)]
    loop = Loop(first.shape, stores, list(dict.fromkeys(first.origins + second.origins)))
    streams = {(x.buffer, x.strides) for x in loop.accesses()}
    if len(streams) > most_streams or len(loop.nodes) > _MOST_NODES:
        return None
    return loop


def _apart(first: S.Access, second: S.Access, shape: tuple[int, ...]) -> bool:
    """Whether two accesses surely touch different elements: other buffers, or other parts of one."""
    if first.buffer is not second.buffer:
        return True
    if not is_free((first[1:], second[1:], shape)) and first.strides == second.strides:
        reach = sum((size - 1) * abs(stride) for size, stride in zip(shape, first.strides, strict=True))
        gap = abs(first.offset - second.offset)
        if gap > reach or gap % (math.gcd(*first.strides) or 1):
            return True
    if first.strides != second.strides or len(shape) > 2 or first.strides[-1:] != (1,):
        return False
    gap = abs(first.offset - second.offset)
    if is_free((gap, shape[-1], first.strides[0] if len(shape) > 1 else 0)):
        return False
    return gap >= shape[-1] and (len(shape) == 1 or gap + shape[-1] <= first.strides[0])


def _with_read_stores(loop: Loop, read: set[Buffer]) -> Loop:
    stores = [x for x in loop.stores if not x.access.buffer.is_scratch or x.access.buffer in read]
    return loop if stores == loop.stores else replace(loop, stores=stores)


def drop_unread(statements: list[Statement], read: set[Buffer]) -> list[Statement]:
    """The statements without stores to scratch memory that nothing reads. `read` gains what they read."""
    kept: list[Statement] = []
    for statement in reversed(statements):
        if isinstance(statement, Repeat):
            statement.body = drop_unread(statement.body, read)
        elif isinstance(statement, Loop):
            statement = _with_read_stores(statement, read)
            if not statement.stores:
                continue
        elif isinstance(statement, S.Product) and statement.epilogue:
            statement.epilogue = _with_read_stores(statement.epilogue, read)
            if not statement.epilogue.stores:
                continue
        read.update(buffer.root for buffer in statement.reads())
        kept.append(statement)
    return kept[::-1]
