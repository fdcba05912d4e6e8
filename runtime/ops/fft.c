// A plan holds the inner length's roots of unity and, for Bluestein's method,
// the spectrum of the filter and then the chirp.
#include "runtime/ops/fft.h"

#include "runtime/call.h"
#include "runtime/ops/table.h"

typedef struct {
  double re;
  double im;
} phasor;

static inline phasor add(phasor a, phasor b) {
  return (phasor){a.re + b.re, a.im + b.im};
}

static inline phasor subtract(phasor a, phasor b) {
  return (phasor){a.re - b.re, a.im - b.im};
}

static inline phasor multiply(phasor a, phasor b) {
  return (phasor){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static inline phasor scale(phasor a, double factor) {
  return (phasor){a.re * factor, a.im * factor};
}

static inline phasor conjugate(phasor a) { return (phasor){a.re, -a.im}; }
static inline phasor times_minus_i(phasor a) { return (phasor){a.im, -a.re}; }

// exp(-2 pi i k / n). The angle is reduced exactly to within pi / 4 of an axis,
// where Taylor's series is accurate.
static phasor root(size_t k, size_t n) {
  size_t quarters = 0;
  int64_t rest = 4 * (int64_t)k;
  for (; 2 * rest > (int64_t)n; rest -= (int64_t)n) ++quarters;
  const double angle = (double)rest / (double)n * 1.5707963267948966;
  double cosine = 1;
  double sine = 1;
  for (int term = 18; term > 0; term -= 2) {
    cosine = 1 - cosine * angle * angle / (term * (term - 1));
    sine = 1 - sine * angle * angle / (term * (term + 1));
  }
  phasor result = {cosine, -sine * angle};
  while (quarters-- > 0) result = times_minus_i(result);
  return result;
}

// One pass of Stockham's algorithm splits `stride` interleaved transforms of
// length radix * count into radix times as many of length `count`.
typedef struct {
  const phasor* roots;
  const phasor* from;
  phasor* to;
  size_t count;
  size_t stride;
} pass;

static void pass_of_two(pass p) {
  const size_t gap = p.count * p.stride;
  for (size_t j = 0; j < gap; j += p.stride) {
    const phasor twiddle = p.roots[j];
    for (size_t q = 0; q < p.stride; ++q) {
      const phasor a = p.from[j + q];
      const phasor b = p.from[j + q + gap];
      p.to[2 * j + q] = add(a, b);
      p.to[2 * j + q + p.stride] = multiply(subtract(a, b), twiddle);
    }
  }
}

static void pass_of_four(pass p) {
  const size_t gap = p.count * p.stride;
  for (size_t j = 0; j < gap; j += p.stride) {
    const phasor twiddles[3] = {p.roots[j], p.roots[2 * j], p.roots[3 * j]};
    for (size_t q = 0; q < p.stride; ++q) {
      const phasor* x = p.from + j + q;
      phasor* y = p.to + 4 * j + q;
      const phasor a = add(x[0], x[2 * gap]);
      const phasor b = subtract(x[0], x[2 * gap]);
      const phasor c = add(x[gap], x[3 * gap]);
      const phasor d = times_minus_i(subtract(x[gap], x[3 * gap]));
      y[0] = add(a, c);
      y[p.stride] = multiply(add(b, d), twiddles[0]);
      y[2 * p.stride] = multiply(subtract(a, c), twiddles[1]);
      y[3 * p.stride] = multiply(subtract(b, d), twiddles[2]);
    }
  }
}

// Outputs k and radix - k share their products.
__attribute__((always_inline)) static inline void pass_of_odd(pass p,
                                                              size_t radix) {
  const size_t gap = p.count * p.stride;
  phasor sums[KILN_FFT_LARGEST_RADIX / 2 + 1];
  phasor differences[KILN_FFT_LARGEST_RADIX / 2 + 1];
  for (size_t j = 0; j < gap; j += p.stride) {
    for (size_t q = 0; q < p.stride; ++q) {
      const phasor* x = p.from + j + q;
      phasor* y = p.to + radix * j + q;
      phasor total = x[0];
#pragma clang loop unroll_count(2)
      for (size_t t = 1; t <= radix / 2; ++t) {
        sums[t] = add(x[t * gap], x[(radix - t) * gap]);
        differences[t] = subtract(x[(radix - t) * gap], x[t * gap]);
        total = add(total, sums[t]);
      }
      y[0] = total;
#pragma clang loop unroll_count(2)
      for (size_t k = 1; k <= radix / 2; ++k) {
        phasor even = x[0];
        phasor odd = {0, 0};
        size_t turn = 0;
#pragma clang loop unroll_count(2)
        for (size_t t = 1; t <= radix / 2; ++t) {
          turn = turn + k < radix ? turn + k : turn + k - radix;
          even = add(even, scale(sums[t], p.roots[turn * gap].re));
          odd = add(odd, scale(differences[t], p.roots[turn * gap].im));
        }
        odd = times_minus_i(odd);
        y[k * p.stride] = multiply(add(even, odd), p.roots[k * j]);
        y[(radix - k) * p.stride] =
            multiply(subtract(even, odd), p.roots[(radix - k) * j]);
      }
    }
  }
}

// Transforms `from`, which may be `a`, into `a` or `b`, and says which.
static const phasor* transform(const phasor* roots, size_t length,
                               const phasor* from, phasor* a, phasor* b) {
  pass p = {roots, from, b, length, 1};
  while (p.count > 1) {
    size_t radix = p.count % 4 == 0 ? 4 : 2;
    while (p.count % radix != 0) ++radix;
    p.count /= radix;
    if (radix == 2) {
      pass_of_two(p);
    } else if (radix == 3) {
      pass_of_odd(p, 3);
    } else if (radix == 4) {
      pass_of_four(p);
    } else if (radix == 5) {
      pass_of_odd(p, 5);
    } else {
      pass_of_odd(p, radix);
    }
    p.stride *= radix;
    p.from = p.to;
    p.to = p.to == a ? b : a;
  }
  return p.from;
}

int kiln_rt_fft_plan(const kiln_call* call) {
  const size_t length = (size_t)kiln_call_integer(call, 0);
  const size_t inner = kiln_fft_inner_length(length);
  phasor* roots = kiln_call_output(call, 0);
  for (size_t k = 0; k < inner; ++k) roots[k] = root(k, inner);
  if (inner == length) return 0;

  phasor* filter = roots + inner;
  phasor* chirp = filter + inner;
  __builtin_memset(filter, 0, inner * sizeof *filter);
  for (size_t k = 0, square = 0; k < length; ++k) {
    chirp[k] = root(square, 2 * length);
    filter[k] = filter[(inner - k) % inner] = conjugate(chirp[k]);
    square = (square + 2 * k + 1) % (2 * length);
  }
  const phasor* spectrum =
      transform(roots, inner, filter, filter, kiln_call_output(call, 1));
  for (size_t k = 0; k < inner; ++k) {
    filter[k] = scale(spectrum[k], 1 / (double)inner);
  }
  return 0;
}

static const phasor* convolve(const phasor* plan, size_t length, size_t inner,
                              const phasor* signal, phasor* a, phasor* b) {
  const phasor* filter = plan + inner;
  const phasor* chirp = filter + inner;
  for (size_t k = 0; k < length; ++k) a[k] = multiply(signal[k], chirp[k]);
  __builtin_memset(a + length, 0, (inner - length) * sizeof *a);
  const phasor* x = transform(plan, inner, a, a, b);
  for (size_t k = 0; k < inner; ++k) {
    a[k] = conjugate(multiply(x[k], filter[k]));
  }
  x = transform(plan, inner, a, a, b);
  for (size_t k = 0; k < length; ++k)
    a[k] = multiply(conjugate(x[k]), chirp[k]);
  return a;
}

// The first half + 1 bins of a real signal, from the transform of its
// neighbouring pairs taken as complex numbers.
static void unpair(const phasor* paired, const phasor* roots, size_t half,
                   phasor* bins) {
  bins[0] = (phasor){paired[0].re + paired[0].im, 0};
  bins[half] = (phasor){paired[0].re - paired[0].im, 0};
  for (size_t k = 1; k < half; ++k) {
    const phasor mirror = conjugate(paired[half - k]);
    const phasor odd = times_minus_i(subtract(paired[k], mirror));
    bins[k] = scale(add(add(paired[k], mirror), multiply(odd, roots[k])), 0.5);
  }
}

int kiln_rt_fft_roots(const kiln_call* call) {
  const size_t half = (size_t)kiln_call_integer(call, 0);
  phasor* roots = kiln_call_output(call, 0);
  for (size_t k = 0; k < half; ++k) roots[k] = root(k, 2 * half);
  return 0;
}

int kiln_rt_fft(const kiln_call* call) {
  const phasor* signal = kiln_call_input(call, 0);
  const phasor* plan = kiln_call_input(call, 1);
  const int paired = call->input_count > 2;
  const size_t rows = (size_t)kiln_call_integer(call, 0);
  const size_t length = (size_t)kiln_call_integer(call, 1);
  const size_t inner = kiln_fft_inner_length(length);
  phasor* bins = kiln_call_output(call, 0);
  phasor* a = kiln_call_output(call, 1);
  for (size_t row = 0; row < rows; ++row) {
    const phasor* spectrum =
        inner == length ? transform(plan, length, signal, a, a + inner)
                        : convolve(plan, length, inner, signal, a, a + inner);
    if (paired) {
      unpair(spectrum, kiln_call_input(call, 2), length, bins);
    } else {
      __builtin_memcpy(bins, spectrum, length * sizeof *bins);
    }
    signal += length;
    bins += length + (size_t)paired;
  }
  return 0;
}
