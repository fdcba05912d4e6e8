#include <stddef.h>
#include <stdint.h>

#include "runtime/call.h"
#include "runtime/ops/table.h"

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

// Merges each pair of neighbouring sorted runs of `width` positions.
static void merge_runs(const uint64_t* keys, const int64_t* from, int64_t* to,
                       size_t count, size_t width) {
  for (size_t begin = 0; begin < count; begin += 2 * width) {
    const size_t middle = smaller(begin + width, count);
    const size_t end = smaller(middle + width, count);
    size_t left = begin;
    size_t right = middle;
    for (size_t i = begin; i < end; ++i) {
      if (right == end ||
          (left < middle && keys[from[left]] <= keys[from[right]])) {
        to[i] = from[left++];
      } else {
        to[i] = from[right++];
      }
    }
  }
}

int kiln_rt_argsort(const kiln_call* call) {
  const size_t rows = (size_t)kiln_call_integer(call, 0);
  const size_t count = (size_t)kiln_call_integer(call, 1);
  size_t passes = 0;
  for (size_t width = 1; width < count; width *= 2) ++passes;
  for (size_t row = 0; row < rows; ++row) {
    const uint64_t* keys =
        (const uint64_t*)kiln_call_input(call, 0) + (row * count);
    // The passes alternate between the two, and the last writes the first.
    int64_t* buffers[2] = {(int64_t*)kiln_call_output(call, 0) + (row * count),
                           kiln_call_output(call, 1)};
    for (size_t i = 0; i < count; ++i) buffers[passes % 2][i] = (int64_t)i;
    for (size_t pass = 0; pass < passes; ++pass) {
      const size_t source = (passes - pass) % 2;
      merge_runs(keys, buffers[source], buffers[1 - source], count,
                 (size_t)1 << pass);
    }
  }
  return 0;
}
