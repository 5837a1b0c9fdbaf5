/* A stand-in for cuBLAS: column-major products by their definition, with the documented checks of arguments. */
#include "emulator.h"
#include <cublas_v2.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

double emulator_product_error; /* added to every result, for the self-test to find */

struct cublasContext { int device; cudaStream_t stream; void *workspace; };

typedef struct { char *start; cudaDataType type; int64_t rows, columns, down, across, batch_stride; } Matrices;
typedef struct { Matrices a, b, c; int64_t count; cublasComputeType_t compute; } Gemm;

static size_t width(cudaDataType type) { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }

static char *place(const Matrices *x, int64_t batch, int64_t row, int64_t column) {
  return x->start + width(x->type) * (batch * x->batch_stride + row * x->down + column * x->across);
}

static int lies_in_memory(const Matrices *x, int64_t count) {
  if ((uintptr_t)x->start % width(x->type)) return emulator_fail(CUDA_ERROR_MISALIGNED_ADDRESS), 0;
  return emulator_owns(x->start, place(x, count - 1, x->rows - 1, x->columns - 1) + width(x->type) - x->start);
}

static double element(const Matrices *x, const char *at, cublasComputeType_t compute) {
  if (x->type == CUDA_R_64F || x->type == CUDA_R_16F) return x->type == CUDA_R_64F ? *(double *)at : (double)*(_Float16 *)at;
  union { uint32_t bits; float value; } word = {x->type == CUDA_R_16BF ? (uint32_t)*(uint16_t *)at << 16 : *(uint32_t *)at};
  word.bits &= compute == CUBLAS_COMPUTE_32F_FAST_TF32 ? ~0x1FFFU : ~0U;
  return word.value;
}

static double *by_rows(const Matrices *x, int64_t batch, cublasComputeType_t compute) {
  double *values = malloc(x->rows * x->columns * sizeof(double));
  for (int64_t row = 0; row < x->rows; row++)
    for (int64_t column = 0; column < x->columns; column++)
      values[row * x->columns + column] = element(x, place(x, batch, row, column), compute);
  return values;
}

static void multiply(void *data) {
  Gemm *task = data;
  Matrices *c = &task->c;
  if (!lies_in_memory(&task->a, task->count) || !lies_in_memory(&task->b, task->count) || !lies_in_memory(c, task->count)) return;
  int64_t depth = task->a.columns;
  double *sums = malloc(c->columns * sizeof(double));
  for (int64_t batch = 0; batch < task->count; batch++) {
    double *a = by_rows(&task->a, batch, task->compute), *b = by_rows(&task->b, batch, task->compute);
    for (int64_t row = 0; row < c->rows; row++) {
      memset(sums, 0, c->columns * sizeof(double));
      for (int64_t k = 0; k < depth; k++)
        for (int64_t column = 0; column < c->columns; column++) sums[column] += a[row * depth + k] * b[k * c->columns + column];
      for (int64_t column = 0; column < c->columns; column++) {
        double sum = sums[column] + emulator_product_error;
        char *at = place(c, batch, row, column);
        if (c->type == CUDA_R_64F) *(double *)at = sum; else *(float *)at = sum;
      }
    }
    free(a), free(b);
  }
  free(sums);
}

static int describe(Matrices *x, const void *start, cudaDataType type, cublasOperation_t operation, int64_t rows,
                    int64_t columns, int64_t leading, int64_t batch_stride) {
  int plain = operation == CUBLAS_OP_N;
  *x = (Matrices){(char *)start, type, rows, columns, plain ? 1 : leading, plain ? leading : 1, batch_stride};
  return (plain || operation == CUBLAS_OP_T) && rows > 0 && columns > 0 && leading >= (plain ? rows : columns);
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t of_a, cublasOperation_t of_b, int64_t m, int64_t n, int64_t k,
    const void *alpha, const void *a, cudaDataType a_type, int64_t lda, long long a_stride, const void *b,
    cudaDataType b_type, int64_t ldb, long long b_stride, const void *beta, void *c, cudaDataType c_type, int64_t ldc,
    long long c_stride, int64_t count, cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  Gemm task = {.count = count, .compute = compute};
  if (handle->device != emulator_current_device() || !handle->workspace) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (!describe(&task.a, a, a_type, of_a, m, k, lda, a_stride) || !describe(&task.b, b, b_type, of_b, k, n, ldb, b_stride) ||
      !describe(&task.c, c, c_type, CUBLAS_OP_N, m, n, ldc, c_stride) || count < 1 || (count > 1 && !c_stride))
    return CUBLAS_STATUS_INVALID_VALUE;
  int doubles = compute == CUBLAS_COMPUTE_64F && a_type == CUDA_R_64F && c_type == CUDA_R_64F;
  int singles = c_type == CUDA_R_32F && ((compute == CUBLAS_COMPUTE_32F && a_type != CUDA_R_64F) ||
                                         (compute == CUBLAS_COMPUTE_32F_FAST_TF32 && a_type == CUDA_R_32F));
  if (a_type != b_type || !(doubles || singles) || algorithm != CUBLAS_GEMM_DEFAULT) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (doubles ? *(double *)alpha != 1 || *(double *)beta != 0 : *(float *)alpha != 1 || *(float *)beta != 0)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  return emulator_enqueue(handle->stream, multiply, &task, sizeof task) ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx_64(
    cublasHandle_t handle, cublasOperation_t of_a, cublasOperation_t of_b, int64_t m, int64_t n, int64_t k,
    const void *alpha, const void *a, cudaDataType a_type, int64_t lda, const void *b, cudaDataType b_type, int64_t ldb,
    const void *beta, void *c, cudaDataType c_type, int64_t ldc, cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx_64(handle, of_a, of_b, m, n, k, alpha, a, a_type, lda, 0, b, b_type, ldb, 0, beta, c,
                                       c_type, ldc, 0, 1, compute, algorithm);
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
  if (emulator_current_device() < 0) return CUBLAS_STATUS_NOT_INITIALIZED;
  (*handle = calloc(1, sizeof **handle))->device = emulator_current_device();
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream, handle->workspace = NULL; /* as cuBLAS forgets it */
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t size) {
  handle->workspace = workspace;
  return (uintptr_t)workspace % 256 ? CUBLAS_STATUS_INVALID_VALUE : CUBLAS_STATUS_SUCCESS;
}
