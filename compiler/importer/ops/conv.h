#ifndef KILN_COMPILER_IMPORTER_OPS_CONV_H_
#define KILN_COMPILER_IMPORTER_OPS_CONV_H_

#include <cstdint>

#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/product.h"
#include "compiler/importer/ops/window.h"
#include "compiler/support/status.h"

namespace kiln::importer {

// Convolves [N, C, spatial...] with [M, C / group, kernel...] as the node's
// attributes say. The result is channels-last, in the input's sum type.
absl::StatusOr<Value> Convolve(OpContext& op, const Factor& input,
                               const Factor& weights);

// The same, for operands that have been checked against the window.
Value ConvolveWindow(GraphBuilder& b, const Factor& input,
                     const Factor& weights, int64_t groups,
                     const Window& window);

// The number of groups, checked against the channels and the filters.
absl::StatusOr<int64_t> CheckGroups(OpContext& op, const Value& x,
                                    const Value& weights);

// Adds a bias, unless it is null, to a channels-last sum, and gives it ONNX's
// layout.
absl::StatusOr<Value> FinishConvolution(OpContext& op, DType dtype,
                                        const Value& sum, const Value& bias);

// The spatial dimensions of the weights, checked against kernel_shape.
absl::StatusOr<Shape> KernelShape(OpContext& op, const Value& weights);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_CONV_H_
