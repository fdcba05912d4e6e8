#ifndef KILN_RUNTIME_OPS_SORT_H_
#define KILN_RUNTIME_OPS_SORT_H_

#include <stddef.h>
#include <stdint.h>

typedef struct kiln_entry {
  int64_t key;
  int64_t index;
} kiln_entry;

// A stable sort by ascending key. `spare` has room for `count` entries.
void kiln_sort_entries(kiln_entry* entries, kiln_entry* spare, size_t count);

#endif  // KILN_RUNTIME_OPS_SORT_H_
