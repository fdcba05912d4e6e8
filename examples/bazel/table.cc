// Prints the parity of each pair of bits, as a small network computes it.

#include <cstdio>
#include <vector>

#include "parity.h"

int main() {
  parity_model model;
  if (parity_init(&model, parity_weights, sizeof parity_weights) != KILN_OK) {
    return 1;
  }
  const float bits[] = {0, 0, 0, 1, 1, 0, 1, 1};
  float odd[4];
  parity_inputs inputs = {};
  inputs.dims.N = 4;
  inputs.bits = bits;
  parity_outputs outputs = {};
  outputs.odd = odd;
  std::vector<char> workspace(parity_workspace_size(&inputs.dims));
  if (parity_run(&model, &inputs, &outputs, workspace.data(), nullptr) !=
      KILN_OK) {
    return 1;
  }
  std::printf("%g %g %g %g\n", odd[0], odd[1], odd[2], odd[3]);
}
