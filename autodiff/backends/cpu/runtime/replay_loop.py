"""The replay loop and the worker loop, written in numba.

They touch nothing but int64 addresses, so their IR stands alone. It goes through the same cache as
the kernels, and a process that finds it there never imports numba or this module. Each numba function
adds to the first start, so the small helpers are intrinsics.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding as llvm
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from autodiff.backends.cpu.runtime import instruction_format as L

_WORD = ir.IntType(64)
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": False}
_LOW_HALF = 2**32 - 1
_SPINS = 200  # looks between yields


def _native(emit: Callable[..., Any]) -> Any:
    """An intrinsic of up to three integers, emitted by `emit(builder, *integers)`."""

    def typed(context: Any, a: Any = None, b: Any = None, c: Any = None) -> Any:
        given = [kind for kind in (a, b, c) if kind is not None]

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            result = emit(builder, *arguments[: len(given)])
            return result if result is not None and result.type == _WORD else _WORD(0)

        return types.int64(*[types.int64] * len(given), *[types.Omitted(None)] * (3 - len(given))), generate

    return intrinsic(typed)


def _word(builder: Any, base: Any, index: Any) -> Any:
    return builder.gep(builder.inttoptr(base, _WORD.as_pointer()), [index])


def _call(builder: Any, address: Any, *arguments: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [_WORD] * len(arguments))
    builder.call(builder.inttoptr(address, signature.as_pointer()), arguments)


def _swap_if(builder: Any, address: Any, expected: Any, new: Any) -> Any:
    outcome = builder.cmpxchg(_word(builder, address, _WORD(0)), expected, new, "seq_cst", "seq_cst")
    return builder.zext(builder.extract_value(outcome, 1), _WORD)


def _on_stack(builder: Any, kind: Any) -> Any:
    with builder.goto_entry_block():  # or a loop would make the stack grow
        return builder.alloca(kind)


def _operand_address(builder: Any, pool: Any, frame: Any, operand: Any) -> Any:
    """Where an operand starts. The frame is a tuple of arrays, read as `PyTuple_GET_ITEM` and `PyArray_DATA` do.

    The buffer protocol would need the GIL, and add several microseconds to a small model's training step.
    """
    field = functools.partial(_field, builder)
    slot = field(operand, L.SLOT)
    start = _on_stack(builder, _WORD)
    builder.store(_WORD(0), start)
    with builder.if_then(builder.icmp_signed("!=", slot, _WORD(L.NO_SLOT))):
        builder.store(_data(builder, pool, frame, slot), start)
    cursor = field(operand, L.CURSOR)
    with builder.if_then(builder.icmp_signed("!=", cursor, _WORD(0)), likely=False):
        walked = builder.load(_word(builder, _cursors(builder, pool, frame), cursor))
        builder.store(builder.add(builder.load(start), walked), start)
    return builder.add(builder.load(start), field(operand, L.OFFSET))


def _field(builder: Any, base: Any, index: int) -> Any:
    return builder.load(_word(builder, base, _WORD(index)))


def _data(builder: Any, pool: Any, frame: Any, slot: Any) -> Any:
    array = builder.load(_word(builder, builder.add(frame, _field(builder, pool, L.ITEMS_OFFSET)), slot))
    return _field(builder, builder.add(array, _field(builder, pool, L.DATA_OFFSET)), 0)


def _cursors(builder: Any, pool: Any, frame: Any) -> Any:
    """The last array's data. A tuple has its length where an array has its address."""
    length = _field(builder, builder.add(frame, _field(builder, pool, L.DATA_OFFSET)), 0)
    return _data(builder, pool, frame, builder.sub(length, _WORD(1)))


def _stack_words(builder: Any) -> Any:
    return builder.ptrtoint(_on_stack(builder, ir.ArrayType(_WORD, L.MOST_ARGUMENTS)), _WORD)


read = _native(lambda b, base, index: b.load(_word(b, base, index)))
store = _native(lambda b, base, index, value: b.store(value, _word(b, base, index)))
read_byte = _native(lambda b, address: b.zext(b.load(b.inttoptr(address, ir.IntType(8).as_pointer())), _WORD))
read_shared = _native(lambda b, base, index: b.load_atomic(_word(b, base, index), "seq_cst", 8))
exchange = _native(lambda b, base, index, value: b.atomic_rmw("xchg", _word(b, base, index), value, "seq_cst"))
fetch_add = _native(lambda b, base, index, value: b.atomic_rmw("add", _word(b, base, index), value, "seq_cst"))
quotient = _native(lambda b, dividend, divisor: b.udiv(dividend, divisor))
smaller = _native(lambda b, x, y: b.select(b.icmp_signed("<", x, y), x, y))
remainder = _native(lambda b, dividend, divisor: b.urem(dividend, divisor))
swap_if, call, cursors_of = _native(_swap_if), _native(_call), _native(_cursors)
stack_words, operand_address = _native(_stack_words), _native(_operand_address)
jitted = register_jitable(**_OPTIONS)


@jitted
def run_chunk(pool: int, frame: int, instruction: int, chunk: int, scratch: int) -> None:
    """Call an instruction's kernel on one tile."""
    rank = read(instruction, L.RANK)
    count = read(instruction, L.OPERANDS)
    axes = instruction + 8 * L.HEADER
    operands = axes + 8 * L.AXIS * rank
    width = L.STEPS + rank
    for k in range(count):
        store(scratch, k, operand_address(pool, frame, operands + 8 * width * k))
    rest = chunk
    for axis in range(rank):
        record = axes + 8 * L.AXIS * axis
        tiles = read(record, L.COUNT)
        tile = read(record, L.TILE)
        position = 0
        if tiles > 1:
            rest, position = quotient(rest, tiles), rest - quotient(rest, tiles) * tiles
            for k in range(count):
                store(scratch, k, read(scratch, k) + position * read(operands, width * k + L.STEPS + axis))
        store(scratch, count + axis, smaller(tile, read(record, L.SIZE) - position * tile))
    call(read(instruction, L.KERNEL), scratch, operands + 8 * width * count)


@jitted
def help_out(pool: int, from_front: bool, scratch: int) -> None:
    """Claim and run chunks until none is left.

    The caller takes them from the front and workers from the back, so data tends to stay in one core's cache.
    The back half is numbered in reverse, so that workers too walk forwards, which is where kernels prefetch.
    """
    while True:
        unclaimed = read_shared(pool, L.UNCLAIMED)
        front = unclaimed >> 32
        back = unclaimed & _LOW_HALF
        if front >= back:
            return
        if swap_if(pool + 8 * L.UNCLAIMED, unclaimed, unclaimed + (_LOW_HALF + 1 if from_front else -1)):
            # The job cannot end before this chunk does, so only now is it safe to read.
            instruction = read(pool, L.INSTRUCTION)
            first, end = read(instruction, L.FIRST_CHUNK), read(instruction, L.END_CHUNK)
            middle = (first + end) >> 1
            chunk = first + (front if from_front else back - 1)
            if chunk >= middle:
                chunk = middle + end - 1 - chunk
            run_chunk(pool, read(pool, L.FRAME), instruction, chunk, scratch)
            fetch_add(pool, L.FINISHED, 1)


@jitted
def wake(pool: int, count: int) -> None:
    """Wake the sleepers among the first workers. Each just once, since releasing a free lock aborts newer Pythons."""
    for worker in range(count):
        record = pool + 8 * (L.WORKER_RECORDS + L.WORKER_RECORD * worker)
        if read_shared(record, L.ASLEEP) and exchange(record, L.ASLEEP, 0):
            call(read(pool, L.RELEASE), read(record, L.LOCK))


@jitted
def stop(pool: int) -> int:
    """Make every worker return."""
    exchange(pool, L.STOP, 1)
    wake(pool, exchange(pool, L.WORKERS, 0))
    return 0


@jitted
def share(pool: int, frame: int, instruction: int, scratch: int) -> None:
    """Run an instruction with whichever workers turn up. It waits for chunks, never for workers."""
    chunks = read(instruction, L.END_CHUNK) - read(instruction, L.FIRST_CHUNK)
    store(pool, L.INSTRUCTION, instruction)
    store(pool, L.FRAME, frame)
    store(pool, L.FINISHED, 0)
    exchange(pool, L.UNCLAIMED, chunks)
    wake(pool, smaller(read(pool, L.WORKERS), chunks - 1))
    help_out(pool, True, scratch)
    looks = 0
    while read_shared(pool, L.FINISHED) < chunks:
        looks += 1
        if looks % _SPINS == 0:
            call(read(pool, L.YIELD))


def replay(pool: int, frame: int, instruction: int) -> int:
    """Run instructions up to one that needs Python, and give its address.

    Without an instruction, be the worker whose record is at `frame`, or with neither, stop the workers:
    more entries would take longer to compile.
    """
    if not instruction:
        return work(pool, frame) if frame else stop(pool)
    scratch = stack_words()
    while True:
        action = read(instruction, L.ACTION)
        if action == L.RETURN:
            return instruction
        if action == L.RETURN_UNLESS:
            if not read_byte(operand_address(pool, frame, instruction + 8 * L.HEADER)):
                return instruction
        elif action == L.POINT:
            cursors = cursors_of(pool, frame)
            place = read(instruction, L.FIRST) + read(instruction, L.DIRECTION) * read(
                cursors, read(instruction, L.COUNTER)
            )
            walked = remainder(place, read(instruction, L.PERIOD)) * read(instruction, L.STRIDE)
            store(cursors, read(instruction, L.TARGET), read(cursors, read(instruction, L.OUTER)) + walked)
        elif action == L.REPEAT:
            cursors = cursors_of(pool, frame)
            done = remainder(read(cursors, read(instruction, L.COUNTER)) + 1, read(instruction, L.ITERATIONS))
            store(cursors, read(instruction, L.COUNTER), done)
            if done:
                if not remainder(done, read(instruction, L.BETWEEN_PAUSES)):
                    return instruction
                instruction -= 8 * read(instruction, L.BODY)
                continue
        elif action == L.SHARE and read(pool, L.WORKERS) and swap_if(pool + 8 * L.BUSY, 0, 1):
            share(pool, frame, instruction, scratch)
            exchange(pool, L.BUSY, 0)
        else:
            for chunk in range(read(instruction, L.FIRST_CHUNK), read(instruction, L.END_CHUNK)):
                run_chunk(pool, frame, instruction, chunk, scratch)
        instruction += 8 * read(instruction, L.LENGTH)


@jitted
def work(pool: int, record: int) -> int:
    """A worker's life: help while there is work, stay awake a little after it, then sleep on a lock."""
    scratch = stack_words()
    looks = 0
    while not read_shared(pool, L.STOP):
        unclaimed = read_shared(pool, L.UNCLAIMED)
        looks += 1
        if unclaimed >> 32 < unclaimed & _LOW_HALF:
            help_out(pool, False, scratch)
            looks = 0
        elif looks > _SPINS * read(pool, L.PATIENCE):
            exchange(record, L.ASLEEP, 1)
            if not read_shared(pool, L.STOP):  # or `stop` may have passed this worker already
                call(read(pool, L.ACQUIRE), read(record, L.LOCK), 1)
            looks = 0
        elif looks % _SPINS == 0:
            call(read(pool, L.YIELD))
    return 0


def generate() -> str:
    """The IR of `replay`, under the name `kernel`."""
    compiled = numba.cfunc("int64(int64, int64, int64)", **_OPTIONS)(replay)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    # Once all else is private, LLVM sees that nothing raises, and drops numba's calls into Python.
    for symbol in [*module.functions, *module.global_variables]:
        if not symbol.is_declaration and symbol.name != compiled.native_name:
            symbol.linkage = "internal"
    module.get_function(compiled.native_name).name = "kernel"
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    return str(module)
