// Casts from and to narrow types, as integer arithmetic on their bits.

#include <cmath>
#include <cstdint>
#include <limits>

#include "compiler/math/expand.h"
#include "compiler/math/float_format.h"
#include "compiler/math/functions.h"

namespace kiln::math {
namespace {

using Specials = DTypeInfo::Specials;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

bool IsNarrow(DType type) { return ComputeType(type) != type; }

// Just above the exponent, even in a type that has no sign.
uint64_t SignBit(const DTypeInfo& info) {
  return uint64_t{1} << (info.exponent_bits + info.mantissa_bits);
}

// To f32, which holds every narrow float.
Expr Decode(const Expr& x) {
  const DTypeInfo& info = Info(x.dtype());
  const FloatFormat f(Expr::Float(DType::kF32, 0));
  const Expr bits = Cast(DType::kU32, Bitcast(StorageType(x.dtype()), x));
  const int shift = f.mantissa_bits() - info.mantissa_bits;
  if (info.bias == f.bias() && info.specials == Specials::kIeee)
    return f.FromBits(bits << shift);

  const Expr magnitude = bits & (SignBit(info) - 1);
  const Expr rebiased =
      (magnitude << shift) + ((f.bias() - info.bias) << f.mantissa_bits());
  Expr value = f.FromBits(rebiased);
  const double least_normal = std::ldexp(1.0, 1 - info.bias);
  if (info.mantissa_bits == 0) {  // has no zero and no subnormals
    value = Select(Eq(magnitude, 0), f(least_normal / 2), value);
  } else {
    // Read as a normal number, a subnormal one is too large by a half of what
    // it lacks to be normal.
    const Expr subnormal = MulAdd(value, f(2), f(-least_normal));
    value = Select(Lt(subnormal, value), subnormal, value);
  }
  if (info.specials == Specials::kIeee) {
    const Expr special = Lt(Scalar::Highest(x.dtype()).ToDouble(), value);
    value = Select(
        special,
        f.FromBits(rebiased | f.Bits(std::numeric_limits<double>::infinity())),
        value);
  } else if (info.specials == Specials::kNanAllOnes) {
    value = Select(Eq(magnitude, SignBit(info) - 1), f(kNan), value);
  } else if (info.specials == Specials::kNanNegativeZero) {
    value = Select(Eq(bits, SignBit(info)), f(kNan), value);
  }
  const int sign_position = info.exponent_bits + info.mantissa_bits;
  return f.FromBits(f.Bits(value) |
                    ((bits & SignBit(info)) << (f.bits() - 1 - sign_position)));
}

// From f32 or f64, in one rounding.
Expr Encode(DType type, const Expr& x) {
  const DTypeInfo& info = Info(type);
  const FloatFormat f(x);
  const auto constant = [&](uint64_t bits) {
    return Expr(Scalar{f.bits_type(), bits});
  };
  const Expr magnitude = Abs(x);
  const int shift = f.mantissa_bits() - info.mantissa_bits;
  const Expr rebiased =
      f.Bits(magnitude) -
      (static_cast<uint64_t>(f.bias() - info.bias) << f.mantissa_bits());
  const Expr odd =
      info.mantissa_bits == 0 ? constant(1) : (f.Bits(magnitude) >> shift) & 1;
  Expr code = (rebiased + ((uint64_t{1} << (shift - 1)) - 1) + odd) >> shift;

  const double least_normal = std::ldexp(1.0, 1 - info.bias);
  if (info.mantissa_bits == 0) {
    code = Select(Lt(magnitude, least_normal),
                  Select(Lt(f.Bits(magnitude), f.Bits(0.75 * least_normal)),
                         constant(0), constant(1)),
                  code);
  } else if (info.bias != f.bias()) {
    // The last bit of this sum is worth the least subnormal.
    const double rounder = std::ldexp(least_normal, shift);
    code = Select(Lt(magnitude, least_normal),
                  f.Bits(magnitude + rounder) - f.Bits(rounder), code);
  }
  // The code after the highest number's is infinity or NaN.
  code = Min(code, Scalar::Highest(type).bits +
                       (info.specials == Specials::kNone ? 0 : 1));

  const int sign_position = info.exponent_bits + info.mantissa_bits;
  Expr sign = (f.Bits(x) >> (f.bits() - 1)) << sign_position;
  if (info.specials == Specials::kNanNegativeZero)
    sign = Select(Eq(code, 0), constant(0), sign);
  if (info.specials == Specials::kIeee || info.specials == Specials::kNone) {
    code =
        Select(Ne(x, x), constant(Scalar::FromDouble(type, kNan).bits), code);
  }
  return Bitcast(type, Cast(StorageType(type), code | sign));
}

// A float that rounds to any narrow one as the integer or bool `x` does.
Expr ToFloat(const Expr& x) {
  if (ByteSize(x.dtype()) < 8)
    return Cast(ByteSize(x.dtype()) < 4 ? DType::kF32 : DType::kF64, x);
  // Where f64 lacks bits, the lowest that it has stands for them.
  constexpr uint64_t kLost = 0x7ff;
  const Expr bits = Bitcast(DType::kU64, x);
  const Expr sticky = (bits | ((bits & kLost) + kLost)) & ~kLost;
  const Expr plain = Cast(DType::kF64, x);
  return Select(Lt(Abs(plain), 0x1p53), plain,
                Cast(DType::kF64, Bitcast(x.dtype(), sticky)));
}

}  // namespace

Expr ExpandCast(DType type, const Expr& x) {
  if (x.dtype() == type) return x;
  if (IsNarrow(x.dtype())) {
    return ExpandCast(type, IsFloat(x.dtype())
                                ? Decode(x)
                                : Bitcast(StorageType(x.dtype()), x));
  }
  if (!IsNarrow(type)) return Cast(type, x);
  if (IsFloat(type)) return Encode(type, IsFloat(x.dtype()) ? x : ToFloat(x));
  const int unused = 8 - Info(type).bits;
  return Bitcast(type, (Cast(StorageType(type), x) << unused) >> unused);
}

}  // namespace kiln::math
