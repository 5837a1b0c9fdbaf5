/* What the stand-ins for NVIDIA's libraries share. Each defines functions that NVIDIA's own headers declare. */
#include <cuda.h>
#include <stddef.h>

/* Queue a copy of `task`, or add it to the graph that `stream` is capturing. It runs at a synchronisation. */
CUresult emulator_enqueue(CUstream stream, void (*run)(void *), const void *task, size_t size);

/* For running work: whether these bytes lie in one allocation of its device. If not, the device has failed. */
int emulator_owns(const void *start, size_t size);

void emulator_fail(CUresult error);

/* The device of this thread's context, or -1. */
int emulator_current_device(void);

typedef void (*Kernel)(const long *words);
void emulator_run_grid(Kernel kernel, const long *words, unsigned across, unsigned down, int cooperates);
