/* A stand-in for NVIDIA's driver. Work waits in each device's queue until something synchronises with it. */
#define _GNU_SOURCE
#include "emulator.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_DEVICES = 2, POISON = 0xFF };

/* Settings and counts, for tests. */
int emulator_devices = MOST_DEVICES, emulator_version = CUDA_VERSION, emulator_capability = 90, emulator_captures = 1;
long emulator_capacity = 1L << 32, emulator_launches, emulator_graph_launches, emulator_queued;

typedef struct Task { struct Task *next; void (*run)(void *); size_t size; _Alignas(16) char data[]; } Task;
typedef struct { Task *first, *last; } Queue;
typedef struct { char *start; size_t size; } Allocation;

struct CUctx_st { Queue queue; Allocation *allocations; size_t count; long used; CUresult error; };
struct CUstream_st { CUcontext context; CUgraph capturing; };
struct CUgraph_st { Queue queue; };
struct CUgraphExec_st { CUcontext context; Queue queue; };
struct CUfunc_st { CUcontext context; Kernel kernel; size_t words; int cooperates; };
struct CUmod_st { struct CUfunc_st function; };

static struct CUctx_st contexts[MOST_DEVICES];
static __thread CUcontext current;
static CUcontext running;
static pid_t initialised_in;
static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static void unlock(int *unused) { pthread_mutex_unlock(&mutex); }

#define STARTED if (initialised_in != getpid()) return CUDA_ERROR_NOT_INITIALIZED
#define IN_CONTEXT                                                                  \
  STARTED;                                                                          \
  if (!current) return CUDA_ERROR_INVALID_CONTEXT;                                    \
  __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&mutex);         \
  CUcontext context = current;                                           \
  if (context->error) return context->error
#define REQUIRE(condition) if (!(condition)) return CUDA_ERROR_INVALID_VALUE

/* Memory */

static size_t allocations_up_to(CUcontext context, const char *address) {
  size_t low = 0, high = context->count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (context->allocations[middle].start <= address) low = middle + 1; else high = middle;
  }
  return low;
}

static int holds(CUcontext context, const void *start, size_t size) {
  size_t after = allocations_up_to(context, start);
  return after && (char *)start + size <= context->allocations[after - 1].start + context->allocations[after - 1].size;
}

void emulator_fail(CUresult error) { running->error = running->error ?: error; }
int emulator_owns(const void *start, size_t size) {
  return holds(running, start, size) || (emulator_fail(CUDA_ERROR_ILLEGAL_ADDRESS), 0);
}
int emulator_current_device(void) { return current ? current - contexts : -1; }

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  IN_CONTEXT;
  REQUIRE(size);
  char *start;
  if (size > (size_t)emulator_capacity || context->used + (long)size > emulator_capacity) return CUDA_ERROR_OUT_OF_MEMORY;
  if (posix_memalign((void **)&start, 256, size + 256)) return CUDA_ERROR_OUT_OF_MEMORY; /* so that none touch */
  memset(start, POISON, size);
  size_t at = allocations_up_to(context, start);
  context->allocations = realloc(context->allocations, (context->count + 1) * sizeof(Allocation));
  memmove(context->allocations + at + 1, context->allocations + at, (context->count++ - at) * sizeof(Allocation));
  context->allocations[at] = (Allocation){start, size};
  context->used += size;
  *address = (CUdeviceptr)start;
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  IN_CONTEXT;
  size_t after = allocations_up_to(context, (char *)address);
  REQUIRE(after && context->allocations[after - 1].start == (char *)address);
  context->used -= context->allocations[after - 1].size;
  memmove(context->allocations + after - 1, context->allocations + after, (context->count-- - after) * sizeof(Allocation));
  free((void *)address);
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *unused, size_t *total) {
  IN_CONTEXT;
  *unused = emulator_capacity - context->used, *total = emulator_capacity;
  return CUDA_SUCCESS;
}

/* Queues */

static void *append(Queue *queue, void (*run)(void *), const void *data, size_t size, size_t more) {
  Task *task = malloc(sizeof(Task) + size + more);
  *task = (Task){NULL, run, size + more};
  *(queue->last ? &queue->last->next : &queue->first) = task;
  queue->last = task;
  return (char *)memcpy(task->data, data, size) + size;
}

static void empty(Queue *queue, int runs) {
  for (Task *task; (task = queue->first); free(task)) {
    if (runs && !running->error) task->run(task->data);
    emulator_queued -= runs;
    queue->first = task->next;
  }
  queue->last = NULL;
}

static void extend(Queue *queue, const Queue *by) {
  for (Task *task = by->first; task; task = task->next) append(queue, task->run, task->data, task->size, 0);
}

static CUresult finish(CUcontext context) {
  running = context;
  empty(&context->queue, 1);
  return context->error;
}

/* Only the legacy stream runs anything. Any other serves to capture. */
static Queue *queue_of(CUcontext context, CUstream stream) {
  if (stream == CU_STREAM_LEGACY) return emulator_queued++, &context->queue;
  return stream->context == context && stream->capturing ? &stream->capturing->queue : NULL;
}

CUresult emulator_enqueue(CUstream stream, void (*run)(void *), const void *task, size_t size) {
  IN_CONTEXT;
  Queue *queue = queue_of(context, stream);
  REQUIRE(queue);
  append(queue, run, task, size, 0);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) { IN_CONTEXT; REQUIRE(stream == CU_STREAM_LEGACY); return finish(context); }
CUresult cuCtxSynchronize(void) { IN_CONTEXT; return finish(context); }

/* A real device stays failed. */
void emulator_recover(void) {
  for (int device = 0; device < MOST_DEVICES; device++) finish(contexts + device), contexts[device].error = CUDA_SUCCESS;
}

/* Copies */

typedef struct { char *target; const char *source; size_t size; char bytes[]; } Copy;
typedef struct { char *target; unsigned pattern; size_t width, count; } Fill;

static void copy(void *data) {
  Copy *task = data;
  if (emulator_owns(task->target, task->size) && (!task->source || emulator_owns(task->source, task->size)))
    memcpy(task->target, task->source ?: task->bytes, task->size);
}

static void fill(void *data) {
  Fill *task = data;
  if (!emulator_owns(task->target, task->width * task->count)) return;
  for (size_t at = 0; at < task->count; at++) memcpy(task->target + at * task->width, &task->pattern, task->width);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t size, CUstream stream) {
  IN_CONTEXT;
  REQUIRE(stream == CU_STREAM_LEGACY && holds(context, (void *)target, size));
  memcpy(append(queue_of(context, stream), copy, &(Copy){(char *)target, NULL, size}, sizeof(Copy), size), source, size);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream) {
  REQUIRE(target + size <= source || source + size <= target);
  return emulator_enqueue(stream, copy, &(Copy){(char *)target, (char *)source, size}, sizeof(Copy));
}

CUresult cuMemcpyDtoH(void *target, CUdeviceptr source, size_t size) {
  IN_CONTEXT;
  REQUIRE(holds(context, (void *)source, size));
  if (!finish(context)) memcpy(target, (void *)source, size);
  return context->error;
}

CUresult cuMemcpyPeer(CUdeviceptr target, CUcontext to, CUdeviceptr source, CUcontext from, size_t size) {
  IN_CONTEXT;
  REQUIRE(holds(to, (void *)target, size) && holds(from, (void *)source, size));
  if (!finish(to) && !finish(from)) memcpy((void *)target, (void *)source, size);
  return to->error ?: from->error;
}

static CUresult enqueue_fill(CUdeviceptr target, unsigned pattern, size_t width, size_t count, CUstream stream) {
  REQUIRE(target % width == 0);
  return emulator_enqueue(stream, fill, &(Fill){(char *)target, pattern, width, count}, sizeof(Fill));
}

CUresult cuMemsetD8Async(CUdeviceptr at, unsigned char x, size_t n, CUstream s) { return enqueue_fill(at, x, 1, n, s); }
CUresult cuMemsetD16Async(CUdeviceptr at, unsigned short x, size_t n, CUstream s) { return enqueue_fill(at, x, 2, n, s); }
CUresult cuMemsetD32Async(CUdeviceptr at, unsigned x, size_t n, CUstream s) { return enqueue_fill(at, x, 4, n, s); }

/* Kernels. An image says where the host's code for one lies. */

typedef struct { struct CUfunc_st function; unsigned across, down; long words[]; } Launch;

static void launch(void *data) {
  Launch *task = data;
  emulator_run_grid(task->function.kernel, task->words, task->across, task->down, task->function.cooperates);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  IN_CONTEXT;
  struct CUfunc_st function = {context};
  if (sscanf(image, "emulated %p %zu %d", (void **)&function.kernel, &function.words, &function.cooperates) != 3)
    return CUDA_ERROR_INVALID_PTX;
  (*module = malloc(sizeof **module))->function = function;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  IN_CONTEXT;
  *function = &module->function;
  return strcmp(name, "entry") ? CUDA_ERROR_NOT_FOUND : CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) { IN_CONTEXT; module->function.context = NULL; return CUDA_SUCCESS; }

CUresult cuLaunchKernel(CUfunction function, unsigned across, unsigned down, unsigned deep, unsigned x, unsigned y,
                        unsigned z, unsigned shared, CUstream stream, void **parameters, void **extra) {
  IN_CONTEXT;
  if (function->context != context) return CUDA_ERROR_INVALID_HANDLE;
  REQUIRE(across && across < 1U << 31 && down && down < 1U << 16 && deep == 1);
  REQUIRE(x == 256 && y == 1 && z == 1 && !shared && !extra && function->words * sizeof(long) <= 32764);
  Queue *queue = queue_of(context, stream);
  REQUIRE(queue);
  size_t size = function->words * sizeof(long);
  memcpy(append(queue, launch, &(Launch){*function, across, down}, sizeof(Launch), size), parameters[0], size);
  emulator_launches += stream == CU_STREAM_LEGACY;
  return CUDA_SUCCESS;
}

/* Graphs */

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  IN_CONTEXT;
  REQUIRE(flags == CU_STREAM_NON_BLOCKING); /* or its capture would clash with other threads' use of the legacy one */
  (*stream = calloc(1, sizeof **stream))->context = context;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  IN_CONTEXT;
  if (stream == CU_STREAM_LEGACY || !emulator_captures) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (stream->capturing) return CUDA_ERROR_ILLEGAL_STATE;
  stream->capturing = calloc(1, sizeof(struct CUgraph_st));
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  IN_CONTEXT;
  *graph = stream->capturing, stream->capturing = NULL;
  return *graph ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE;
}

CUresult cuGraphInstantiate(CUgraphExec *ready, CUgraph graph, unsigned long long flags) {
  IN_CONTEXT;
  (*ready = calloc(1, sizeof **ready))->context = context;
  extend(&(*ready)->queue, &graph->queue);
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
  IN_CONTEXT;
  REQUIRE(stream == CU_STREAM_LEGACY && ready->context == context);
  extend(&context->queue, &ready->queue);
  for (Task *task = ready->queue.first; task; task = task->next) emulator_queued++;
  emulator_graph_launches++;
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) { return empty(&graph->queue, 0), free(graph), CUDA_SUCCESS; }
CUresult cuGraphExecDestroy(CUgraphExec ready) { return empty(&ready->queue, 0), free(ready), CUDA_SUCCESS; }

/* Devices and contexts */

CUresult cuDriverGetVersion(int *version) { return *version = emulator_version, CUDA_SUCCESS; }

CUresult cuInit(unsigned flags) {
  if (!emulator_devices) return CUDA_ERROR_NO_DEVICE;
  initialised_in = initialised_in ?: getpid();
  STARTED;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) { STARTED; return *count = emulator_devices, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int size, CUdevice device) { return snprintf(name, size, "CPU emulator"), CUDA_SUCCESS; }

CUresult cuDeviceGet(CUdevice *device, int number) {
  STARTED;
  return number < emulator_devices ? *device = number, CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  int is_major = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
  REQUIRE(is_major || attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  return *value = is_major ? emulator_capability / 10 : emulator_capability % 10, CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { STARTED; return *context = contexts + device, CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext *context) { STARTED; return *context = current, CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext context) { STARTED; return current = context, CUDA_SUCCESS; }

/* NVIDIA's bindings find each function by its name without a version. The header adds that to the symbol. */
CUresult cuGetProcAddress(const char *name, void **address, int version, cuuint64_t flags, CUdriverProcAddressQueryResult *status) {
#define F(function) {#function, function}
  static const struct { const char *name; void *address; } functions[] = {
    F(cuCtxGetCurrent), F(cuCtxSetCurrent), F(cuCtxSynchronize), F(cuDeviceGet), F(cuDeviceGetAttribute),
    F(cuDeviceGetCount), F(cuDeviceGetName), F(cuDevicePrimaryCtxRetain), F(cuDriverGetVersion), F(cuGraphDestroy),
    F(cuGraphExecDestroy), F(cuGraphInstantiateWithFlags), F(cuGraphLaunch), F(cuInit), F(cuLaunchKernel),
    F(cuMemAlloc), F(cuMemFree), F(cuMemGetInfo), F(cuMemcpyDtoDAsync), F(cuMemcpyDtoH), F(cuMemcpyHtoDAsync),
    F(cuMemcpyPeer), F(cuMemsetD16Async), F(cuMemsetD32Async), F(cuMemsetD8Async), F(cuModuleGetFunction),
    F(cuModuleLoadData), F(cuModuleUnload), F(cuStreamBeginCapture), F(cuStreamCreate), F(cuStreamEndCapture),
    F(cuStreamSynchronize),
  };
  *address = NULL;
  for (size_t at = 0; at < sizeof functions / sizeof *functions; at++)
    if (!strcmp(name, functions[at].name)) *address = functions[at].address;
  return *address ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
