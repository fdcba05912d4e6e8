// What passes between compiler/runner and the program that it runs a bundle in
// under an emulator. Everything is in words as wide as the target's pointers.
#ifndef KILN_RUNTIME_HARNESS_H_
#define KILN_RUNTIME_HARNESS_H_

// NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-*)

// A request is a command and its arguments; a reply is its results.
enum { KILN_HARNESS_REQUEST_WORDS = 6, KILN_HARNESS_REPLY_WORDS = 6 };

enum kiln_harness_command {
  KILN_HARNESS_ALLOCATE,         // size, alignment -> address, or 0
  KILN_HARNESS_FREE,             // address
  KILN_HARNESS_WRITE,            // address, size; the bytes follow
  KILN_HARNESS_READ,             // address, size; the bytes precede the reply
  KILN_HARNESS_TEXT_LENGTH,      // address -> length
  KILN_HARNESS_INIT,             // weights, size -> status
  KILN_HARNESS_WORKSPACE_SIZE,   // dims -> size
  KILN_HARNESS_OUTPUT_SHAPES,    // dims, outputs -> status
  KILN_HARNESS_RELEASE_OUTPUTS,  // outputs
  // inputs, outputs, workspace, the seed's low and high 32 bits -> status,
  // message, and on Cortex-M the stack's bytes, the ticks' low and high 32
  // bits, and the ticks of KILN_HARNESS_SPIN_INSTRUCTIONS instructions
  KILN_HARNESS_RUN,
};

enum { KILN_HARNESS_SPIN_INSTRUCTIONS = 1000000 };

// NOLINTEND(modernize-*,readability-identifier-naming,performance-*)

#endif  // KILN_RUNTIME_HARNESS_H_
