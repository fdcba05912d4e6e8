#include "compiler/importer/ops/cast.h"

#include <cstdint>
#include <limits>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/operators.h"
#include "compiler/importer/ops/string_elements.h"
#include "compiler/support/status.h"

namespace kiln::importer {
namespace {

enum class Rounding : uint8_t { kUp, kDown, kNearest };

// float8e8m0 is a bare exponent, so rounding is a carry into that of an f64.
Expr CastToPowerOfTwo(const Expr& x, Rounding rounding, bool saturate) {
  constexpr int kMantissaBits = std::numeric_limits<double>::digits - 1;
  constexpr int64_t kUnit = int64_t{1} << kMantissaBits;
  constexpr int kBiasDifference = 1023 - 127;
  constexpr int kNan = 0xFF;
  int64_t carry = 0;
  if (rounding == Rounding::kUp) carry = kUnit - 1;
  if (rounding == Rounding::kNearest) carry = kUnit / 2;

  const Expr magnitude = Abs(Cast(DType::kF64, x));
  const Expr clamped = Min(Max(magnitude, 0x1p-127), 0x1p127);
  const Expr code = ((Bitcast(DType::kI64, clamped) + carry) >> kMantissaBits) -
                    kBiasDifference;
  const Expr invalid = saturate ? IsNan(x) : Ne(magnitude, clamped);
  return Bitcast(DType::kF8E8M0,
                 Cast(DType::kU8, Select(invalid, Like(code, kNan), code)));
}

absl::Status CastTo(OpContext& op, DType to) {
  Value x = op.input(0);
  if (x.dtype() == to) return op.SetOutput(0, x);
  if (to == DType::kString) return op.SetOutput(0, FormatNumbers(op.b, x));
  if (x.dtype() == DType::kString) {
    KILN_ASSIGN_OR_RETURN(x, ParseNumbers(op.b, x, to));
  }
  const bool saturate = op.Int("saturate", 1) != 0;
  KILN_ASSIGN_OR_RETURN(
      const Rounding rounding,
      Choice<Rounding>(op, "round_mode", {"up", "down", "nearest"}));
  return op.SetOutput(
      0, MapElements(op.b, to, x, [&](const Expr& element) {
        if (to == DType::kF8E8M0) {
          return CastToPowerOfTwo(element, rounding, saturate);
        }
        const bool is_float8 = IsFloat(to) && Info(to).bits == 8;
        return is_float8 && saturate ? SaturatingCast(to, ToReal(element))
                                     : element;
      }));
}

// The first opset spells the type out.
absl::StatusOr<DType> NamedType(std::string_view name) {
  static constexpr std::pair<std::string_view, DType> kTypes[] = {
      {"BOOL", DType::kBool},  {"INT8", DType::kI8},
      {"INT16", DType::kI16},  {"INT32", DType::kI32},
      {"INT64", DType::kI64},  {"UINT8", DType::kU8},
      {"UINT16", DType::kU16}, {"UINT32", DType::kU32},
      {"UINT64", DType::kU64}, {"FLOAT16", DType::kF16},
      {"FLOAT", DType::kF32},  {"DOUBLE", DType::kF64},
  };
  for (const auto& [spelling, type] : kTypes) {
    if (absl::EqualsIgnoreCase(spelling, name)) return type;
  }
  return Invalid("unknown element type \"", name, "\"");
}

absl::Status LowerCast(OpContext& op) {
  KILN_ASSIGN_OR_RETURN(const DType to, op.opset() < 6
                                            ? NamedType(op.String("to", ""))
                                            : op.Type("to", DType::kF32));
  return CastTo(op, to);
}

absl::Status LowerCastLike(OpContext& op) {
  return CastTo(op, op.input(1).dtype());
}

int StoredBits(DType type) {
  return type == DType::kBool ? 8 : Info(type).bits;
}

absl::Status LowerBitCast(OpContext& op) {
  const Value x = op.input(0);
  KILN_ASSIGN_OR_RETURN(const DType to, op.Type("to", x.dtype()));
  const int width = StoredBits(to);
  if (to == DType::kString || width != StoredBits(x.dtype())) {
    return Invalid("cannot reinterpret ", Info(x.dtype()).name, " as ",
                   Info(to).name);
  }
  // Integer casts keep the low bits, however a narrow type is stored.
  const DType pattern = IntegerType(width, /*is_signed=*/false);
  return op.SetOutput(0, MapElements(op.b, to, x, [&](const Expr& element) {
                        const Expr bits = IsFloat(x.dtype())
                                              ? Bitcast(pattern, element)
                                              : Cast(pattern, element);
                        return IsFloat(to) ? Bitcast(to, bits) : bits;
                      }));
}

}  // namespace

Expr SaturatingCast(DType type, const Expr& x) {
  return Cast(type, Min(Max(x, Scalar::Lowest(type).ToDouble()),
                        Scalar::Highest(type).ToDouble()));
}

absl::Span<const Operator> CastOperators() {
  static constexpr Operator kOperators[] = {
      {"BitCast", LowerBitCast},
      {"Cast", LowerCast},
      {"CastLike", LowerCastLike},
  };
  return kOperators;
}

}  // namespace kiln::importer
