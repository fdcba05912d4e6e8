#include "runtime/weights.h"

#include <stddef.h>
#include <stdint.h>

#include "runtime/kiln.h"

kiln_status kiln_accept_weights(kiln_model_state* model, const void* weights,
                                size_t size,
                                const kiln_weights_header* expected) {
  const kiln_weights_header* header = weights;
  if (size < sizeof *header) return KILN_INVALID_WEIGHTS;
  if (!weights || (uintptr_t)weights % 8 != 0) return KILN_INVALID_ARGUMENT;
  if (header->magic != expected->magic) return KILN_INVALID_WEIGHTS;
  if (header->version != expected->version) return KILN_FOREIGN_WEIGHTS;
  if (header->size > size) return KILN_INVALID_WEIGHTS;
  if (header->identity != expected->identity ||
      header->size != expected->size) {
    return KILN_FOREIGN_WEIGHTS;
  }
  model->weights = (uintptr_t)weights;
  model->identity = expected->identity;
  return KILN_OK;
}
