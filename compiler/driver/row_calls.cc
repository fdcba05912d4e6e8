#include "compiler/driver/row_calls.h"

#include <algorithm>
#include <string_view>

namespace kiln {
namespace {

// Each has what kiln_invoke_rows asks for.
struct RowFunction {
  std::string_view name;
  int64_t work;  // of a row, for each unit of the second integer
  int64_t rows_per_task = 1;
};

constexpr RowFunction kFunctions[] = {
    {"couple_pairs", 1024},   {"determinant", 256}, {"fft", 256},
    {"invert", 512},          {"least_keys", 32},   {"suppress_boxes", 64},
    {"walk_forest", 256, 32},
};

}  // namespace

std::optional<RowCall> MatchRowCall(const Node& node) {
  const RuntimeCall& call = *node.As<RuntimeCall>();
  const auto* function =
      std::ranges::find(kFunctions, call.function, &RowFunction::name);
  if (call.kind != RuntimeCall::Kind::kLibrary ||
      function == std::end(kFunctions) ||
      call.integers[0].upper() <= function->rows_per_task) {
    return std::nullopt;
  }
  const Dim rows = call.integers[0];
  const Dim scratch = node.outputs.size() > 1 ? node.outputs[1].byte_size() : 0;
  // That would have to come from the heap.
  if (scratch.has_runtime_symbols()) return std::nullopt;
  const auto row_bytes = [&](const Value& value) {
    return FloorDiv(value.byte_size(), Max(rows, 1));
  };
  return RowCall{CeilDiv(rows, function->rows_per_task),
                 rows * call.integers[1] * function->work,
                 function->rows_per_task,
                 row_bytes(call.inputs[0]),
                 row_bytes(node.outputs[0]),
                 scratch};
}

}  // namespace kiln
