"""From a loop to launches: how threads share it. That depends on shapes alone, so results repeat on any card.

Neighbouring threads take neighbouring memory. A long reduction is cut into parts whose results a second loop combines.
"""

from __future__ import annotations

import math

from autodiff.backends.cuda.forms import BLOCK, WARP, DeviceLaunch, Geometry, KernelForm, Pointer
from autodiff.compiler import loop_ir as S
from autodiff.compiler.codegen.descriptions import LoopForm, Step, Tail
from autodiff.compiler.fusion import in_memory_order
from autodiff.compiler.loop_bodies import Body, address_unit
from autodiff.compiler.loop_ir import Access, Buffer, Loop, Slab
from autodiff.compiler.loop_stages import Axis, coalesced, in_two_stages, loop_work
from autodiff.core.dtypes import Shape
from autodiff.core.formulas import derived, divides, is_free, same, typical

_WIDTH = 4  # elements in a vector
_BUSY = 2**17  # threads that keep a large card's memory busy
_SCATTERING = 2**15  # threads of a scatter, each of which reads every index
_SHORT_WALK = 32  # steps of one thread that take no longer than a second launch
_LEAST_WALK = 8  # steps that are worth a thread of a reduction or a scatter
_LONGEST_SUM = 256  # float32 additions into one total
_MOST_PARTS = 2**15
_MOST_WIDE_NODES = 400  # past this, vectors would not fit a thread's registers


def tile_loop(loop: Loop, is_second: bool = False) -> list[DeviceLaunch]:
    """The launches that run `loop`, which may be the second stage of a reduction."""
    loop = coalesced(loop)
    shape = loop.shape
    work = loop_work(loop)
    last = len(loop.shape) - 1
    ordered = next((store for store in loop.stores if store.fold or store.position), None)
    shared = [axis for axis in range(len(shape)) if ordered and not ordered.access.strides[axis]]
    scatters = bool(ordered and ordered.position)
    width = _width(loop, scatters and last in shared)
    across = last in shared and not scatters

    order = sorted(range(len(shape)), key=shared.__contains__)
    extents = [shape[axis] // width if axis == last else shape[axis] for axis in order]
    loop = loop.permuted(order)
    kept = len(shape) - len(shared)
    places = math.prod(extents[:kept])
    terms = math.prod(extents[kept:])
    if scatters:
        assert ordered and ordered.lookup
        group, parts = _owners(*typical((places, terms, ordered.lookup.size)))
    elif is_second and is_free(terms):  # there are never more than `_MOST_PARTS`
        group, parts = _group(typical(places), _MOST_PARTS, across, width), 1
    else:
        group = _group(typical(places), typical(terms), across, width)
        parts = _chosen_parts(places, terms, group, is_along_rows=across and kept > 0)

    later: list[Loop] = []
    part_strides = [0] * sum(bool(store.fold) for store in loop.stores)
    if not (scatters or same(parts, 1)):
        counts = [*loop.shape[:kept], parts, *[1] * (len(shared) - 1)]
        loop, later, steps = in_two_stages(loop, [Axis(count, 1) for count in counts], kept, across)
        part_strides = [strides[kept] * address_unit(buffer) for buffer, strides in steps.items()]

    body = Body()
    results = tuple(map(body.result, loop.stores))
    vector = order.index(last)
    askew = _askew(loop, vector)
    kinds = tuple(Step.ANY if width == 1 or key in askew else _step(key[1][vector]) for key in body.streams)
    words: list[Pointer | int] = [Pointer(buffer, offset) for (buffer, _), offset in body.streams.items()]
    words += [*extents[::-1], *Geometry(places, terms, group * parts)]
    words += [word for extent in extents for word in derived(_reciprocal, extent)]
    words += part_strides
    words += [stride * address_unit(buffer) for buffer, strides in body.streams for stride in strides]
    words += body.arguments

    nest = LoopForm(width, Tail.NONE, kept, len(shared), across, False, kinds, tuple(body.lines), results)
    form = KernelForm(nest, group, _is_narrow(loop), len(words))
    launch = DeviceLaunch(form, (-(-places * group // BLOCK), parts), words, loop.writes(), work)
    return [launch, *[x for second in later for x in tile_loop(in_memory_order(second), is_second=True)]]


def _at_least(count: float) -> int:
    """The lowest power of two that reaches `count`."""
    return 1 << max(math.ceil(count) - 1, 0).bit_length()


def _group(places: int, terms: int, across: bool, width: int) -> int:
    """How many threads of a block share the terms of each place."""
    if across:
        return min(BLOCK, _at_least(terms / (4 if places * terms > _BUSY else 1)))
    side_by_side = min(WARP // width, _at_least(places))  # the threads that go along one row should fill a cache line
    return min(BLOCK // side_by_side, _at_least(_BUSY / places), _at_least(terms / _LEAST_WALK))


def _chosen_parts(places: int, terms: int, group: int, is_along_rows: bool) -> int:
    """`_parts`, as a formula only for free terms that may well need two stages. Rows seldom do."""
    if not is_free(terms):
        return _parts(typical(places), terms, group)
    if is_along_rows and terms <= group * _LONGEST_SUM:
        return 1
    return derived(_parts, places, terms, group)


def _parts(places: int, terms: int, group: int) -> int:
    """How many blocks share the terms of each place."""
    walk = terms / group
    if walk <= _SHORT_WALK:
        return 1
    parts = max(min(_BUSY // (places * group), int(walk / _LEAST_WALK)), math.ceil(walk / _LONGEST_SUM))
    return min(parts, _MOST_PARTS)


def _owners(places: int, terms: int, targets: int) -> tuple[int, int]:
    """The group and the parts of a scatter. Each thread owns some targets, and makes the writes to them in order."""
    owners = min(_at_least(_SCATTERING / places), _at_least(terms / _LEAST_WALK), _at_least(targets))
    group = min(owners, BLOCK // min(WARP, _at_least(places)))
    return group, owners // group


def _step(stride: int) -> Step:
    return {0: Step.NONE, 1: Step.UNIT}.get(stride, Step.ANY)


def _width(loop: Loop, is_serial: bool) -> int:
    """The elements that a thread takes at once along the last axis: a vector, if most operands load as one."""
    indexes = S.nodes(store.position for store in loop.stores if store.position)
    if is_serial or any(x.access and x.access.strides[-1] for x in indexes):
        return 1
    if not divides(_WIDTH, loop.shape[-1]) or len(loop.nodes) > _MOST_WIDE_NODES:
        return 1
    moving = {(x.buffer, x.strides) for x in loop.accesses() if x.strides[-1] and x.buffer is not S.NOWHERE}
    return _WIDTH if 2 * len(_askew(loop, -1) & moving) < len(moving) else 1


def _askew(loop: Loop, axis: int) -> set[tuple[Buffer, tuple[int, ...]]]:
    """The operands that move along `axis`, but not in aligned vectors."""
    jumps = [(node.access, node.detail.stride) for node in loop.loads() if node.inputs]
    jumps += [(store.access, store.lookup.stride) for store in loop.stores if store.lookup]
    jumps += [(access, 0) for access in loop.accesses()]
    return {(x.buffer, x.strides) for x, jump in jumps if x.strides[axis] and not _is_aligned(x, axis, jump)}


def _is_aligned(access: Access, axis: int, jump: int) -> bool:
    others = list(access.strides)
    return others.pop(axis) == 1 and all(divides(_WIDTH, x) for x in (*_offsets(access), jump, *others))


def _offsets(access: Access) -> list[int]:
    """Multiples of these add up to the access's offset in its arena or array, in any iteration of its loops."""
    buffer = access.buffer
    offsets = [access.offset]
    while isinstance(buffer, Slab):
        offsets += [buffer.start, buffer.walk.stride]
        buffer = buffer.parent
    return offsets


def _is_narrow(loop: Loop) -> bool:
    patterns = {tuple([stride * address_unit(x.buffer) for stride in x.strides]): None for x in loop.accesses()}
    return bool(derived(_fits_int32, loop.shape, *patterns))


def _fits_int32(shape: Shape, *patterns: Shape) -> bool:
    reaches = [sum(size * abs(step) for size, step in zip(shape, steps, strict=True)) for steps in patterns]
    return math.prod(shape) < 2**30 and max(reaches) < 2**31


def _reciprocal(divisor: int) -> tuple[int, int]:
    """`m` and `s` for which `n // divisor == ((n * m >> 32) + n) >> s`, below 2**31 (Granlund and Montgomery, 1994)."""
    shift = (divisor - 1).bit_length()
    return (((1 << shift) - divisor) << 32) // divisor + 1, shift
