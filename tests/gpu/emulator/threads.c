/* A grid of threads on one core. Each warp runs as far as it can before the next starts, so a missing barrier shows. */
#undef _FORTIFY_SOURCE /* which refuses a jump to another stack */
#include "emulator.h"
#include <setjmp.h>
#include <stdint.h>
#include <ucontext.h>

enum { THREADS = 256, WARP = 32, STACK = 1 << 17 };
enum State { READY, AT_SHUFFLE, AT_BARRIER, DONE };

int emulator_backwards; /* the order of blocks, warps and threads */

static Kernel body;
static const long *parameter;
static int thread, block_x, block_y, are_fibres_made, in_fibres;
static enum State states[THREADS];
static int offered[THREADS], gaps[THREADS], received[THREADS];
static jmp_buf scheduler, fibres[THREADS];
static _Alignas(64) char stacks[THREADS][STACK];

static unsigned nth(unsigned number, unsigned count) { return emulator_backwards ? count - 1 - number : number; }

static void pause_as(enum State state) {
  if (!in_fibres) return emulator_fail(CUDA_ERROR_ILLEGAL_INSTRUCTION);
  states[thread] = state;
  if (!_setjmp(fibres[thread])) _longjmp(scheduler, 1);
}

static void life(void) {
  for (;;) {
    pause_as(DONE);
    body(parameter);
  }
}

static void make_fibre(void) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = stacks[thread], .ss_size = STACK};
  makecontext(&context, life, 0);
  if (!_setjmp(scheduler)) setcontext(&context);
}

static void resume(void) {
  if (!_setjmp(scheduler)) _longjmp(fibres[thread], 1);
}

static int count(int first, int size, enum State state) {
  int found = 0;
  for (int each = first; each < first + size; each++) found += states[each] == state;
  return found;
}

static void run_warp(int first) {
  for (;;) {
    for (int lane = 0; lane < WARP; lane++) {
      thread = first + nth(lane, WARP);
      if (states[thread] == READY) resume();
    }
    int shuffling = count(first, WARP, AT_SHUFFLE);
    if (!shuffling) return;
    if (shuffling < WARP) emulator_fail(CUDA_ERROR_ILLEGAL_INSTRUCTION);
    for (int each = first; each < first + WARP; each++) {
      if (states[each] != AT_SHUFFLE) continue;
      received[each] = offered[each ^ (gaps[each] % WARP)]; /* only five bits of the gap count */
      states[each] = READY;
    }
  }
}

static void run_cooperating_block(void) {
  for (int each = 0; each < THREADS; each++) states[each] = READY;
  while (count(0, THREADS, DONE) < THREADS) {
    for (int warp = 0; warp < THREADS / WARP; warp++) run_warp(WARP * nth(warp, THREADS / WARP));
    int waiting = count(0, THREADS, AT_BARRIER);
    if (waiting && waiting < THREADS) emulator_fail(CUDA_ERROR_ILLEGAL_INSTRUCTION);
    for (int each = 0; each < THREADS; each++)
      if (states[each] == AT_BARRIER) states[each] = READY;
  }
}

void emulator_run_grid(Kernel kernel, const long *words, unsigned across, unsigned down, int cooperates) {
  body = kernel, parameter = words, in_fibres = cooperates;
  if (cooperates && !are_fibres_made++)
    for (thread = 0; thread < THREADS; thread++) make_fibre();
  for (unsigned y = 0; y < down; y++)
    for (unsigned x = 0; x < across; x++) {
      block_x = nth(x, across), block_y = nth(y, down);
      if (cooperates) {
        run_cooperating_block();
        continue;
      }
      for (int each = 0; each < THREADS; each++) thread = nth(each, THREADS), kernel(words);
    }
}

/* What kernels call in place of the GPU's own instructions. */
int emulated_read_ptx_sreg_tid_x(void) { return thread; }
int emulated_read_ptx_sreg_ctaid_x(void) { return block_x; }
int emulated_read_ptx_sreg_ctaid_y(void) { return block_y; }
void emulated_barrier0(void) { pause_as(AT_BARRIER); }

int emulated_shfl_sync_bfly_i32(int members, int word, int gap, int highest) {
  if (members != -1 || highest != WARP - 1) emulator_fail(CUDA_ERROR_ILLEGAL_INSTRUCTION);
  offered[thread] = word, gaps[thread] = gap;
  pause_as(AT_SHUFFLE);
  return received[thread];
}

/* The address for an access to global memory: a harmless one if a GPU would fault. */
void *emulated_access(void *address, long size, long alignment) {
  static _Alignas(64) char nowhere[64];
  if ((uintptr_t)address % alignment) return emulator_fail(CUDA_ERROR_MISALIGNED_ADDRESS), nowhere;
  return emulator_owns(address, size) ? address : nowhere;
}
