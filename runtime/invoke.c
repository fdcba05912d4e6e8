// Calls of operators that are written in C. An entry in the driver's table is
// the numbers of inputs, outputs and integers, and then an operand for each.
#include <stddef.h>
#include <stdint.h>

#include "runtime/frame.h"
#include "runtime/kiln.h"

typedef void* (*allocate_function)(void* frame, size_t size);

static kiln_call gather_call(kiln_slot* frame, const uint32_t* entry,
                             allocate_function allocate) {
  kiln_slot* context =
      kiln_gather(frame, entry + 3, entry[0] + entry[1] + entry[2]);
  kiln_call call;
  call.inputs.bits = (uintptr_t)context;
  call.outputs.bits = (uintptr_t)(context + entry[0]);
  call.integers.bits = (uintptr_t)(context + entry[0] + entry[1]);
  call.input_count = entry[0];
  call.output_count = entry[1];
  call.integer_count = entry[2];
  call.allocator.bits = (uintptr_t)allocate;
  call.allocator_context.bits = (uintptr_t)frame;
  return call;
}

// The allocator of a call that may not allocate.
void* kiln_allocate_nothing(void* frame, size_t size) {
  (void)frame;
  (void)size;
  return NULL;
}

kiln_status kiln_invoke_library(kiln_slot* frame, const uint32_t* entry,
                                allocate_function allocate,
                                int (*function)(const kiln_call*)) {
  const kiln_call call = gather_call(frame, entry, allocate);
  const int result = function(&call);
  return result == KILN_OK || result == KILN_OUT_OF_MEMORY ? result
                                                           : KILN_INVALID_INPUT;
}

static int same_text(const char* a, const char* b) {
  for (; *a && *a == *b; ++a) ++b;
  return *a == *b;
}

// Gives KILN_INVALID_ARGUMENT if the caller did not supply the operator.
kiln_status kiln_invoke_user(kiln_slot* frame, const uint32_t* entry,
                             allocate_function allocate, const char* name) {
  const kiln_options* options = kiln_options_of(frame);
  for (size_t i = 0; i < options->operator_count; ++i) {
    const kiln_operator* candidate = &options->operators[i];
    if (!same_text(candidate->name, name)) continue;
    const kiln_call call = gather_call(frame, entry, allocate);
    return candidate->run(candidate->user, &call) ? KILN_OPERATOR_FAILED
                                                  : KILN_OK;
  }
  return KILN_INVALID_ARGUMENT;
}
