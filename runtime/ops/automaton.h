// A regular expression as a nondeterministic automaton over code points.
#ifndef KILN_RUNTIME_OPS_AUTOMATON_H_
#define KILN_RUNTIME_OPS_AUTOMATON_H_

#include <stdint.h>

enum {
  // Takes a code point within one of the `b` ranges from the a-th.
  KILN_STATE_TAKE,
  // Goes both `a` and `b` states on.
  KILN_STATE_FORK,
  // Goes on if one of the conditions in `a` holds.
  KILN_STATE_ASSERT,
  KILN_STATE_ACCEPT,
};

enum {
  KILN_AT_TEXT_START = 1,
  KILN_AT_TEXT_END = 2,
  KILN_AFTER_NEWLINE = 4,
  KILN_BEFORE_NEWLINE = 8,
  KILN_AT_WORD_EDGE = 16,
  KILN_OFF_WORD_EDGE = 32,
};

typedef struct kiln_state {
  int32_t kind;
  int32_t a;
  int32_t b;
} kiln_state;

#endif  // KILN_RUNTIME_OPS_AUTOMATON_H_
