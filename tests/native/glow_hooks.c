/* A tracer, as Glow's users write them: it prints each operand of each
 * instruction as "WHEN ID KIND Inp|Out BYTES FIRST_FLOAT". */
#include <stdio.h>
#include <string.h>

#include "traced.h"

GLOW_MEM_ALIGN(TRACED_MEM_ALIGN)
static uint8_t constants[TRACED_CONSTANT_MEM_SIZE] = {
#include "traced.weights.txt"
};
GLOW_MEM_ALIGN(TRACED_MEM_ALIGN)
static uint8_t tensors[TRACED_MUTABLE_MEM_SIZE];
GLOW_MEM_ALIGN(TRACED_MEM_ALIGN)
static uint8_t activations[TRACED_ACTIVATIONS_MEM_SIZE];

static void trace(const char* when, int id, int kind, int inputs, int outputs,
                  uint8_t** addresses, const int* sizes) {
  for (int i = 0; i < inputs + outputs; ++i) {
    float first = 0;
    if (sizes[i] >= (int)sizeof first)
      memcpy(&first, addresses[i], sizeof first);
    printf("%s %d %d %s %d %.9g\n", when, id, kind, i < inputs ? "Inp" : "Out",
           sizes[i], first);
  }
}

void glow_instrument_before(int id, int kind, int opInp, int opOut,
                            uint8_t** opAddr, int* opSize) {
  trace("before", id, kind, opInp, opOut, opAddr, opSize);
}

void glow_instrument_after(int id, int kind, int opInp, int opOut,
                           uint8_t** opAddr, int* opSize) {
  trace("after", id, kind, opInp, opOut, opAddr, opSize);
}

int main(void) {
  ((float*)GLOW_GET_ADDR(tensors, TRACED_x))[0] = 3;
  return traced(constants, tensors, activations);
}
