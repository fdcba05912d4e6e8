#include <stdbool.h>
#include <stddef.h>

#include "runtime/ops/table.h"

static bool same_text(const char* a, const char* b) {
  while (*a != '\0' && *a == *b) {
    ++a;
    ++b;
  }
  return *a == *b;
}

#define ENTRY(name) {#name, kiln_rt_##name}

kiln_rt_function kiln_find_runtime_function(const char* name) {
  static const struct {
    const char* name;
    kiln_rt_function function;
  } table[] = {
      ENTRY(change_case),  ENTRY(count_pieces),   ENTRY(count_tokens),
      ENTRY(couple_pairs), ENTRY(determinant),    ENTRY(equal_strings),
      ENTRY(fft),          ENTRY(fft_plan),       ENTRY(fft_roots),
      ENTRY(find_strings), ENTRY(format_numbers), ENTRY(invert),
      ENTRY(join_strings), ENTRY(least_keys),     ENTRY(match_strings),
      ENTRY(murmur_hash),  ENTRY(parse_numbers),  ENTRY(split_strings),
      ENTRY(strings),      ENTRY(suppress_boxes), ENTRY(list_boxes),
      ENTRY(tokenize),     ENTRY(unique),         ENTRY(walk_forest),
  };
  for (size_t i = 0; i < sizeof table / sizeof table[0]; ++i) {
    if (same_text(table[i].name, name)) return table[i].function;
  }
  return NULL;
}
