"""The int64 records that Python writes and the replay loop reads."""

from autodiff.compiler import steps

# An instruction: this header, `RANK` axes, `OPERANDS` operands, and then the kernel's own arguments.
LENGTH, ACTION, KERNEL, FIRST_CHUNK, END_CHUNK, RANK, OPERANDS, HEADER = range(8)
# An axis of the grid of chunks, innermost first: how many tiles, its whole size, and a tile's size.
COUNT, SIZE, TILE, AXIS = range(4)
# An operand: the array in the frame that holds it, a byte offset, a cursor that adds to that, and then a byte step for
# each axis. The cursors of a run that has loops are the last array of its frame; cursor 0 stands for none.
SLOT, OFFSET, CURSOR, STEPS = range(4)
NO_SLOT = steps.NO_SLOT

# Actions: call a kernel alone or with the workers; go back to Python, always or if a byte is zero; do
# nothing; set a cursor; count an iteration, and go back to the start of the loop or to Python.
RUN, SHARE, RETURN, RETURN_UNLESS, SKIP, POINT, REPEAT = range(7)
# After the header of POINT: the loop's counter, the cursor to set, the cursor that it adds to, and a `Walk`.
COUNTER, TARGET, OUTER, STRIDE, FIRST, DIRECTION, PERIOD = range(HEADER, HEADER + 7)
# After that of REPEAT: the counter, the number of iterations, how many lie between pauses, and the words of the body.
ITERATIONS, BETWEEN_PAUSES, BODY = range(COUNTER + 1, COUNTER + 4)

MOST_ARGUMENTS = 256  # operands and axes of one instruction

# The thread pool. Words that different threads write lie in different cache lines.
BUSY, WORKERS, YIELD, ACQUIRE, RELEASE, ITEMS_OFFSET, DATA_OFFSET, PATIENCE = range(8)
UNCLAIMED, INSTRUCTION, FRAME, STOP = range(16, 20)
FINISHED = 32
WORKER_RECORDS, WORKER_RECORD = 48, 16
ASLEEP, LOCK = range(2)
