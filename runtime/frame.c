#include "runtime/frame.h"

#include <stddef.h>
#include <stdint.h>

#include "runtime/kiln.h"
#include "runtime/weights.h"

typedef int (*measure_function)(const void* dims, size_t threads,
                                int64_t* sizes);
typedef int (*body_function)(kiln_slot* frame);
typedef void (*kernel_function)(const void* context, size_t begin, size_t end,
                                void* scratch);

// Below this much work, handing out tasks costs more than it saves.
enum { KILN_PARALLEL_WORK = 1 << 18 };

static kiln_status report(const kiln_options* options, kiln_status status,
                          const char* message) {
  if (options->error) {
    options->error->message = message;
    options->error->status = status;
  }
  return status;
}

static kiln_status report_fault(const kiln_options* options, int fault,
                                const char* messages) {
  return report(options, fault & ((1 << KILN_STATUS_BITS) - 1),
                messages + (fault >> KILN_STATUS_BITS));
}

// NAME_run, given the parts of it that are generated.
kiln_status kiln_execute(const kiln_model_state* model, const void* inputs,
                         void* outputs, char* workspace,
                         const kiln_options* options, measure_function measure,
                         body_function body, const char* messages,
                         const kiln_weights_header* header) {
  static const kiln_options defaults = {.size = sizeof(kiln_options)};
  if (!options) options = &defaults;
  if (options->size < sizeof *options) return KILN_INVALID_ARGUMENT;
  if (!model || model->identity != header->identity) {
    return report(options, KILN_INVALID_ARGUMENT,
                  "the model is not initialised");
  }
  if (!inputs || !outputs) {
    return report(options, KILN_INVALID_ARGUMENT, "an argument is null");
  }
  int64_t sizes[KILN_SIZE_COUNT];
  int fault = measure(inputs, kiln_thread_count(options), sizes);
  if (fault) return report_fault(options, fault, messages);
  if (!workspace ||
      (options->workspace_size &&
       options->workspace_size < (size_t)sizes[KILN_SIZE_WORKSPACE])) {
    return report(options, KILN_INVALID_ARGUMENT,
                  "the workspace is null or too small");
  }

  char* start = workspace + (-(uintptr_t)workspace % KILN_ALIGNMENT);
  kiln_slot* frame = (kiln_slot*)start;
  frame[KILN_SLOT_ZERO].bits = 0;
  frame[KILN_SLOT_OVERFLOW].bits = 0;
  frame[KILN_SLOT_OPTIONS].bits = (uintptr_t)options;
  frame[KILN_SLOT_INPUTS].bits = (uintptr_t)inputs;
  frame[KILN_SLOT_OUTPUTS].bits = (uintptr_t)outputs;
  frame[KILN_SLOT_WEIGHTS].bits = model->weights;
  frame[KILN_SLOT_CONTEXT].bits = (uintptr_t)start + sizes[KILN_SIZE_FRAME];
  frame[KILN_SLOT_ACTIVATIONS].bits =
      (uintptr_t)start + sizes[KILN_SIZE_BEFORE_ACTIVATIONS];
  frame[KILN_SLOT_SCRATCH].bits =
      (uintptr_t)start + sizes[KILN_SIZE_BEFORE_SCRATCH];
  frame[KILN_SLOT_SCRATCH_STRIDE].bits = sizes[KILN_SIZE_SCRATCH_STRIDE];
  fault = body(frame);
  return fault ? report_fault(options, fault, messages) : KILN_OK;
}

typedef struct {
  kernel_function kernel;
  const kiln_slot* frame;
} parallel_call;

static void run_tasks(void* context, size_t begin, size_t end, size_t worker) {
  const parallel_call* call = context;
  const kiln_slot* frame = call->frame;
  if (begin >= end) return;
  call->kernel(frame[KILN_SLOT_CONTEXT].slots, begin, end,
               (char*)frame[KILN_SLOT_SCRATCH].pointer +
                   (worker * (size_t)frame[KILN_SLOT_SCRATCH_STRIDE].bits));
}

__attribute__((noinline)) void kiln_call_kernels(kiln_slot* frame,
                                                 const uint32_t* entry,
                                                 uint32_t count) {
  const kiln_options* options = kiln_options_of(frame);
  const int parallel = kiln_thread_count(options) > 1;
  for (; count > 0; --count, entry += 6 + (2 * (size_t)entry[1])) {
    const size_t tasks = (size_t)kiln_operand(frame, entry + 4);
    if ((ptrdiff_t)tasks <= 0) continue;
    const kernel_function kernel = (kernel_function)frame[entry[0]].pointer;
    const kiln_slot* context = kiln_gather(frame, entry + 6, entry[1]);
    if (parallel && tasks > 1 &&
        kiln_operand(frame, entry + 2) >= KILN_PARALLEL_WORK) {
      parallel_call call = {kernel, frame};
      options->parallel_for(options->parallel_user, run_tasks, &call, tasks);
    } else {
      kernel(context, 0, tasks, frame[KILN_SLOT_SCRATCH].pointer);
    }
  }
}

// A kernel whose tasks are bytes, and whose context is where to and where from.
// The two are the same where the caller updates a state in place.
void kiln_copy_bytes(const kiln_slot* context, size_t begin, size_t end,
                     void* scratch) {
  (void)scratch;
  char* to = context[0].pointer;
  const char* from = context[1].pointer;
  if (to != from) __builtin_memcpy(to + begin, from + begin, end - begin);
}

void kiln_before_kernel(const kiln_slot* frame, size_t site) {
  const kiln_options* options = kiln_options_of(frame);
  if (options->before_kernel) {
    options->before_kernel(options->kernel_user, site);
  }
}

void kiln_after_kernel(const kiln_slot* frame, size_t site,
                       int64_t operations) {
  const kiln_options* options = kiln_options_of(frame);
  if (options->after_kernel) {
    options->after_kernel(options->kernel_user, site, (double)operations);
  }
}
