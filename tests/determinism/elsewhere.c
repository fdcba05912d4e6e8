// Preloaded, this gives a program another date and another C library's math.
#define _GNU_SOURCE

#include <dlfcn.h>
#include <math.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { kSecondsAhead = 400 * 24 * 60 * 60 + 12345 };

int clock_gettime(clockid_t clock, struct timespec* now) {
  const int status = (int)syscall(SYS_clock_gettime, clock, now);
  if (clock == CLOCK_REALTIME) now->tv_sec += kSecondsAhead;
  return status;
}

time_t time(time_t* seconds) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  if (seconds) *seconds = now.tv_sec;
  return now.tv_sec;
}

// Real libraries differ rarely, and in the last bit. This one always does, and
// by enough to show in a float.
#define SKEW(type, name, parameters, arguments) \
  type name parameters {                        \
    __typeof__(&name) real;                     \
    *(void**)&real = dlsym(RTLD_NEXT, #name);   \
    return real arguments * 1.00001f;           \
  }
#define SKEW_UNARY(name)              \
  SKEW(double, name, (double x), (x)) \
  SKEW(float, name##f, (float x), (x))

SKEW_UNARY(atan)
SKEW_UNARY(cbrt)
SKEW_UNARY(cos)
SKEW_UNARY(erf)
SKEW_UNARY(exp)
SKEW_UNARY(exp2)
SKEW_UNARY(expm1)
SKEW_UNARY(log)
SKEW_UNARY(log10)
SKEW_UNARY(log1p)
SKEW_UNARY(log2)
SKEW_UNARY(sin)
SKEW_UNARY(tan)
SKEW_UNARY(tanh)
SKEW(double, pow, (double x, double y), (x, y))
SKEW(float, powf, (float x, float y), (x, y))
