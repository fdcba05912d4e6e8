/* Supplies the operators of models/supplied.onnxtxt. */
#include <string.h>

#include "check.h"
#include "supplied.h"

static int row_sums(void* user, const kiln_call* call) {
  const kiln_tensor x = kiln_input(call, 0);
  const kiln_tensor y = kiln_output(call, 0);
  const kiln_tensor unused = kiln_attribute(call, "unused");
  const float scale = *(const float*)kiln_attribute(call, "scale").data;
  const float* next = (const float*)x.data;
  CHECK(strcmp(x.type, "f32") == 0 && x.rank == 2 && y.rank == 1);
  CHECK(unused.shape[0] == 2 && ((const int64_t*)unused.data)[1] == 2);
  CHECK(!kiln_attribute(call, "scal").data);
  CHECK(!kiln_attribute(call, "scales").data);
  for (int64_t row = 0; row < y.shape[0]; ++row) {
    float sum = 0;
    for (int64_t k = 0; k < x.shape[1]; ++k) sum += *next++;
    ((float*)y.data)[row] = scale * sum;
  }
  return *(const int*)user;
}

static int label(void* user, const kiln_call* call) {
  const kiln_tensor x = kiln_input(call, 0);
  kiln_string* labels = (kiln_string*)kiln_output(call, 0).data;
  const char* low = (const char*)kiln_attribute(call, "names").data;
  const char* high = low + strlen(low) + 1;
  (void)user;
  for (int64_t i = 0; i < x.shape[0]; ++i) {
    labels[i].text = ((const float*)x.data)[i] > 5 ? high : low;
  }
  return 0;
}

int main(void) {
  const float x[] = {-1, -2, -3, -4, -5, -6};
  float y[2];
  int result = 0;
  const kiln_operator operators[] = {{"row_sums", row_sums, &result},
                                     {"label", label, NULL}};
  kiln_error error;
  kiln_options options = {.size = sizeof options,
                          .error = &error,
                          .operators = operators,
                          .operator_count = 2};
  const supplied_inputs inputs = {.dims = {.N = 2, .M = 3}, .x = x};
  supplied_outputs outputs = {.y = y};
  supplied_model model;
  size_t size;
  char* weights = read_file("supplied.weights.bin", &size);
  void* workspace = malloc(supplied_workspace_size(&inputs.dims));
  CHECK(supplied_init(&model, weights, size) == KILN_OK);

  CHECK(supplied_run(&model, &inputs, &outputs, workspace, &options) ==
        KILN_OK);
  CHECK(y[0] == -3 && y[1] == -7.5);
  CHECK(strcmp(outputs.labels[0].text, "low") == 0);
  CHECK(strcmp(outputs.labels[1].text, "eight ch") == 0);
  supplied_release_outputs(&outputs);

  result = 1;
  CHECK(supplied_run(&model, &inputs, &outputs, workspace, &options) ==
        KILN_OPERATOR_FAILED);
  CHECK(strstr(error.message, "node \"sums\""));
  free(workspace);
  free(weights);
  return 0;
}
