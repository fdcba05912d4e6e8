#ifndef KILN_COMPILER_GLOW_TYPES_H_
#define KILN_COMPILER_GLOW_TYPES_H_

// Glow's element types, and its schemas for quantising.

#include <cstdint>
#include <optional>
#include <string>

#include "compiler/graph/dim.h"
#include "compiler/graph/dtype.h"

namespace kiln::glow {

// An integer q stands for scale * (q - offset).
struct Quantization {
  float scale = 1;
  int32_t offset = 0;
};

struct ElementType {
  DType dtype = DType::kF32;
  std::optional<Quantization> quantization;
};

enum class Schema : uint8_t {
  kAsymmetric,
  kSymmetric,
  kSymmetricWithUint8,  // symmetric, unless no value is negative
  kSymmetricWithPower2Scale,
};

// Covers the range, and zero.
ElementType QuantizedType(DType dtype, Schema schema, double min, double max);

// The real number for an integer of a quantised type.
double RealValue(const Quantization& quantization, Scalar level);

// As Glow prints it: float<1 x 3>, or i8[S:0.500000000 O:0][-64.000,63.500]<2>.
std::string TypeText(const ElementType& type, const Shape& shape);

}  // namespace kiln::glow

#endif  // KILN_COMPILER_GLOW_TYPES_H_
