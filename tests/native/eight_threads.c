/* Eight threads run one bundle 10,000 times, and agree bit for bit: as callers
 * that share a model, and then as a pool that shares each run. */
#include <pthread.h>
#include <string.h>

#include "check.h"
#include "square.h"

enum { THREADS = 8, ROUNDS = 10000, SMALL = 19, LARGE = 75 };

static square_model model;

/* Each caller has other data, so that any memory they shared would show. */
typedef struct {
  int64_t side;
  const kiln_options* options;
  void* workspace;
  float x[LARGE * LARGE];
  float y[LARGE * LARGE];
  unsigned char expected[sizeof(float) * LARGE * LARGE];
} caller;

static size_t run(caller* c) {
  const size_t bytes = sizeof(float) * (size_t)(c->side * c->side);
  const square_inputs inputs = {{c->side}, c->x};
  square_outputs outputs = {{0}, c->y};
  memset(c->y, 0xff, bytes);
  CHECK(square_run(&model, &inputs, &outputs, c->workspace, c->options) ==
        KILN_OK);
  return bytes;
}

static void prepare(caller* c, int side) {
  const square_dims dims = {side};
  c->side = side;
  c->workspace = malloc(square_workspace_size_for_threads(&dims, THREADS));
  for (int i = 0; i < side * side; ++i) c->x[i] = (float)(i * 37 % 101) / 101;
  const size_t bytes = run(c);
  memcpy(c->expected, c->y, bytes);
  CHECK(c->y[0] > 0);
}

static void* repeat(void* argument) {
  caller* c = argument;
  for (int round = 0; round < ROUNDS; ++round) {
    CHECK(memcmp(c->expected, c->y, run(c)) == 0);
  }
  free(c->workspace);
  return NULL;
}

static kiln_options pooled = {.size = sizeof pooled};
static int jobs;

static void count_job(void* pool, kiln_task task, void* context, size_t count) {
  ++jobs;
  pooled.parallel_for(pool, task, context, count);
}

int main(void) {
  CHECK(square_init(&model, square_weights, sizeof square_weights) == KILN_OK);
  static caller callers[THREADS];
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; ++i) prepare(&callers[i], SMALL + i);
  for (int i = 0; i < THREADS; ++i) {
    CHECK(pthread_create(&threads[i], NULL, repeat, &callers[i]) == 0);
  }
  for (int i = 0; i < THREADS; ++i) pthread_join(threads[i], NULL);

  kiln_thread_pool* pool = kiln_thread_pool_create(THREADS);
  CHECK(pool);
  kiln_thread_pool_attach(pool, &pooled);
  kiln_options counted = pooled;
  counted.parallel_for = count_job;
  prepare(&callers[0], LARGE);
  callers[0].options = &counted;
  repeat(&callers[0]);
  CHECK(jobs >= ROUNDS);
  kiln_thread_pool_destroy(pool);
  return 0;
}
