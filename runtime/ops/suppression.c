#include "runtime/call.h"
#include "runtime/ops/sort.h"
#include "runtime/ops/table.h"

typedef struct {
  float low[2];
  float high[2];
} box;

static inline float area(const box* a) {
  return (a->high[0] - a->low[0]) * (a->high[1] - a->low[1]);
}

static inline float overlap(const box* a, const box* b, int axis) {
  return (a->high[axis] < b->high[axis] ? a->high[axis] : b->high[axis]) -
         (a->low[axis] > b->low[axis] ? a->low[axis] : b->low[axis]);
}

static int is_suppressed(box candidate, const box* kept, size_t count,
                         float threshold) {
  for (size_t k = 0; k < count; ++k) {
    const float height = overlap(&candidate, &kept[k], 0);
    const float width = overlap(&candidate, &kept[k], 1);
    if ((height < width ? height : width) > 0) {
      const float shared = height * width;
      if (shared / (area(&candidate) + area(&kept[k]) - shared) > threshold) {
        return 1;
      }
    }
  }
  return 0;
}

int kiln_rt_suppress_boxes(const kiln_call* call) {
  const int64_t* rows = kiln_call_input(call, 0);
  const int32_t* all_keys = kiln_call_input(call, 1);
  const box* all_boxes = kiln_call_input(call, 2);
  const float threshold = *(const float*)kiln_call_input(call, 3);
  int64_t* selected = kiln_call_output(call, 0);
  kiln_entry* entries = kiln_call_output(call, 1);
  const size_t count = (size_t)kiln_call_integer(call, 1);
  const size_t classes = (size_t)kiln_call_integer(call, 2);
  const size_t limit = (size_t)kiln_call_integer(call, 3);
  // Once the sort is done with its spare half.
  box* kept = (box*)(entries + count);
  for (int64_t k = 0; k < kiln_call_integer(call, 0); ++k) {
    const int32_t* keys = all_keys + ((size_t)rows[k] * count);
    const box* boxes = all_boxes + ((size_t)rows[k] / classes * count);
    size_t eligible = 0;
    for (size_t i = 0; i < count && limit > 0; ++i) {
      if (keys[i] == INT32_MAX) continue;
      entries[eligible++] = (kiln_entry){keys[i], (int64_t)i};
    }
    kiln_sort_entries(entries, entries + count, eligible);
    size_t held = 0;
    for (size_t i = 0; i < eligible && held < limit; ++i) {
      const box candidate = boxes[entries[i].index];
      if (is_suppressed(candidate, kept, held, threshold)) continue;
      kept[held++] = candidate;
      selected[held] = entries[i].index;
    }
    selected[0] = (int64_t)held;
    selected += limit + 1;
  }
  return 0;
}

int kiln_rt_list_boxes(const kiln_call* call) {
  const int64_t* row = kiln_call_input(call, 0);
  int64_t* list = kiln_call_output(call, 1);
  int64_t total = 0;
  for (int64_t image = 0; image < kiln_call_integer(call, 0); ++image) {
    for (int64_t label = 0; label < kiln_call_integer(call, 1); ++label) {
      for (int64_t k = 1; k <= row[0]; ++k) {
        *list++ = image;
        *list++ = label;
        *list++ = row[k];
      }
      total += row[0];
      row += kiln_call_integer(call, 2) + 1;
    }
  }
  *(int64_t*)kiln_call_output(call, 0) = total;
  return 0;
}
