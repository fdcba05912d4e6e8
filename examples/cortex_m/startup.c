/* What a bare Cortex-M needs around main: vectors, a stack, memory set-up, the
 * two library functions that a bundle may call, and a console. */
#include "startup.h"

#include <stddef.h>
#include <stdint.h>

#include "classifier.h"

/* NOLINTBEGIN(performance-no-int-to-ptr) */

/* From board.ld. */
extern char data_in_flash[], data_start[], data_end[], bss_start[], bss_end[];

enum {
  OWN_STACK_BYTES = 256, /* for reset and main */
  STACK_WORDS = (classifier_STACK_SIZE + OWN_STACK_BYTES + 7) / 8,
};

__attribute__((section(".stack"))) static uint64_t stack[STACK_WORDS];

void* memcpy(void* to, const void* from, size_t size) {
  for (size_t i = 0; i < size; ++i) ((char*)to)[i] = ((const char*)from)[i];
  return to;
}

void* memset(void* to, int value, size_t size) {
  for (size_t i = 0; i < size; ++i) ((char*)to)[i] = (char)value;
  return to;
}

/* Semihosting asks the emulator, or a debugger, for a service. */
enum {
  WRITE_TEXT = 4,
  EXIT = 0x18,
  EXIT_FAILED = 0x20023,
  EXIT_SUCCEEDED = 0x20026,
};

__attribute__((naked)) static void semihost(uintptr_t service,
                                            uintptr_t argument) {
  __asm__("bkpt 0xab\n bx lr");
}

void print(const char* text) { semihost(WRITE_TEXT, (uintptr_t)text); }

static void fault(void) {
  print("the processor faulted\n");
  semihost(EXIT, EXIT_FAILED);
}

void reset(void) {
#ifdef __ARM_FP
  *(volatile uint32_t*)0xe000ed88 |= 0xf << 20; /* turns the FPU on */
  __asm__ volatile("dsb\n isb");
#endif
  memcpy(data_start, data_in_flash, (size_t)(data_end - data_start));
  memset(bss_start, 0, (size_t)(bss_end - bss_start));
  semihost(EXIT, main() == 0 ? EXIT_SUCCEEDED : EXIT_FAILED);
}

__attribute__((section(".vectors"), used)) static const struct {
  uint64_t* stack_top;
  void (*handlers[3])(void);
} vectors = {stack + STACK_WORDS, {reset, fault, fault}};

/* NOLINTEND(performance-no-int-to-ptr) */
