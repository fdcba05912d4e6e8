/* Results do not depend on threads: on a pool's, on the caller's own, or on
 * several that run one model at once. The weights come from the library. */
#include <pthread.h>
#include <string.h>

#include "check.h"
#include "square.h"

enum { SIDE = 200, CALLERS = 3, ROUNDS = 20 };

static square_model model;
static float x[SIDE * SIDE];
static float expected[SIDE * SIDE];

static void run(const kiln_options* options, float* y) {
  const square_inputs inputs = {{SIDE}, x};
  square_outputs outputs = {{0}, y};
  void* workspace = malloc(square_workspace_size_for_threads(
      &inputs.dims, options ? options->threads : 1));
  CHECK(square_run(&model, &inputs, &outputs, workspace, options) == KILN_OK);
  free(workspace);
}

static void* run_and_compare(void* options) {
  unsigned char* y = malloc(sizeof expected);
  for (int round = 0; round < ROUNDS; ++round) {
    memset(y, 0, sizeof expected);
    run(options, (float*)y);
    CHECK(memcmp(y, (const unsigned char*)expected, sizeof expected) == 0);
  }
  free(y);
  return NULL;
}

static void one_at_a_time_backwards(void* calls, kiln_task task, void* context,
                                    size_t count) {
  for (; count > 0; --count) task(context, count - 1, count, count % 2);
  ++*(int*)calls;
}

int main(void) {
  CHECK(square_init(&model, square_weights, sizeof square_weights) == KILN_OK);
  for (int i = 0; i < SIDE * SIDE; ++i) x[i] = (float)(i * 37 % 101) / 101;
  run(NULL, expected);
  CHECK(expected[0] > 0);

  int calls = 0;
  kiln_options options = {.size = sizeof options,
                          .parallel_for = one_at_a_time_backwards,
                          .parallel_user = &calls,
                          .threads = 2};
  run_and_compare(&options);
  CHECK(calls >= ROUNDS);

  for (size_t threads = 1; threads <= 5; threads += 2) {
    kiln_thread_pool* pool = kiln_thread_pool_create(threads);
    CHECK(pool);
    kiln_thread_pool_attach(pool, &options);
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; ++i) {
      CHECK(pthread_create(&callers[i], NULL, run_and_compare,
                           i == 0 ? NULL : &options) == 0);
    }
    for (int i = 0; i < CALLERS; ++i) pthread_join(callers[i], NULL);
    kiln_thread_pool_destroy(pool);
  }
  return 0;
}
