// Calls the bundle of decoder.py's model as a C program does.

#include <stdint.h>
#include <stdlib.h>

#include "decoder.h"

static decoder_model model;
static decoder_inputs inputs;
static decoder_outputs outputs;
static void* workspace;

int Start(int64_t context) {
  decoder_output_shapes(&(decoder_dims){.fresh = context, .total = context},
                        &outputs);
  for (const kiln_entry* entry = decoder_output_table(); entry->name; ++entry) {
    void* buffer = malloc(kiln_entry_bytes(entry, &outputs));
    kiln_entry_set(entry, &outputs, buffer);
    if (entry->state_input >= 0) {
      kiln_entry_set(decoder_input_table() + entry->state_input, &inputs,
                     buffer);
    }
  }
  return decoder_init(&model, decoder_weights, sizeof decoder_weights);
}

int Seek(int64_t past, int64_t fresh, const int64_t* tokens,
         const int64_t* mask) {
  inputs.dims =
      (decoder_dims){.past = past, .fresh = fresh, .total = past + fresh};
  inputs.input_ids = tokens;
  inputs.attention_mask = mask;
  free(workspace);
  workspace = malloc(decoder_workspace_size(&inputs.dims));
  return workspace == NULL;
}

int Repeat(int64_t count) {
  int status = 0;
  for (int64_t i = 0; i < count && status == 0; ++i) {
    status = decoder_run(&model, &inputs, &outputs, workspace, NULL);
  }
  return status;
}

const float* Scores(void) { return outputs.logits; }
