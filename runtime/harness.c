// The program that runs a bundle under an emulator, on Linux or on a bare
// Cortex-M. It serves the requests of harness.h on its standard input and
// output. compiler/runner/harness.cc has its few lines of assembly.
#include "runtime/harness.h"

#include <stddef.h>
#include <stdint.h>

#include "runtime/kiln.h"

typedef uintptr_t word;

// NOLINTBEGIN(performance-no-int-to-ptr)

extern const struct {
  kiln_status (*init)(void* model, const void* weights, size_t size);
  size_t (*workspace_size)(const void* dims);
  kiln_status (*output_shapes)(const void* dims, void* outputs);
  kiln_status (*run)(const void* model, const void* inputs, void* outputs,
                     void* workspace, const kiln_options* options);
  void (*release_outputs)(void* outputs);
  // The numbers of Linux's calls, or of semihosting's.
  word read, write, exit, map, protect, unmap;
  // The rest is null on Linux.
  word* heap;
  word* heap_end;
  word* stack_limit;
  word (*stack_pointer)(void);
  void (*spin)(word instructions);
} kiln_harness;

// Makes a call of the system, given its number and then six arguments.
intptr_t kiln_harness_trap(const word* call);

#define TRAP(...) kiln_harness_trap((const word[7]){__VA_ARGS__})

enum {
  KILN_SEMIHOSTING_OPEN = 1,
  KILN_PAGE_BYTES = 4096,
  KILN_UNWRITTEN = 0xff,  // makes NaNs
  KILN_FENCE_BYTES = 16,
};

static word streams[3] = {0, 1, 2};

static int is_bare(void) { return kiln_harness.heap != NULL; }

void* kiln_harness_memcpy(void* to, const void* from, size_t size) {
  size_t i = 0;
  if (((word)to | (word)from) % sizeof(word) == 0) {
    for (; i + sizeof(word) <= size; i += sizeof(word)) {
      *(word*)((char*)to + i) = *(const word*)((const char*)from + i);
    }
  }
  for (; i < size; ++i) ((char*)to)[i] = ((const char*)from)[i];
  return to;
}

void* kiln_harness_memset(void* to, int value, size_t size) {
  size_t i = 0;
  if ((word)to % sizeof(word) == 0) {
    const word bytes = UINTPTR_MAX / 255 * (uint8_t)value;
    for (; i + sizeof(word) <= size; i += sizeof(word)) {
      *(word*)((char*)to + i) = bytes;
    }
  }
  for (; i < size; ++i) ((char*)to)[i] = (char)value;
  return to;
}

static word text_length(const char* text) {
  word length = 0;
  while (text[length]) ++length;
  return length;
}

// Ends the program if the other end has gone.
static void transfer(word call, int stream, word address, word size) {
  while (size > 0) {
    intptr_t count = TRAP(call, streams[stream], address, size);
    if (is_bare()) count = (intptr_t)size - count;  // it gives what is left
    if (count <= 0) TRAP(kiln_harness.exit);
    address += count;
    size -= count;
  }
}

static void fail(const char* message) {
  transfer(kiln_harness.write, 2, (word)message, text_length(message));
  TRAP(kiln_harness.exit);
}

void kiln_harness_fault(void) { fail("the processor faulted"); }

// On a Cortex-M the heap is a row of blocks. Each starts with its length in
// words, doubled, plus one if it is in use.
static word take_block(word bytes) {
  const word length = bytes / sizeof(word) + 2;
  word* const end = kiln_harness.heap_end;
  for (word* block = kiln_harness.heap; block < end; block += *block / 2) {
    if (*block % 2) continue;
    word* next;
    while ((next = block + *block / 2) < end && *next % 2 == 0) *block += *next;
    if (*block / 2 < length) continue;
    if (*block / 2 > length) block[length] = *block - 2 * length;
    *block = 2 * length + 1;
    return (word)(block + 2);
  }
  return 0;
}

// They are followed by one that cannot be touched.
static word map_pages(word bytes) {
  enum { KILN_READ_WRITE = 3, KILN_PRIVATE_ANONYMOUS = 0x22 };
  const word start = TRAP(kiln_harness.map, 0, bytes + KILN_PAGE_BYTES,
                          KILN_READ_WRITE, KILN_PRIVATE_ANONYMOUS, (word)-1);
  if (start > (word)-KILN_PAGE_BYTES) return 0;
  TRAP(kiln_harness.protect, start + bytes, KILN_PAGE_BYTES, 0);
  return start;
}

// It lies just before the memory that it describes.
typedef struct {
  word start;
  word contents_end;
  word end;
} allocation;

static allocation* allocation_of(word address) {
  return (allocation*)(address & -sizeof(word)) - 1;
}

// The memory ends at a fence or a guard page, so it is no more aligned than its
// size makes it.
static word allocate(word size, word alignment) {
  if (size > INTPTR_MAX) return 0;
  const word fence = is_bare() ? KILN_FENCE_BYTES : 0;
  const word unit = is_bare() ? 8 : KILN_PAGE_BYTES;
  const word bytes =
      (sizeof(allocation) + alignment + size + fence + unit - 1) & -unit;
  const word start = is_bare() ? take_block(bytes) : map_pages(bytes);
  if (start == 0) return 0;
  const word end = start + bytes;
  const word address = (end - fence - size) & -alignment;
  kiln_harness_memset((void*)start, KILN_UNWRITTEN, bytes);
  *allocation_of(address) = (allocation){start, address + size, end};
  return address;
}

void* kiln_harness_malloc(size_t size) { return (void*)allocate(size, 16); }

void kiln_harness_free(void* memory) {
  if (!memory) return;
  const allocation a = *allocation_of((word)memory);
  for (word byte = a.contents_end; byte < a.end; ++byte) {
    if (*(const uint8_t*)byte != KILN_UNWRITTEN) {
      fail("the code wrote past the end of a buffer");
    }
  }
  if (is_bare()) {
    --((word*)a.start)[-2];
  } else {
    TRAP(kiln_harness.unmap, a.start, a.end - a.start + KILN_PAGE_BYTES);
  }
}

static void* allocate_for_run(void* user, size_t size) {
  (void)user;
  return kiln_harness_malloc(size);
}

static void release_for_run(void* user, void* memory) {
  (void)user;
  kiln_harness_free(memory);
}

// Cortex-M's SysTick timer, which the emulator drives by instructions.
typedef struct {
  uint32_t control;
  uint32_t reload;
  uint32_t value;
} timer;

#define TIMER ((volatile timer*)0xe000e010)
enum { KILN_TIMER_PERIOD = 1 << 24, KILN_TIMER_ON = 7, KILN_TIMER_OFF = 4 };

static volatile uint32_t timer_periods;

void kiln_harness_tick(void) { ++timer_periods; }

static void start_timer(void) {
  timer_periods = 0;
  TIMER->reload = KILN_TIMER_PERIOD - 1;
  TIMER->value = 0;
  TIMER->control = KILN_TIMER_ON;
}

static uint64_t stop_timer(void) {
  TIMER->control = KILN_TIMER_OFF;
  return (uint64_t)timer_periods * KILN_TIMER_PERIOD +
         -TIMER->value % KILN_TIMER_PERIOD;
}

static void run(const void* model, const word* arguments, word* reply) {
  kiln_error error = {0};
  const kiln_options options = {
      .size = sizeof options,
      .error = &error,
      .allocate = allocate_for_run,
      .release = release_for_run,
      .seed = (uint64_t)arguments[4] << 32 | arguments[3]};
  const word paint = 0xa5c3e187;
  volatile word* deepest = kiln_harness.stack_limit;
  word top = 0;
  if (is_bare()) {
    start_timer();
    kiln_harness.spin(KILN_HARNESS_SPIN_INSTRUCTIONS);
    reply[5] = (word)stop_timer();
    top = kiln_harness.stack_pointer();
    for (volatile word* slot = deepest; (word)slot < top;) *slot++ = paint;
    start_timer();
  }
  reply[0] = kiln_harness.run(model, (void*)arguments[0], (void*)arguments[1],
                              (void*)arguments[2], &options);
  if (is_bare()) {
    const uint64_t ticks = stop_timer();
    if (*deepest != paint) fail("the stack overflowed");
    while ((word)deepest < top && *deepest == paint) ++deepest;
    reply[2] = top - (word)deepest;
    reply[3] = (uint32_t)ticks;
    reply[4] = (word)(ticks >> 32);
  }
  reply[1] = (word)error.message;
}

static void serve(void* model, word command, const word* arguments,
                  word* reply) {
  void* const first = (void*)arguments[0];
  switch (command) {
    case KILN_HARNESS_ALLOCATE:
      *reply = allocate(arguments[0], arguments[1]);
      break;
    case KILN_HARNESS_FREE:
      kiln_harness_free(first);
      break;
    case KILN_HARNESS_WRITE:
      transfer(kiln_harness.read, 0, arguments[0], arguments[1]);
      break;
    case KILN_HARNESS_READ:
      transfer(kiln_harness.write, 1, arguments[0], arguments[1]);
      break;
    case KILN_HARNESS_TEXT_LENGTH:
      *reply = text_length(first);
      break;
    case KILN_HARNESS_INIT:
      *reply = kiln_harness.init(model, first, arguments[1]);
      break;
    case KILN_HARNESS_WORKSPACE_SIZE:
      *reply = kiln_harness.workspace_size(first);
      break;
    case KILN_HARNESS_OUTPUT_SHAPES:
      *reply = kiln_harness.output_shapes(first, (void*)arguments[1]);
      break;
    case KILN_HARNESS_RELEASE_OUTPUTS:
      kiln_harness.release_outputs(first);
      break;
    default:
      run(model, arguments, reply);
  }
}

void kiln_harness_main(void) {
  if (is_bare()) {
    // The modes "r", "w" and "a" of this file are the standard streams.
    for (word i = 0; i < 3; ++i) {
      streams[i] = TRAP(KILN_SEMIHOSTING_OPEN, (word) ":tt", 4 * i, 3);
    }
    *kiln_harness.heap = 2 * (kiln_harness.heap_end - kiln_harness.heap);
  }
  uint64_t model[4] = {0};
  for (;;) {
    word request[KILN_HARNESS_REQUEST_WORDS] = {0};
    word reply[KILN_HARNESS_REPLY_WORDS] = {0};
    transfer(kiln_harness.read, 0, (word)request, sizeof request);
    serve(model, request[0], request + 1, reply);
    transfer(kiln_harness.write, 1, (word)reply, sizeof reply);
  }
}

// NOLINTEND(performance-no-int-to-ptr)
