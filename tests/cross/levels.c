// Classifies the image on stdin with the weights in digits.weights.bin. Prints
// init's status and then, if that is KILN_OK, the level and the probabilities.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "digits.h"
#include "runtime/weights.h"

int main(void) {
  static uint64_t weights[digits_WEIGHTS_SIZE / 8];
  float image[28 * 28];
  FILE* file = fopen("digits.weights.bin", "rb");
  if (!file || !fread(weights, sizeof weights, 1, file) ||
      !fread(image, sizeof image, 1, stdin)) {
    return 1;
  }
  digits_model model;
  const kiln_status status = digits_init(&model, weights, sizeof weights);
  printf("%d\n", status);
  if (status != KILN_OK) return 0;

  kiln_model_state state;
  memcpy(&state, &model, sizeof state);
  printf("%d\n", (int)state.level);
  float probabilities[10];
  const digits_inputs inputs = {.dims = {.N = 1}, .image = image};
  digits_outputs outputs = {.probabilities = probabilities};
  void* workspace = malloc(digits_workspace_size(&inputs.dims));
  if (digits_run(&model, &inputs, &outputs, workspace, NULL)) return 1;
  for (int i = 0; i < 10; ++i) printf("%.9g\n", probabilities[i]);
  free(workspace);
  return 0;
}
