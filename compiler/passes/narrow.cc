// Stores weights in fewer bytes without changing one of them. A model that was
// trained in half precision is often exported as f32.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/analysis/schedules.h"
#include "compiler/graph/traversal.h"
#include "compiler/interpreter/interpreter.h"
#include "compiler/passes/large_weights.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"
#include "compiler/passes/sensitivity.h"

namespace kiln::passes {
namespace {

using Kernel = Schedule::Kernel;

// `to_bits` gives more than 16 for a weight that the type does not have. These
// loops are several times as fast as the interpreter.
template <typename ToBits>
std::optional<Value> Converted(const Tensor& weights, DType type,
                               ToBits to_bits) {
  constexpr int64_t kBlock = 4096;
  const std::byte* from = weights.data();
  const int64_t size = weights.size();
  std::optional<Tensor> narrow;
  for (int64_t start = 0; start < size; start += kBlock) {
    std::array<float, kBlock> block = {};
    std::array<uint16_t, kBlock> halves;
    const int64_t count = std::min(kBlock, size - start);
    std::memcpy(block.data(), from + 4 * start, 4 * count);
    uint32_t all = 0;
    for (int i = 0; i < kBlock; ++i) {
      const uint32_t bits = to_bits(block[i]);
      all |= bits;
      halves[i] = static_cast<uint16_t>(bits);
    }
    if (all > UINT16_MAX) return std::nullopt;
    if (!narrow) narrow.emplace(type, weights.shape());
    std::memcpy(narrow->mutable_data() + 2 * start, halves.data(), 2 * count);
  }
  return Value(std::move(narrow).value());
}

std::optional<Value> Narrowed(const Value& weights) {
  if (weights.dtype() != DType::kF32) return std::nullopt;
  const auto to_bf16 = [](float x) {
    return std::rotl(std::bit_cast<uint32_t>(x), 16);
  };
  const auto to_f16 = [](float x) {
    // This gives it the exponent of an f16, also if that is subnormal.
    const float scaled = std::abs(x) * 0x1p-112F;
    const auto bits = std::bit_cast<uint32_t>(scaled);
    const bool is_exact = bits % (1 << 13) == 0 && bits < 0x7c00 << 13 &&
                          scaled * 0x1p112F == std::abs(x);
    return is_exact ? std::bit_cast<uint32_t>(x) >> 31 << 15 | bits >> 13
                    : UINT32_MAX;
  };
  const auto bf16 = Converted(*weights.constant(), DType::kBF16, to_bf16);
  return bf16 ? bf16 : Converted(*weights.constant(), DType::kF16, to_f16);
}

// Half precision for a target that multiplies 16 bits no faster than 32.
std::optional<Value> Rounded(const LargeWeight& entry,
                             const Sensitivity& sensitivity) {
  constexpr float kLeastNormal = 0x1p-14;
  const auto& [weights, readers] = entry;
  // Transformed filters, whose errors Winograd's method magnifies, are a batch.
  if (weights.dtype() != DType::kF32 ||
      !std::ranges::all_of(readers, [&](const Node* node) {
        return Runs(*node, Kernel::kProduct) &&
               MatchProduct(*node)->batch.empty() &&
               !sensitivity.NeedsExactSum(*node);
      })) {
    return std::nullopt;
  }
  int64_t tiny = 0;
  for (int64_t i = 0; i < weights.constant()->size(); ++i) {
    const float size = std::abs(ElementAt<float>(*weights.constant(), i));
    if (size > Scalar::Highest(DType::kF16).ToDouble()) return std::nullopt;
    tiny += size > 0 && size < kLeastNormal ? 1 : 0;
  }
  if (tiny > weights.constant()->size() / 16) return std::nullopt;
  return Folded(Map{Cast(DType::kF16, weights(Axes(weights.shape())))},
                DType::kF16, weights.shape());
}

}  // namespace

void NarrowWeights(Graph& graph, const CostModel& costs, bool rounds) {
  const Sensitivity sensitivity(graph);
  for (const auto& [value, readers] : FindLargeWeights(graph)) {
    std::optional<Value> narrow = Narrowed(value);
    if (!narrow && rounds && !costs.target().Has(kDotI16))
      narrow = Rounded({value, readers}, sensitivity);
    if (!narrow || std::ranges::any_of(readers, [&](const Node* reader) {
          return !costs.ChooseToNarrow(*reader, narrow->dtype());
        })) {
      continue;
    }
    const Expr widened = Cast(DType::kF32, (*narrow)(Axes(value.shape())));
    for (Node* reader : readers) {
      RewriteExprs(*reader, [&](const Expr& expr) {
        return InlineElement(expr, value, widened);
      });
      if (!Runs(*reader, Kernel::kProduct)) continue;
      const ProductForm form = MatchProduct(*reader).value();
      Schedule schedule = ScheduleOf(*reader);
      const ProductInstruction& instruction =
          *FindInstruction(schedule.instruction);
      schedule.format =
          FormatOf(form, SplitOperands(form, instruction).value());
      SetSchedule(*reader, std::move(schedule));
    }
  }
}

}  // namespace kiln::passes
