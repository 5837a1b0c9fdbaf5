"""The compiler's second form: statements that read and write strided buffers."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from autodiff.compiler.codegen.descriptions import Op
from autodiff.core.axes import dense_strides
from autodiff.core.dtypes import INT64, Data, DType, Scalar, Shape
from autodiff.core.formulas import always_divides, is_long, typical, typical_size
from autodiff.core.lazy import cached_property
from autodiff.primitives import Fold, Primitive, Value

CACHE_LINE = 64  # bytes
_CACHE_PERIOD = 1024  # bytes


@dataclass(eq=False)
class Buffer:
    """Memory for `size` elements: an array in a `slot` of the call's frame, constant `data`, or else scratch."""

    size: int
    dtype: DType
    slot: int | None = None
    data: Data | None = None
    awaits_checks: bool = False  # whether it must stay as it is until the checks before a write have passed

    @property
    def root(self) -> Buffer:
        """The buffer that owns the memory."""
        return self

    @property
    def is_scratch(self) -> bool:
        """Whether the compiler chooses where it lies."""
        return self.slot is None and self.data is None and self.root is self


class Walk(NamedTuple):
    """Steps of `stride`, in a `direction` of 1 or -1, from the `first` of `period` places that lie in a ring."""

    stride: int
    first: int
    direction: int
    period: int

    def distance(self, iteration: int) -> int:
        """How far from place 0 an iteration is."""
        return (self.first + self.direction * iteration) % self.period * self.stride


@dataclass(eq=False, kw_only=True)
class Slab(Buffer):
    """The part of another buffer that one iteration of `repeat` uses, which takes a `walk` from `start`."""

    parent: Buffer
    repeat: Repeat
    start: int
    walk: Walk

    @property
    def root(self) -> Buffer:
        """The buffer that owns the memory."""
        return self.parent.root


NOWHERE = Buffer(0, INT64, slot=-1)  # positions are "addresses" in it


class Access(NamedTuple):
    """The place of each element of some shape, counted in elements."""

    buffer: Buffer
    offset: int
    strides: Shape

    def viewed(self, shape: Shape, view: Primitive, /, **params: Any) -> Access | None:
        """This array of `shape` under a view primitive, if its strides allow that."""
        moved = view.kernel(shape, self.strides, **params)
        return moved and Access(self.buffer, self.offset + moved[0], moved[1])

    def extent(self, shape: Shape) -> int:
        """Roughly how many distinct elements it touches."""
        return typical_size(itertools.compress(shape, typical(self.strides)))


def fresh(shape: Shape, dtype: DType, order: Iterable[int] | None = None) -> Access:
    """A new scratch array whose axes lie in `order`."""
    return dense(Buffer(math.prod(shape), dtype), shape, order)


def roomy(shape: Shape, dtype: DType, order: Iterable[int] | None = None) -> Access:
    """As `fresh`, but with a gap after long rows whose length would put them all in the same few cache sets."""
    axes = [axis for axis in (range(len(shape)) if order is None else order) if is_long(shape[axis])]
    is_periodic = len(axes) > 1 and always_divides(_CACHE_PERIOD, shape[axes[-1]] * dtype.itemsize)
    if not is_periodic or typical_size(shape[axis] for axis in axes[:-1]) < 32:
        return fresh(shape, dtype, order)
    wider = tuple(size + (axis == axes[-1]) * CACHE_LINE // dtype.itemsize for axis, size in enumerate(shape))
    return fresh(wider, dtype, order)


def dense(buffer: Buffer, shape: Shape, order: Iterable[int] | None = None) -> Access:
    """A gapless array that fills `buffer`. Axes of size 1 get stride 0, so equal arrays have equal accesses."""
    strides = dense_strides(shape, order)
    return Access(buffer, 0, tuple(stride if is_long(size) else 0 for size, stride in zip(shape, strides, strict=True)))


class Lookup(NamedTuple):
    """How an index that comes from data moves an access."""

    stride: int
    size: int


class Expr:
    """How each element of a loop is computed. A load with an input is moved by that index, as `detail` says."""

    __slots__ = ("access", "detail", "dtype", "inputs", "op", "origin", "weight")

    def __init__(
        self, op: Op, dtype: DType, inputs: tuple[Expr, ...] = (), access: Any = None, detail: Any = None
    ) -> None:
        self.op = op
        self.dtype = dtype
        self.inputs = inputs
        self.access = access
        self.detail = detail
        self.weight: int = 1 + sum([x.weight for x in inputs])  # its size as a tree
        self.origin: Any = None  # the operator call that it computes a part of

    @property
    def is_load(self) -> bool:
        """Whether it is an array in memory, as it stands."""
        return self.op is Op.LOAD and not self.inputs


def load(access: Access) -> Expr:
    """The elements at `access`."""
    return Expr(Op.LOAD, access.buffer.dtype, access=access)


def number(value: Scalar, dtype: DType) -> Expr:
    """One number everywhere."""
    return Expr(Op.NUMBER, dtype, detail=value)


def given(position: int, dtype: DType) -> Expr:
    """One of the values that the kernel round a body has in registers."""
    return Expr(Op.GIVEN, dtype, detail=position)


def apply(primitive: Primitive, dtype: DType, /, *inputs: Expr, **params: Any) -> Expr:
    """An elementwise primitive."""
    return Expr(Op.APPLY, dtype, inputs, detail=(primitive, tuple(params.items())))


def nodes(roots: Iterable[Expr]) -> list[Expr]:
    """Every distinct node, each after its inputs."""
    return list(_add_nodes(roots, {}))


def _add_nodes(roots: Iterable[Expr], found: dict[Expr, None]) -> dict[Expr, None]:
    # A closure that called itself would be a cycle, and keep every node until the next collection.
    for root in roots:
        if root not in found:
            if root.inputs:
                _add_nodes(root.inputs, found)
            found[root] = None
    return found


def mapped(roots: list[Expr], change: Callable[[Expr], Expr | Access | None]) -> list[Expr] | None:
    """The expressions with each node that has an access changed to another access or expression; None if one is."""
    new: dict[Expr, Expr] = {}
    for node in nodes(roots):
        changed = node.access and change(node)
        if node.access and changed is None:
            return None
        if isinstance(changed, Expr):
            new[node] = changed
        elif node.access or node.inputs:
            new[node] = Expr(node.op, node.dtype, tuple([new[x] for x in node.inputs]), changed, node.detail)
            new[node].origin = node.origin
        else:
            new[node] = node
    return [new[root] for root in roots]


class Store(NamedTuple):
    """A loop's result. With `fold` it is reduced over the axes on which its access does not move."""

    access: Access
    value: Expr
    fold: Fold | None = None
    position: Expr | None = None  # for a scatter, with its `lookup`
    lookup: Lookup | None = None


@dataclass(eq=False, frozen=True)
class Loop:
    """Stores that run together over one shape."""

    shape: Shape
    stores: list[Store]
    origins: list[Any] = field(default_factory=list)

    def roots(self) -> list[Expr]:
        """What it computes."""
        return [x for store in self.stores for x in (store.value, store.position) if x is not None]

    @cached_property
    def nodes(self) -> list[Expr]:
        """Every node of what it computes."""
        return nodes(self.roots())

    def loads(self) -> list[Expr]:
        """Its reads of memory."""
        return [node for node in self.nodes if node.op is Op.LOAD]

    def accesses(self) -> list[Access]:
        """Everything that moves with its indexes, the stores first."""
        return [store.access for store in self.stores] + [node.access for node in self.nodes if node.access]

    def reads(self) -> list[Buffer]:
        """The buffers it reads."""
        return [node.access.buffer for node in self.loads()]

    def writes(self) -> list[Buffer]:
        """The buffers it writes."""
        return [store.access.buffer for store in self.stores]

    def remapped(self, shape: Shape, move: Callable[[Access], Access | None]) -> Loop | None:
        """The same work over another shape, or None if `move` cannot express an access in it."""
        targets = [move(store.access) for store in self.stores]
        roots = mapped(self.roots(), lambda node: move(node.access))
        if roots is None or None in targets:
            return None
        new = iter(roots)
        stores = [
            store._replace(access=target, value=next(new), position=store.position and next(new))  # type: ignore[arg-type]
            for store, target in zip(self.stores, targets, strict=True)
        ]
        return Loop(shape, stores, self.origins)

    def permuted(self, order: list[int]) -> Loop:
        """The same work over these axes; those left out must have size 1."""
        if order == list(range(len(self.shape))):
            return self
        loop = self.remapped(
            tuple(self.shape[a] for a in order), lambda x: x._replace(strides=tuple([x.strides[a] for a in order]))
        )
        assert loop
        return loop


class Placed(NamedTuple):
    """A whole array in memory."""

    access: Access
    shape: Shape


@dataclass(eq=False)
class Product:
    """A panel product, or a call of a GPU's library; `form` says which.

    With an `epilogue`, that loop is given the sums and makes every store. `c` then holds only unfinished sums.
    """

    a: Placed
    b: Placed
    c: Placed
    batch: int
    form: Any
    origins: list[Any]
    takes_epilogue: bool = False
    epilogue: Loop | None = None

    def reads(self) -> list[Buffer]:
        """The buffers it reads."""
        return [self.a.access.buffer, self.b.access.buffer, *(self.epilogue.reads() if self.epilogue else ())]

    def writes(self) -> list[Buffer]:
        """The buffers it writes."""
        return self.epilogue.writes() if self.epilogue else [self.c.access.buffer]


@dataclass(eq=False)
class Host:
    """A primitive that runs in NumPy. With no outputs it is a check, which stops the run if its input is false."""

    value: Value
    inputs: list[Placed]
    outputs: list[Placed]

    def reads(self) -> list[Buffer]:
        """The buffers it reads."""
        return [x.access.buffer for x in self.inputs]

    def writes(self) -> list[Buffer]:
        """The buffers it writes."""
        return [x.access.buffer for x in self.outputs]


@dataclass(eq=False)
class Repeat:
    """A body that runs `count` times."""

    count: int
    body: list[Any] = field(default_factory=list)

    def _outer(self, buffers: Iterable[Buffer]) -> list[Buffer]:
        return [x.parent if isinstance(x, Slab) and x.repeat is self else x for x in buffers]

    def reads(self) -> list[Buffer]:
        """The buffers it reads."""
        return self._outer(buffer for statement in self.body for buffer in statement.reads())

    def writes(self) -> list[Buffer]:
        """The buffers it writes."""
        return self._outer(buffer for statement in self.body for buffer in statement.writes())


Statement: TypeAlias = Loop | Product | Host | Repeat


def innermost(statements: Iterable[Any]) -> Iterator[Any]:
    """The statements, with each Repeat replaced by its body."""
    for statement in statements:
        yield from innermost(statement.body) if isinstance(statement, Repeat) else [statement]


def tiled(
    statements: Iterable[Statement], tile_loop: Callable[[Loop], list[Any]], tile_product: Callable[[Product], Any]
) -> list[Any]:
    """The statements with launches in place of the loops and products, also within each Repeat."""
    steps: list[Any] = []
    for statement in statements:
        if isinstance(statement, Loop):
            steps += tile_loop(statement)
            continue
        if isinstance(statement, Repeat):
            statement.body = tiled(statement.body, tile_loop, tile_product)
        steps.append(tile_product(statement) if isinstance(statement, Product) else statement)
    return steps


def memory_order(shape: Shape, accesses: Iterable[Access]) -> list[int]:
    """The axes from outermost to innermost, as most of the largest accesses have them."""
    votes: dict[tuple[int, ...], int] = {}
    for access in accesses if len(shape) > 1 else ():
        order = _order_of(typical(shape), typical(access.strides))
        votes[order] = votes.get(order, 0) + access.extent(shape)
    return list(max(votes, key=votes.__getitem__, default=range(len(shape))))


@functools.lru_cache(maxsize=1024)
def _order_of(shape: Shape, strides: Shape) -> Shape:
    moving = [axis for axis, size in enumerate(shape) if is_long(size) and strides[axis]]
    ranked = iter(sorted(moving, key=lambda axis: -abs(strides[axis])))
    return tuple(next(ranked) if axis in moving else axis for axis in range(len(shape)))
