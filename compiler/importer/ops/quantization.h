#ifndef KILN_COMPILER_IMPORTER_OPS_QUANTIZATION_H_
#define KILN_COMPILER_IMPORTER_OPS_QUANTIZATION_H_

#include <cstdint>

#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/support/status.h"

namespace kiln::importer {

// `steps`, a real number divided by its scale, in a quantised type. The zero
// point may be null.
Expr Quantize(DType type, const Expr& steps, const Expr& zero_point);
// The reverse, in f32.
Expr Dequantize(const Expr& x, const Expr& scale, const Expr& zero_point);

// The scales and zero points that go with a tensor.
class Quantization {
 public:
  // One of each for the whole tensor, for each position along `axis` or, given
  // a block size, for each block along it. The zero point may be null.
  static absl::StatusOr<Quantization> Create(OpContext& op, const Shape& shape,
                                             const Value& scale,
                                             const Value& zero_point,
                                             int64_t axis = 0,
                                             int64_t block_size = 0);

  Expr Scale(const Index& i) const { return At(scale_, i); }
  Expr ZeroPoint(const Index& i) const { return At(zero_point_, i); }
  Value Dequantized(GraphBuilder& b, DType dtype, const Value& x) const;

 private:
  Expr At(const Value& parameter, const Index& i) const;

  Shape shape_;  // in blocks
  Value scale_;  // both broadcast to the shape
  Value zero_point_;
  int axis_ = 0;
  int64_t block_size_ = 0;
};

// A parameter that has one element, or one for each position along `axis`,
// shaped to broadcast to `shape`. A null one stays null.
absl::StatusOr<Value> AlongAxis(OpContext& op, const Value& parameter,
                                const Shape& shape, int64_t axis);

// A scale and a zero point may be null where an operator has none.
struct Quantized {
  Value value;
  Value scale;
  Value zero_point;
};

// Three inputs in a row, from `first`.
Quantized QuantizedInput(const OpContext& op, int first);
// In u8, over the range of its own elements.
Quantized QuantizeDynamically(GraphBuilder& b, const Value& x);

// The product of two quantised tensors, before it is scaled.
struct IntegerSums {
  Value sums;
  Value scale;  // f32, and broadcasts to the sums; null if the factors had none
};

// A matrix product with parameters for the whole factor, or for each row on the
// left and each column on the right.
absl::StatusOr<IntegerSums> QuantizedProduct(OpContext& op,
                                             const Quantized& left,
                                             const Quantized& right);

// Adds an integer bias, unless it is null.
absl::StatusOr<Value> AddIntegerBias(OpContext& op, const Value& sums,
                                     const Value& bias);
// To the scale and zero point that are the inputs from `first`.
absl::StatusOr<Value> Requantize(OpContext& op, const IntegerSums& product,
                                 int first);
// To real numbers, plus a bias unless it is null.
absl::StatusOr<Value> Rescale(OpContext& op, DType dtype,
                              const IntegerSums& product, const Value& bias);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_QUANTIZATION_H_
