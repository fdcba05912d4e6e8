#include <stdint.h>

#include "runtime/call.h"
#include "runtime/kiln.h"
#include "runtime/ops/table.h"

int kiln_rt_strings(const kiln_call* call) {
  const char* text = kiln_call_input(call, 0);
  kiln_slot* strings = kiln_call_output(call, 0);
  for (int64_t i = 0; i < kiln_call_integer(call, 0); ++text) {
    strings[i++].bits = (uintptr_t)text;
    while (*text != '\0') ++text;
  }
  return 0;
}
