#include "runtime/ops/sort.h"

#include "runtime/call.h"
#include "runtime/ops/table.h"

enum { kFewEntries = 48 };

// Puts `entry` among `count` sorted ones, after its equals.
static inline void insert(kiln_entry* entries, size_t count, kiln_entry entry) {
  for (; count > 0 && entries[count - 1].key > entry.key; --count) {
    entries[count] = entries[count - 1];
  }
  entries[count] = entry;
}

static inline size_t digit(int64_t key, int64_t least, int shift) {
  return (((uint64_t)key - (uint64_t)least) >> shift) & 255;
}

void kiln_sort_entries(kiln_entry* entries, kiln_entry* spare, size_t count) {
  if (count <= kFewEntries) {
    for (size_t i = 1; i < count; ++i) insert(entries, i, entries[i]);
    return;
  }
  int64_t least = INT64_MAX;
  int64_t most = INT64_MIN;
  for (size_t i = 0; i < count; ++i) {
    if (entries[i].key < least) least = entries[i].key;
    if (entries[i].key > most) most = entries[i].key;
  }
  const uint64_t range = (uint64_t)most - (uint64_t)least;
  kiln_entry* from = entries;
  kiln_entry* to = spare;
  for (int shift = 0; shift < 64 && range >> shift != 0; shift += 8) {
    size_t starts[257] = {0};
    for (size_t i = 0; i < count; ++i) {
      ++starts[digit(from[i].key, least, shift) + 1];
    }
    for (size_t d = 1; d < 256; ++d) starts[d] += starts[d - 1];
    for (size_t i = 0; i < count; ++i) {
      to[starts[digit(from[i].key, least, shift)]++] = from[i];
    }
    kiln_entry* const sorted = to;
    to = from;
    from = sorted;
  }
  if (from != entries) __builtin_memcpy(entries, from, count * sizeof *from);
}

// The first position from `i` whose key is below `bound`, or `end`.
static inline size_t find_below(const void* keys, int wide, size_t i,
                                size_t end, int64_t bound) {
  if (wide) {
    while (i < end && ((const int64_t*)keys)[i] >= bound) ++i;
    return i;
  }
  const int32_t* key = keys;
  const int32_t limit = (int32_t)bound;
  while (i + 4 <= end && key[i] >= limit && key[i + 1] >= limit &&
         key[i + 2] >= limit && key[i + 3] >= limit) {
    i += 4;
  }
  while (i < end && key[i] >= limit) ++i;
  return i;
}

static inline kiln_entry entry_at(const void* keys, int wide, size_t i) {
  return (kiln_entry){
      wide ? ((const int64_t*)keys)[i] : ((const int32_t*)keys)[i], (int64_t)i};
}

// Leaves the k least of keys [begin, end) at the front of `best`, in order.
// Only keys below the k-th least so far are looked at twice: a few are inserted
// one by one, and many are sorted in batches.
static void select_least(const void* keys, int wide, size_t begin, size_t end,
                         size_t k, kiln_entry* best, kiln_entry* spare) {
  size_t i = begin;
  for (size_t held = 0; held < k; ++held) {
    best[held] = entry_at(keys, wide, i++);
  }
  kiln_sort_entries(best, spare, k);
  size_t held = k;
  while ((i = find_below(keys, wide, i, end, best[k - 1].key)) < end) {
    const kiln_entry entry = entry_at(keys, wide, i++);
    if (k <= kFewEntries) {
      insert(best, k - 1, entry);
      continue;
    }
    best[held++] = entry;
    if (held == 2 * k) {
      kiln_sort_entries(best, spare, held);
      held = k;
    }
  }
  if (held > k) kiln_sort_entries(best, spare, held);
}

int kiln_rt_least_keys(const kiln_call* call) {
  const void* keys = kiln_call_input(call, 0);
  int64_t* positions = kiln_call_output(call, 0);
  kiln_entry* best = kiln_call_output(call, 1);
  const size_t rows = (size_t)kiln_call_integer(call, 0);
  const size_t length = (size_t)kiln_call_integer(call, 1);
  const size_t k = (size_t)kiln_call_integer(call, 2);
  const int wide = kiln_call_integer(call, 3) == sizeof(int64_t);
  for (size_t row = 0; row < rows && k > 0; ++row) {
    const size_t begin = row * length;
    select_least(keys, wide, begin, begin + length, k, best, best + 2 * k);
    for (size_t i = 0; i < k; ++i)
      *positions++ = best[i].index - (int64_t)begin;
  }
  return 0;
}
