#ifndef KILN_RUNTIME_OPS_FFT_H_
#define KILN_RUNTIME_OPS_FFT_H_

#include <stddef.h>

enum { KILN_FFT_LARGEST_RADIX = 31 };

// The length of the transforms that compute one of a positive `length`: itself
// if its prime factors are small, and otherwise a power of two below 4 * length
// in which Bluestein's method does it as a convolution.
static inline size_t kiln_fft_inner_length(size_t length) {
  size_t rest = length;
  for (size_t radix = 2; radix <= KILN_FFT_LARGEST_RADIX; ++radix) {
    while (rest % radix == 0) rest /= radix;
  }
  if (rest == 1) return length;
  size_t power = 1;
  while (power < 2 * length - 1) power *= 2;
  return power;
}

#endif  // KILN_RUNTIME_OPS_FFT_H_
