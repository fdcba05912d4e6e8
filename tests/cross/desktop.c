/* Uses a bundle of each interface, with no C library. It is only linked. */
#include "digits.h"
#include "memory.h"

#ifdef __cplusplus
extern "C" {
#endif

void* memcpy(void* to, const void* from, size_t size) {
  for (size_t i = 0; i < size; ++i) ((char*)to)[i] = ((const char*)from)[i];
  return to;
}

void* memset(void* to, int value, size_t size) {
  for (size_t i = 0; i < size; ++i) ((char*)to)[i] = (char)value;
  return to;
}

GLOW_MEM_ALIGN(MEMORY_MEM_ALIGN) uint8_t constants[MEMORY_CONSTANT_MEM_SIZE];
GLOW_MEM_ALIGN(MEMORY_MEM_ALIGN) uint8_t tensors[MEMORY_MUTABLE_MEM_SIZE];
GLOW_MEM_ALIGN(MEMORY_MEM_ALIGN)
uint8_t activations[MEMORY_ACTIVATIONS_MEM_SIZE];

int start(const void* weights, const digits_inputs* inputs,
          digits_outputs* outputs, void* workspace) {
  digits_model model;
  return digits_init(&model, weights, digits_WEIGHTS_SIZE) ||
         digits_run(&model, inputs, outputs, workspace, NULL) ||
         step(constants, tensors, activations);
}

#ifdef __cplusplus
}
#endif
