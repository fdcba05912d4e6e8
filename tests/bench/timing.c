// The benchmark's inner loops, kept out of Python.

#include <stddef.h>
#include <stdint.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

typedef float Vector __attribute__((vector_size(VECTOR_BYTES)));

// Enough independent sums to hide latency, in the sixteen registers of AVX2.
enum { kSums = 12, kLanes = VECTOR_BYTES / sizeof(float) };

typedef int (*KilnRun)(void*, void*, void*, void*, void*);
typedef void (*KilnRelease)(void*);
typedef void* (*OrtRun)(void*, void*, void*, void*, size_t, void*, size_t,
                        void*);

// Leaves the last run's outputs to be read, and released by the next call.
int RepeatKiln(int64_t count, KilnRun run, KilnRelease release, void* model,
               void* inputs, void* outputs, void* workspace, void* options) {
  int status = 0;
  for (int64_t i = 0; i < count && status == 0; ++i) {
    release(outputs);
    status = run(model, inputs, outputs, workspace, options);
  }
  return status;
}

void* RepeatOrt(int64_t count, OrtRun run, void* session, void* input_names,
                void* inputs, size_t input_count, void* output_names,
                size_t output_count, void* outputs) {
  void* status = NULL;
  for (int64_t i = 0; i < count && status == NULL; ++i) {
    status = run(session, NULL, input_names, inputs, input_count, output_names,
                 output_count, outputs);
  }
  return status;
}

// Returns the number of floating-point operations done.
int64_t MultiplyAdd(int64_t count) {
  volatile Vector opaque = (Vector){0} + 0.5f;
  const Vector half = opaque;
  Vector sums[kSums];
  for (int k = 0; k < kSums; ++k) sums[k] = opaque;
  for (int64_t i = 0; i < count; ++i) {
#pragma GCC unroll 12
    for (int k = 0; k < kSums; ++k) sums[k] = sums[k] * half + half;
  }
  for (int k = 0; k < kSums; ++k) opaque = sums[k];
  return count * kSums * kLanes * 2;
}

// Reads several streams at once, as a matrix-vector product can. Returns the
// number of bytes read.
int64_t Read(const Vector* memory, int64_t bytes) {
  enum { kStreams = 4 };
  const int64_t count = bytes / VECTOR_BYTES / kStreams;
  Vector sums[kStreams] = {0};
  for (int64_t i = 0; i < count; ++i) {
#pragma GCC unroll 4
    for (int k = 0; k < kStreams; ++k) sums[k] += memory[k * count + i];
  }
  volatile Vector sink;
  for (int k = 0; k < kStreams; ++k) sink = sums[k];
  (void)sink;
  return count * kStreams * VECTOR_BYTES;
}
