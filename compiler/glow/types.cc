#include "compiler/glow/types.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace kiln::glow {
namespace {

std::string_view PlainName(DType dtype) {
  switch (dtype) {
    case DType::kF32:
      return "float";
    case DType::kF16:
      return "float16";
    case DType::kBF16:
      return "bfloat16";
    case DType::kF64:
      return "float64";
    case DType::kU8:
      return "uindex8";
    case DType::kI32:
      return "index32";
    case DType::kI64:
      return "index64";
    default:
      return Info(dtype).name;
  }
}

}  // namespace

ElementType QuantizedType(DType dtype, Schema schema, double min, double max) {
  constexpr double kScaleOfZeros = 0.1;  // any would do, and this is Glow's
  const double lowest = Scalar::Lowest(dtype).ToDouble();
  const double highest = Scalar::Highest(dtype).ToDouble();
  min = std::min(min, 0.0);
  max = std::max(max, 0.0);
  const bool shifted = schema == Schema::kAsymmetric ||
                       (schema == Schema::kSymmetricWithUint8 && min == 0);
  double scale = shifted ? (max - min) / (highest - lowest)
                         : std::max(min / lowest, max / highest);
  if (scale < std::numeric_limits<float>::min()) scale = kScaleOfZeros;
  if (schema == Schema::kSymmetricWithPower2Scale) {
    scale = std::exp2(std::ceil(std::log2(scale)));
  }
  const double offset = shifted && min != -max ? lowest - min / scale : 0;
  return {dtype, Quantization{static_cast<float>(scale),
                              static_cast<int32_t>(std::lround(offset))}};
}

double RealValue(const Quantization& quantization, Scalar level) {
  return quantization.scale * (level.ToDouble() - quantization.offset);
}

std::string TypeText(const ElementType& type, const Shape& shape) {
  const std::string sizes =
      absl::StrCat("<", shape.empty() ? "1" : absl::StrJoin(shape, " x "), ">");
  if (!type.quantization) return absl::StrCat(PlainName(type.dtype), sizes);
  const Quantization& q = *type.quantization;
  return absl::StrFormat("%s[S:%.9f O:%d][%.3f,%.3f]%s", Info(type.dtype).name,
                         q.scale, q.offset,
                         RealValue(q, Scalar::Lowest(type.dtype)),
                         RealValue(q, Scalar::Highest(type.dtype)), sizes);
}

}  // namespace kiln::glow
