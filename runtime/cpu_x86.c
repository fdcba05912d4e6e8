// These run before the CPU is known to suit the bundle, so they do no more than
// the instruction itself.
#include <stdint.h>

void kiln_cpuid(uint32_t leaf, uint32_t subleaf, volatile uint32_t* registers) {
  uint32_t a;
  uint32_t b;
  uint32_t c;
  uint32_t d;
  __asm__ volatile("cpuid"
                   : "=a"(a), "=b"(b), "=c"(c), "=d"(d)
                   : "a"(leaf), "c"(subleaf));
  registers[0] = a;
  registers[1] = b;
  registers[2] = c;
  registers[3] = d;
}

// Which registers the operating system saves.
uint32_t kiln_xgetbv(void) {
  uint32_t low;
  __asm__ volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}
