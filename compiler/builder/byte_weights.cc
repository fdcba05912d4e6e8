#include "compiler/builder/byte_weights.h"

#include <algorithm>

#include "compiler/graph/traversal.h"

namespace kiln {

bool DequantizesWeights(const Node& node) {
  const Map* map = node.As<Map>();
  if (map == nullptr || map->body.op() != Op::kMul ||
      map->body.dtype() != DType::kF32 || node.output().rank() < 2) {
    return false;
  }
  return std::ranges::any_of(Inputs(node), [&](const Value& input) {
    return input.constant() != nullptr &&
           (input.dtype() == DType::kI8 || input.dtype() == DType::kU8) &&
           input.shape() == node.output().shape();
  });
}

}  // namespace kiln
