#include "compiler/graph/lanes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/graph/dim_internal.h"
#include "compiler/graph/dtype.h"
#include "compiler/graph/scalar_op.h"
#include "compiler/support/check.h"

namespace kiln {
namespace {

template <typename T>
struct FloatCodec {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  T Decode(Lane lane) const {
    return std::bit_cast<T>(static_cast<Bits>(lane));
  }
  Lane Encode(T value) const { return std::bit_cast<Bits>(value); }
};

// Integers of every width are computed in 64 bits.
template <typename T>
struct IntegerCodec {
  int unused_bits;
  T Decode(Lane lane) const {
    return static_cast<T>(lane << unused_bits) >> unused_bits;
  }
  Lane Encode(Lane value) const { return value << unused_bits >> unused_bits; }
};

template <typename Codec, typename Function>
void Run(Codec codec, Lanes lanes, Function function) {
  using T = decltype(codec.Decode(0));
  const auto encode = [codec](auto value) -> Lane {
    if constexpr (std::is_same_v<decltype(value), bool>) {
      return value ? 1 : 0;
    } else {
      return codec.Encode(value);
    }
  };
  for (int64_t i = 0; i < lanes.count; ++i) {
    const T a = codec.Decode(lanes.a[i]);
    if constexpr (std::is_invocable_v<Function, T>) {
      lanes.result[i] = encode(function(a));
    } else if constexpr (std::is_invocable_v<Function, T, T>) {
      lanes.result[i] = encode(function(a, codec.Decode(lanes.b[i])));
    } else {
      lanes.result[i] = encode(
          function(a, codec.Decode(lanes.b[i]), codec.Decode(lanes.c[i])));
    }
  }
}

template <typename Codec>
void Compare(Op op, Codec codec, const Lanes& lanes) {
  using T = decltype(codec.Decode(0));
  switch (op) {
    case Op::kEq:
      return Run(codec, lanes, [](T a, T b) { return a == b; });
    case Op::kNe:
      return Run(codec, lanes, [](T a, T b) { return a != b; });
    case Op::kLt:
      return Run(codec, lanes, [](T a, T b) { return a < b; });
    case Op::kLe:
      return Run(codec, lanes, [](T a, T b) { return a <= b; });
    default:
      KILN_BUG("an operation on a type that does not have it");
  }
}

double ApplyInDouble(Op op, double x) {
  switch (op) {
    case Op::kSqrt:
      return std::sqrt(x);
    case Op::kFloor:
      return std::floor(x);
    case Op::kCeil:
      return std::ceil(x);
    case Op::kRound:
      return std::nearbyint(x);
    case Op::kExp:
      return std::exp(x);
    case Op::kExpm1:
      return std::expm1(x);
    case Op::kLog:
      return std::log(x);
    case Op::kLog1p:
      return std::log1p(x);
    case Op::kTanh:
      return std::tanh(x);
    case Op::kErf:
      return std::erf(x);
    case Op::kSigmoid:
      return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x));
    case Op::kSin:
      return std::sin(x);
    case Op::kCos:
      return std::cos(x);
    case Op::kAtan:
      return std::atan(x);
    default:
      KILN_BUG("an operation on a type that does not have it");
  }
}

template <typename T>
void ApplyToFloats(Op op, const Lanes& lanes) {
  const auto run = [&](auto function) {
    Run(FloatCodec<T>(), lanes, function);
  };
  if (IsComparison(op)) return Compare(op, FloatCodec<T>(), lanes);
  switch (op) {
    case Op::kNeg:
      return run([](T a) { return -a; });
    case Op::kAbs:
      return run([](T a) { return std::fabs(a); });
    case Op::kAdd:
      return run([](T a, T b) { return a + b; });
    case Op::kSub:
      return run([](T a, T b) { return a - b; });
    case Op::kMul:
      return run([](T a, T b) { return a * b; });
    case Op::kDiv:
      return run([](T a, T b) { return a / b; });
    case Op::kRem:
      return run([](T a, T b) { return std::fmod(a, b); });
    case Op::kMin:
      return run([](T a, T b) {
        return std::isnan(a) || a < b || (a == b && std::signbit(a)) ? a : b;
      });
    case Op::kMax:
      return run([](T a, T b) {
        return std::isnan(a) || a > b || (a == b && std::signbit(b)) ? a : b;
      });
    case Op::kMulAdd:
      return run([](T a, T b, T c) { return std::fma(a, b, c); });
    case Op::kPow:
      return run(
          [](double a, double b) { return static_cast<T>(std::pow(a, b)); });
    default:
      return run([op](T a) { return static_cast<T>(ApplyInDouble(op, a)); });
  }
}

template <typename T>
bool IsMinusOne(T value) {
  return std::is_signed_v<T> && value == static_cast<T>(-1);
}

template <typename T>
void ApplyToIntegers(Op op, int bits, const Lanes& lanes) {
  const IntegerCodec<T> codec{64 - bits};
  const auto run = [&](auto function) { Run(codec, lanes, function); };
  const auto wrap = [&](auto function) {
    Run(IntegerCodec<Lane>{64 - bits}, lanes, function);
  };
  switch (op) {
    case Op::kNeg:
      return wrap([](Lane a) { return -a; });
    case Op::kNot:
      return wrap([](Lane a) { return ~a; });
    case Op::kAdd:
      return wrap([](Lane a, Lane b) { return a + b; });
    case Op::kSub:
      return wrap([](Lane a, Lane b) { return a - b; });
    case Op::kMul:
      return wrap([](Lane a, Lane b) { return a * b; });
    case Op::kAnd:
      return wrap([](Lane a, Lane b) { return a & b; });
    case Op::kOr:
      return wrap([](Lane a, Lane b) { return a | b; });
    case Op::kXor:
      return wrap([](Lane a, Lane b) { return a ^ b; });
    case Op::kMulAdd:
      return wrap([](Lane a, Lane b, Lane c) { return (a * b) + c; });
    case Op::kShl:
      return wrap([](Lane a, Lane b) { return b < 64 ? a << b : 0; });
    case Op::kShr:
      return run([](T a, Lane b) { return b < 64 ? a >> b : a >> 63 >> 1; });
    case Op::kAbs:
      return run([](T a) -> Lane { return a > 0 ? a : -static_cast<Lane>(a); });
    case Op::kMin:
      return run([](T a, T b) { return std::min(a, b); });
    case Op::kMax:
      return run([](T a, T b) { return std::max(a, b); });
    case Op::kDiv:
      return run([](T a, T b) -> Lane {
        if (IsMinusOne(b)) return -static_cast<Lane>(a);
        return b == 0 ? 0 : a / b;
      });
    case Op::kRem:
      return run([](T a, T b) { return b == 0 || IsMinusOne(b) ? 0 : a % b; });
    default:
      return Compare(op, codec, lanes);
  }
}

Scalar CastScalar(Scalar value, DType to) {
  if (IsFloat(value.dtype)) return Scalar::FromDouble(to, value.ToDouble());
  if (value.dtype == DType::kU64 && IsFloat(to) && value.ToInt() < 0) {
    // Halving with a sticky last bit rounds as the whole number would.
    const auto half =
        static_cast<int64_t>((value.bits >> 1) | (value.bits & 1));
    return Scalar::FromDouble(to, 2 * Scalar::FromInt(to, half).ToDouble());
  }
  return Scalar::FromInt(to, value.ToInt());
}

// Every value of a float narrower than f32, as f32.
const uint32_t* WideningTable(DType type) {
  static auto* tables = new absl::flat_hash_map<DType, std::vector<uint32_t>>;
  std::vector<uint32_t>& table = (*tables)[type];
  while (table.size() < size_t{1} << (8 * ByteSize(type))) {
    table.push_back(CastScalar({type, table.size()}, DType::kF32).bits);
  }
  return table.data();
}

}  // namespace

int Arity(Op op) {
  if (op == Op::kGuard || op == Op::kSelect || op == Op::kMulAdd) return 3;
  return (op >= Op::kAdd && op <= Op::kLe) || op == Op::kPow ? 2 : 1;
}

bool IsDefinedOn(Op op, DType type) {
  if (type == DType::kString) return op == Op::kEq || op == Op::kNe;
  if (IsTranscendental(op) || op == Op::kSqrt) return IsFloat(type);
  if (op == Op::kNot || (op >= Op::kAnd && op <= Op::kShr)) {
    return !IsFloat(type);
  }
  return true;
}

void ApplyToLanes(Op op, DType type, const Lanes& lanes) {
  if (type == DType::kF32) return ApplyToFloats<float>(op, lanes);
  if (type == DType::kF64) return ApplyToFloats<double>(op, lanes);
  if (IsSignedInteger(type)) {
    return ApplyToIntegers<int64_t>(op, Info(type).bits, lanes);
  }
  if (type != DType::kBool) {
    return ApplyToIntegers<uint64_t>(op, Info(type).bits, lanes);
  }
  ApplyToIntegers<uint64_t>(op == Op::kAdd ? Op::kOr : op, 1, lanes);
}

void CastLanes(DType from, DType to, const Lanes& lanes) {
  const auto convert = [lanes](auto function) {
    for (int64_t i = 0; i < lanes.count; ++i) {
      lanes.result[i] = function(lanes.a[i]);
    }
  };
  const IntegerCodec<int64_t> source{
      IsSignedInteger(from) ? 64 - (8 * ByteSize(from)) : 0};
  const FloatCodec<float> single;
  const FloatCodec<double> wide;
  if (from == to) {
    convert([](Lane a) { return a; });
  } else if (!IsFloat(from) && IsInteger(to) && Info(to).bits >= 8) {
    const IntegerCodec<Lane> target{64 - Info(to).bits};
    convert([=](Lane a) { return target.Encode(source.Decode(a)); });
  } else if (!IsFloat(from) && from != DType::kU64 && to == DType::kF32) {
    convert([=](Lane a) {
      return single.Encode(static_cast<float>(source.Decode(a)));
    });
  } else if (IsFloat(from) && ByteSize(from) < 4 && to == DType::kF32) {
    convert([table = WideningTable(from)](Lane a) { return table[a]; });
  } else if (from == DType::kF32 && to == DType::kF64) {
    convert([=](Lane a) { return wide.Encode(single.Decode(a)); });
  } else if (from == DType::kF64 && to == DType::kF32) {
    convert([=](Lane a) {
      return single.Encode(static_cast<float>(wide.Decode(a)));
    });
  } else {
    convert([=](Lane a) { return CastScalar({from, a}, to).bits; });
  }
}

void FloorDivideLanes(const Lanes& lanes) {
  Run(IntegerCodec<int64_t>{0}, lanes, [](int64_t a, int64_t b) {
    if (b > 0 && (b & (b - 1)) == 0) {
      return a >> std::countr_zero(static_cast<Lane>(b));
    }
    return dim_internal::FloorDivide(a, b);
  });
}

}  // namespace kiln
