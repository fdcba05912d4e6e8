#include "runtime/call.h"
#include "runtime/ops/table.h"

// Gaussian elimination with partial pivoting.
static double eliminate(double* a, size_t n) {
  double product = 1;
  for (size_t k = 0; k < n; ++k) {
    double* top = a + k * n;
    double* pivot = top;
    for (double* row = top + n; row < a + n * n; row += n) {
      if (__builtin_fabs(row[k]) > __builtin_fabs(pivot[k]) ||
          __builtin_isnan(row[k])) {
        pivot = row;
      }
    }
    if (pivot != top) {
      product = -product;
      for (size_t j = k; j < n; ++j) {
        const double held = top[j];
        top[j] = pivot[j];
        pivot[j] = held;
      }
    }
    product *= top[k];
    if (top[k] == 0) continue;
    for (double* row = top + n; row < a + n * n; row += n) {
      const double factor = row[k] / top[k];
      for (size_t j = k + 1; j < n; ++j) row[j] -= factor * top[j];
    }
  }
  return product + 0.0;  // A singular matrix gives 0, not -0.
}

int kiln_rt_determinant(const kiln_call* call) {
  const double* matrices = kiln_call_input(call, 0);
  double* results = kiln_call_output(call, 0);
  double* spare = kiln_call_output(call, 1);
  const size_t count = (size_t)kiln_call_integer(call, 0);
  const size_t n = (size_t)kiln_call_integer(call, 1);
  for (size_t i = 0; i < count; ++i) {
    if (n > 0) {
      __builtin_memcpy(spare, matrices + i * n * n, n * n * sizeof *spare);
    }
    results[i] = eliminate(spare, n);
  }
  return 0;
}
