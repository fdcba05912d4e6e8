#include <cmath>
#include <cstddef>
#include <numbers>
#include <vector>

#include "compiler/math/coefficients.h"
#include "compiler/math/double_word.h"
#include "compiler/math/float_format.h"
#include "compiler/math/functions.h"

namespace kiln::math {
namespace {

// An angle, modulo a turn. Multiplying by 1 / (2 pi) a short digit at a time is
// exact, so whole turns drop out without error however large the angle is.
struct Angle {
  Expr quarters;  // a small whole number
  Expr radians;   // within pi / 4 of 0
};

// The value of a 1 in a digit, in turns.
double DigitWeight(int position) {
  return std::ldexp(1.0, -kTurnDigitBits * (position + 1));
}

Expr WithoutTurns(const Expr& turns) { return turns - Round(turns); }

Angle ReduceF32(const Expr& x) {
  constexpr int kDigits = 7;  // 128 bits of exponent, and 54 more
  const Expr wide = Cast(DType::kF64, x);
  Expr turns = Like(wide, 0.0);
  for (int i = 0; i < kDigits; ++i) {
    turns = MulAdd(wide, Like(wide, kTurnDigits[i] * DigitWeight(i)), turns);
    if (i < kDigits - 1) turns = WithoutTurns(turns);
  }
  const Expr quarters = Round(turns * 4.0);
  return {Cast(DType::kF32, quarters),
          Cast(DType::kF32, MulAdd(quarters, Like(wide, -0.25), turns) *
                                (2 * std::numbers::pi))};
}

Angle ReduceF64(Expr x) {
  constexpr int kDigits = 8;
  constexpr int kDigitsWithTurns = 4;
  const FloatFormat f(x);
  // The leading digits give a large angle only whole turns: skip them, until
  // the angle is below 2^79.
  std::vector<Expr> digits;
  for (const double digit : kTurnDigits) digits.push_back(f(digit));
  for (int skip = 32; skip > 0; skip /= 2) {
    const Expr large =
        Le(std::ldexp(1.0, 53 + (kTurnDigitBits * skip)), Abs(x));
    x = Select(large, x * std::ldexp(1.0, -kTurnDigitBits * skip), x);
    for (size_t i = 0; i + skip < digits.size(); ++i)
      digits[i] = Select(large, digits[i + skip], digits[i]);
  }

  const DoubleWord parts = Split(x);
  Expr quarters = f(-0.0);
  DoubleWord rest = {f(-0.0), f(-0.0)};
  for (int i = 0; i < kDigits; ++i) {
    for (const Expr& part : {parts.high, parts.low}) {
      const Expr turns = part * (digits[i] * DigitWeight(i));
      rest =
          rest + DoubleWord{i < kDigitsWithTurns ? WithoutTurns(turns) : turns,
                            f(-0.0)};
      if (i < kDigitsWithTurns) {
        const Expr whole = Round(rest.high * 4.0);
        quarters = quarters + whole;
        rest.high = MulAdd(whole, f(-0.25), rest.high);
      }
    }
  }
  return {quarters, (rest.high + rest.low) * (2 * std::numbers::pi)};
}

// sin(x + shift * pi / 2)
Expr ShiftedSin(const Expr& x, int shift) {
  const FloatFormat f(x);
  const Angle angle = x.dtype() == DType::kF32 ? ReduceF32(x) : ReduceF64(x);
  const Expr r = Select(Lt(Abs(x), std::numbers::pi / 4), x, angle.radians);
  const Expr z = r * r;
  const Expr sin = MulAdd(r * z, f.Polynomial(z, kSinF32, kSinF64), r);
  const Expr cos = MulAdd(z, f.Polynomial(z, kCosF32, kCosF64), f(1));
  const Expr quadrant = f.Bits(angle.quarters + (f.rounder() + shift));
  const Expr sign = (quadrant << (f.bits() - 2)) & f.sign_bit();
  return f.FromBits(f.Bits(Select(Eq(quadrant & 1, 0), sin, cos)) ^ sign);
}

}  // namespace

Expr ExpandSin(const Expr& x) {
  return Select(Eq(x, 0.0), x, ShiftedSin(x, 0));
}

Expr ExpandCos(const Expr& x) { return ShiftedSin(x, 1); }

Expr ExpandAtan(const Expr& x) {
  const FloatFormat f(x);
  const Expr steep = Lt(1.0, Abs(x));
  const Expr t = Select(steep, 1.0 / Abs(x), Abs(x));
  const Expr z = t * t;
  const Expr angle = MulAdd(t * z, f.Polynomial(z, kAtanF32, kAtanF64), t);
  return f.WithSignOf(x, Select(steep, std::numbers::pi / 2 - angle, angle));
}

}  // namespace kiln::math
