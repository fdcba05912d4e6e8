// For the functions behind RuntimeCall nodes. The one named NAME is
//   int kiln_rt_NAME(const kiln_call* call)
// and returns 0 on success, KILN_OUT_OF_MEMORY if it could not allocate, and
// anything else if its inputs are at fault. It is called even when its outputs
// are empty. Only a call with a string output may allocate: a bundle without
// one may have no heap.
#ifndef KILN_RUNTIME_CALL_H_
#define KILN_RUNTIME_CALL_H_

#include <stddef.h>
#include <stdint.h>

#include "runtime/kiln.h"

static inline const void* kiln_call_input(const kiln_call* call, int index) {
  return call->inputs.slots[index].pointer;
}

static inline void* kiln_call_output(const kiln_call* call, int index) {
  return call->outputs.slots[index].pointer;
}

static inline int64_t kiln_call_integer(const kiln_call* call, int index) {
  return call->integers.integers[index];
}

// Memory that lives until the run ends, aligned to 8, or null.
static inline void* kiln_call_allocate(const kiln_call* call, size_t size) {
  return call->allocator.allocate(call->allocator_context.pointer, size);
}

#endif  // KILN_RUNTIME_CALL_H_
