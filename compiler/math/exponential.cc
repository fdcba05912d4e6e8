// The exponential, the logarithm, and the functions made from them.

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <numbers>
#include <optional>

#include "compiler/math/coefficients.h"
#include "compiler/math/double_word.h"
#include "compiler/math/float_format.h"
#include "compiler/math/functions.h"

namespace kiln::math {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// ln 2 in two parts. The first is so short that its product with any exponent
// is exact.
double Ln2High(const FloatFormat& f) {
  return f.Pick(0x1.62e4p-1, 0x1.62e42feep-1);
}
double Ln2Low(const FloatFormat& f) {
  return f.Pick(0x1.7f7d1cf79abcap-20, 0x1.a39ef35793c76p-33);
}

// Keeps NaN.
Expr Clamp(const Expr& x, double low, double high) {
  return Min(Max(x, low), high);
}

// The integer n nearest to x / unit, and 2^(n + offset).
struct Exponent {
  Expr n;
  Expr power;
};

Exponent NearestExponent(const Expr& x, double unit, int offset = 0) {
  const FloatFormat f(x);
  const Expr rounder = f(f.rounder() + f.bias() + offset);
  const Expr sum = MulAdd(x, f(1 / unit), rounder);
  return {sum - rounder, f.FromBits(f.Bits(sum) << f.mantissa_bits())};
}

// x - n * multiple * ln 2
Expr Reduce(const Expr& x, const Expr& n, double multiple) {
  const FloatFormat f(x);
  return MulAdd(n, f(-multiple * Ln2Low(f)),
                MulAdd(n, f(-multiple * Ln2High(f)), x));
}

// x = 2^exponent * (1 + fraction), with 1 + fraction between sqrt(1/2) and
// sqrt(2), for a positive and finite x.
struct Decomposed {
  Expr exponent;
  Expr fraction;
};

Decomposed Decompose(const Expr& x) {
  const FloatFormat f(x);
  const int width = f.mantissa_bits();
  const Expr subnormal = Lt(x, std::ldexp(1.0, 1 - f.bias()));
  const Expr lowest = f.Bits(std::numbers::sqrt2 / 2);
  const Expr bits = f.Bits(Select(subnormal, x * std::ldexp(1.0, width), x)) +
                    (f.Bits(1.0) - lowest);
  const double zero = f.rounder() + f.bias();
  return {f.FromBits((bits >> width) | f.Bits(f.rounder())) -
              Select(subnormal, f(zero + width), f(zero)),
          f.FromBits((bits & ((uint64_t{1} << width) - 1)) + lowest) - 1.0};
}

// `log`, unless x is not positive and finite.
Expr WithLogLimits(const Expr& x, const Expr& log) {
  const FloatFormat f(x);
  return Select(Lt(0.0, x), Select(Lt(x, kInfinity), log, x),
                Select(Eq(x, 0.0), f(-kInfinity), f(kNan)));
}

// log x + small
Expr LogPlus(const Expr& x, const Expr& small) {
  const FloatFormat f(x);
  const auto [exponent, fraction] = Decompose(x);
  // log(1 + fraction) = 2 atanh s, and 2 s = fraction - s * fraction.
  const Expr s = fraction / (fraction + 2.0);
  const Expr z = s * s;
  const Expr correction =
      MulAdd(s, MulAdd(z, f.Polynomial(z, kLogF32, kLogF64), -fraction),
             MulAdd(exponent, f(Ln2Low(f)), small));
  return WithLogLimits(x,
                       MulAdd(exponent, f(Ln2High(f)), fraction + correction));
}

// Of an f64, to about 64 bits.
DoubleWord PreciseLog(const Expr& x) {
  const FloatFormat f(x);
  const auto [exponent, fraction] = Decompose(x);
  const DoubleWord divisor = ExactSum(f(2), fraction);
  const Expr quotient = fraction / divisor.high;
  const DoubleWord back = divisor * DoubleWord{quotient, f(0)};
  const DoubleWord s = {quotient,
                        ((fraction - back.high) - back.low) / divisor.high};
  const DoubleWord z = s * s;
  const DoubleWord two_thirds = {f(2.0 / 3), f(0x1p-53 / 3)};
  const DoubleWord tail =
      two_thirds +
      DoubleWord{z.high * f.Polynomial(z.high, {}, kPreciseLogF64), f(0)};
  const DoubleWord sum =
      DoubleWord{exponent * Ln2High(f), exponent * Ln2Low(f)} +
      (DoubleWord{s.high * 2.0, s.low * 2.0} + (s * z * tail));
  const DoubleWord log = ExactSum(sum.high, sum.low);
  return {WithLogLimits(x, log.high), log.low};
}

// Of an f64, rounded so nearly correctly that exact powers come out exact.
Expr PreciseExp(const DoubleWord& x) {
  constexpr double kLimit = 750;
  const FloatFormat f(x.high);
  const Expr high = Clamp(x.high, -kLimit, kLimit);
  const Expr low = Select(Lt(Abs(x.high), kLimit), x.low, f(0));
  const Expr n = NearestExponent(high, std::numbers::ln2).n;
  const DoubleWord r =
      ExactSum(MulAdd(n, f(-Ln2High(f)), high), MulAdd(n, f(-Ln2Low(f)), low));
  const DoubleWord head = ExactSum(f(1), r.high);
  const Expr tail = MulAdd(r.high * r.high, f.Polynomial(r.high, {}, kExpm1F64),
                           MulAdd(r.low, head.high, head.low));
  const Exponent half = NearestExponent(n, 2);
  return (head.high + tail) * half.power * NearestExponent(n - half.n, 1).power;
}

// Of f32s, with `x` not negative. It works in f64, but only to 32 bits.
Expr SinglePower(const Expr& x, const Expr& y) {
  const auto wide = [](const Expr& e) { return Cast(DType::kF64, e); };
  const FloatFormat f(wide(x));
  const auto [exponent, fraction] = Decompose(x);
  const Expr s = wide(fraction) / (wide(fraction) + 2.0);
  const Expr z = s * s;
  const Expr log =
      MulAdd(s, MulAdd(z, f.ShallowPolynomial(z, kPowLogF64), f(2)),
             wide(WithLogLimits(x, exponent)) * std::numbers::ln2);
  const Expr product = Clamp(wide(y) * log, -110, 90);
  const auto [n, power] = NearestExponent(product, std::numbers::ln2);
  const Expr r = MulAdd(n, f(-std::numbers::ln2), product);
  const Expr exp = MulAdd(r * r, f.ShallowPolynomial(r, kPowExpF64), r + 1.0);
  return Cast(DType::kF32, exp * power);
}

// Null unless `y` is a small multiple of a quarter.
Expr PowByProducts(const Expr& x, double y) {
  const FloatFormat f(x);
  int roots = 0;
  for (; roots < 2 && y != std::floor(y); ++roots) y *= 2;
  if (y != std::floor(y) || y < -4 || y > (roots == 0 ? 8 : 4)) return {};
  // Unlike sqrt, pow takes -0 to 0 and minus infinity to infinity.
  Expr base = roots == 0 ? x : Select(Eq(x, -kInfinity), f(kInfinity), x + 0.0);
  for (; roots > 0; --roots) base = Sqrt(base);
  if (y < 0) base = 1.0 / base;
  Expr product = f(1);
  for (int n = std::abs(static_cast<int>(y)); n != 0;
       n /= 2, base = base * base) {
    if (n % 2 != 0) product = product * base;
  }
  return product;
}

}  // namespace

// e^x = e^r * 2^n * 2^n. Two factors reach both overflow and the subnormals.
Expr ExpandExp(const Expr& x) {
  const FloatFormat f(x);
  // At the lower limit `power` is 0, so the masked scores of attention do not
  // underflow, which some CPUs are slow at.
  const Expr clamped = Clamp(x, f.Pick(-176.0, -1418.0), f.Pick(90, 711));
  const auto [n, power] = NearestExponent(clamped, 2 * std::numbers::ln2);
  const Expr r = Reduce(clamped, n, 2);
  const Expr tail = f.Polynomial(r, kWideExpF32, kWideExpF64);
  return MulAdd(MulAdd(tail, r, f(1)), r, f(1)) * power * power;
}

Expr ExpandExpm1(const Expr& x) {
  const FloatFormat f(x);
  const Expr clamped = Clamp(x, -40, f.Pick(89, 710));
  // Halved, because 2^n overflows before the result does.
  const auto [n, half_power] = NearestExponent(clamped, std::numbers::ln2, -1);
  const Expr r = Reduce(clamped, n, 1);
  const Expr small = MulAdd(r * r, f.Polynomial(r, kExpm1F32, kExpm1F64), r);
  return Select(Lt(Abs(x), 0x1p-60), x,
                MulAdd(half_power, small, half_power - 0.5) * 2.0);
}

// 1 / (1 + e^-x), with both sides scaled down so that e^-x cannot overflow
// while the result is subnormal.
Expr ExpandSigmoid(const Expr& x) {
  constexpr int kScale = -60;
  const FloatFormat f(x);
  const Expr clamped = Clamp(x, f.Pick(-110, -750), 40);
  const auto [n, power] = NearestExponent(clamped, -std::numbers::ln2, kScale);
  const Expr r = -Reduce(clamped, n, -1);
  const Expr exp =
      MulAdd(MulAdd(f.Polynomial(r, kExpF32, kExpF64), r, f(1)), r, f(1));
  const Expr one = f(std::ldexp(1.0, kScale));
  return one / MulAdd(exp, power, one);
}

// m / (m + 2), where m = e^(2 x) - 1.
Expr ExpandTanh(const Expr& x) {
  const FloatFormat f(x);
  const Expr twice = Clamp(x + x, -40, 40);
  const auto [n, power] = NearestExponent(twice, std::numbers::ln2);
  // One step is enough: where it errs, tanh is flat.
  const Expr r = MulAdd(n, f(-std::numbers::ln2), twice);
  const Expr small = MulAdd(f.Polynomial(r, kExpm1F32, kExpm1F64), r, f(1)) * r;
  const Expr m = MulAdd(power, small, -(1.0 - power));  // keeps the sign of 0
  return m / (m + 2.0);
}

Expr ExpandErf(const Expr& x) {
  const FloatFormat f(x);
  if (x.dtype() == DType::kF32) {
    // odds / (1 + odds) damps the polynomial's error as it nears 1, and never
    // passes it.
    const Expr clamped = Clamp(x, -5, 5);
    const Expr root = f.ShallowPolynomial(Abs(clamped), kErfOddsF32);
    const Expr square = root * root;
    const Expr odds = square * square * clamped;
    return odds / MulAdd(square * square, Abs(clamped), f(1));
  }
  const Expr a = Min(Abs(x), 6.0);
  const Expr z = a * a;
  const Expr erfc =
      ExpandExp(-z) * f.Polynomial((a - 3.0) / (a + 3.0), {}, kScaledErfcF64);
  return f.WithSignOf(
      x, Select(Lt(a, 1.0), MulAdd(a, f.Polynomial(z, {}, kSmallErfF64), a),
                1.0 - erfc));
}

Expr ExpandLog(const Expr& x) { return LogPlus(x, Like(x, -0.0)); }

Expr ExpandLog1p(const Expr& x) {
  const Expr sum = x + 1.0;
  return Select(Eq(sum, 1.0), x, LogPlus(sum, (x - (sum - 1.0)) / sum));
}

Expr ExpandPow(const Expr& x, const Expr& y) {
  if (const std::optional<Scalar> constant = y.AsConstant()) {
    if (Expr product = PowByProducts(x, constant->ToDouble())) return product;
  }
  const FloatFormat f(x);
  const Expr base = Abs(x);
  Expr result = x.dtype() == DType::kF32
                    ? SinglePower(base, y)
                    : PreciseExp(DoubleWord{y, f(0)} * PreciseLog(base));
  result = Select(Eq(base, 1.0) | Eq(y, 0.0), f(1), result);
  const Expr whole = Eq(Round(y), y);
  const Expr odd = whole & Ne(Round(y * 0.5), y * 0.5);
  result = Select(odd, f.WithSignOf(x, result), result);
  return Select(Lt(x, 0.0) & Lt(-kInfinity, x) & Not(whole), f(kNan), result);
}

}  // namespace kiln::math
