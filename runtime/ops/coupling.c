// Wu, Lin and Weng's second method: minimises p'Qp over probabilities p, one
// coordinate at a time. It stops where LIBSVM does, so as to give its results.
#include "runtime/call.h"
#include "runtime/ops/table.h"

enum { kMostSweeps = 100 };

static double dot(const double* a, const double* b, size_t n) {
  double sum = 0;
  for (size_t k = 0; k < n; ++k) sum += a[k] * b[k];
  return sum;
}

static void minimise(const double* q, size_t n, double* p, double* qp) {
  for (size_t i = 0; i < n; ++i) p[i] = 1 / (double)n;
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    for (size_t i = 0; i < n; ++i) qp[i] = dot(q + i * n, p, n);
    const double level = dot(p, qp, n);
    int settled = 1;
    for (size_t i = 0; i < n; ++i) {
      settled &= __builtin_fabs(qp[i] - level) < 0.005 / (double)n;
    }
    if (settled) return;
    for (size_t i = 0; i < n; ++i) {
      const double step = (dot(p, qp, n) - qp[i]) / q[i * n + i];
      const double shrink = 1 / (1 + step);
      p[i] += step;
      for (size_t j = 0; j < n; ++j) {
        p[j] *= shrink;
        qp[j] = (qp[j] + step * q[i * n + j]) * shrink;
      }
    }
  }
}

int kiln_rt_couple_pairs(const kiln_call* call) {
  const double* wins = kiln_call_input(call, 0);
  double* probabilities = kiln_call_output(call, 0);
  double* q = kiln_call_output(call, 1);
  const size_t n = (size_t)kiln_call_integer(call, 1);
  for (int64_t row = 0; row < kiln_call_integer(call, 0); ++row) {
    for (size_t i = 0; i < n; ++i) q[i * n + i] = 0;
    for (size_t i = 0; i < n; ++i) {
      for (size_t j = i + 1; j < n; ++j, ++wins) {
        const double loses = 1 - *wins;
        q[i * n + i] += loses * loses;
        q[j * n + j] += *wins * *wins;
        q[i * n + j] = q[j * n + i] = -*wins * loses;
      }
    }
    minimise(q, n, probabilities, q + n * n);
    probabilities += n;
  }
  return 0;
}
