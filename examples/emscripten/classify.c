/* Classifies one image. Nothing here is particular to Emscripten. */
#include <stdio.h>
#include <stdlib.h>

#include "digits.h"

enum { kPixels = 28 * 28, kDigits = 10 };

static void Require(int holds, const char* problem) {
  if (holds) return;
  fprintf(stderr, "error: %s\n", problem);
  exit(EXIT_FAILURE);
}

static char* ReadFile(const char* path, size_t* size) {
  FILE* file = fopen(path, "rb");
  Require(file && fseek(file, 0, SEEK_END) == 0, path);
  *size = (size_t)ftell(file);
  char* bytes = malloc(*size);
  Require(bytes && fseek(file, 0, SEEK_SET) == 0, path);
  Require(fread(bytes, 1, *size, file) == *size, path);
  fclose(file);
  return bytes;
}

int main(void) {
  size_t size = 0;
  char* weights = ReadFile("digits.weights.bin", &size);
  digits_model model;
  Require(digits_init(&model, weights, size) == KILN_OK, "wrong weights");

  /* An .npy file ends with its elements. */
  char* npy = ReadFile("seven.npy", &size);
  const digits_inputs inputs = {.dims = {.N = 1},
                                .image = (const float*)(npy + size) - kPixels};
  float probabilities[kDigits];
  digits_outputs outputs = {.probabilities = probabilities};
  void* workspace = malloc(digits_workspace_size(&inputs.dims));
  kiln_error error = {0};
  const kiln_options options = {.size = sizeof options, .error = &error};
  const kiln_status status =
      digits_run(&model, &inputs, &outputs, workspace, &options);
  Require(status == KILN_OK, error.message);

  int best = 0;
  for (int digit = 1; digit < kDigits; ++digit) {
    if (probabilities[digit] > probabilities[best]) best = digit;
  }
  printf("%d\n", best);
  free(workspace);
  free(npy);
  free(weights);
  return 0;
}
