#include "compiler/glow/kinds.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/algorithm/container.h"

namespace kiln::glow {
namespace {

// Operators, and kinds that are not spelled like them. The usual one is first.
constexpr std::pair<std::string_view, std::string_view> kKinds[] = {
    {"AveragePool", "AvgPool"},
    {"Conv", "Convolution"},
    {"Conv", "Convolution3D"},
    {"Flatten", "Reshape"},
    {"GRU", "FullyConnected"},
    {"Gemm", "FullyConnected"},
    {"Gemm", "MatMul"},
    {"GlobalAveragePool", "AvgPool"},
    {"GlobalMaxPool", "MaxPool"},
    {"LRN", "LocalResponseNormalization"},
    {"LSTM", "FullyConnected"},
    {"LogSoftmax", "LogSoftMax"},
    {"MatMul", "MatMul"},
    {"MatMul", "BatchMatMul"},
    {"MatMul", "FullyConnected"},
    {"RNN", "FullyConnected"},
    {"ReduceMean", "BatchedReduceMean"},
    {"ReduceSum", "BatchedReduceAdd"},
    {"Softmax", "SoftMax"},
    {"Squeeze", "Reshape"},
    {"Sum", "Add"},
    {"Unsqueeze", "Reshape"}};

}  // namespace

std::string_view KindOf(const Origin& origin) {
  for (const auto& [op_type, kind] : kKinds) {
    if (op_type == origin.op_type) return kind;
  }
  return origin.op_type;
}

bool IsOfAnyKind(const Origin& origin, absl::Span<const std::string> kinds) {
  const std::string_view op_type = origin.op_type;
  return absl::c_any_of(kinds, [&](std::string_view kind) {
    return kind == op_type ||
           absl::c_linear_search(kKinds, std::pair(op_type, kind));
  });
}

}  // namespace kiln::glow
