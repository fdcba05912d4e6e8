// Stores weights in fewer bytes without changing one of them. A model that was
// trained in half precision is often exported as f32, and one whose embedding
// is also its last layer holds that twice.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/analysis/access.h"
#include "compiler/analysis/schedules.h"
#include "compiler/graph/traversal.h"
#include "compiler/interpreter/interpreter.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"
#include "compiler/passes/sensitivity.h"

namespace kiln::passes {
namespace {

using Kernel = Schedule::Kernel;

constexpr int64_t kFewestElements = 8192;

// Whether a kernel can widen what it loads here at little cost.
bool IsWeightLoad(const Node& node, const Expr& load) {
  if (Runs(node, Kernel::kProduct)) {
    return MatchProduct(node)->right == load &&
           (ScheduleOf(node).instruction == kMultiplyAdd.name ||
            ScheduleOf(node).decoding != Schedule::Decoding::kRegisters) &&
           load.dtype() == DType::kF32;
  }
  const Reduce* reduce = node.As<Reduce>();
  if (reduce != nullptr && reduce->direct)
    return std::ranges::count(Loads(reduce->direct), load) > 0;
  return Runs(node, Kernel::kWinogradWeights) ||
         (node.As<Map>() != nullptr && !IsView(load));
}

// The large constants that only products and lookups read, with their readers.
class Weights {
 public:
  using Entry = std::pair<Value, std::vector<Node*>>;

  explicit Weights(Graph& graph) { Add(graph.body); }

  std::vector<Entry> all() const {
    std::vector<Entry> entries = entries_;
    std::erase_if(entries, [&](const Entry& entry) {
      return others_.contains(entry.first);
    });
    return entries;
  }

 private:
  void Add(Region& region) {
    others_.insert(region.results.begin(), region.results.end());
    for (Node& node : region.nodes) {
      for (Region* inner : Regions(node)) Add(*inner);
      if (node.As<Tiled>() != nullptr || node.As<If>() != nullptr) continue;
      if (const While* loop = node.As<While>()) {
        others_.insert(loop->initial.begin(), loop->initial.end());
        continue;
      }
      for (const Value& input : Inputs(node)) {
        if (input.constant() != nullptr &&
            input.constant()->size() >= kFewestElements) {
          Add(node, input);
        }
      }
    }
  }

  void Add(Node& node, const Value& value) {
    const std::vector<Expr> loads = NodeLoads(node, value);
    if (loads.empty() || !std::ranges::all_of(loads, [&](const Expr& load) {
          return IsWeightLoad(node, load);
        })) {
      others_.insert(value);
    }
    const auto [position, added] =
        positions_.try_emplace(value, entries_.size());
    if (added) entries_.push_back({value, {}});
    entries_[position->second].second.push_back(&node);
  }

  std::vector<Entry> entries_;
  absl::flat_hash_map<Value, size_t> positions_;
  absl::flat_hash_set<Value> others_;
};

void Redirect(Node& node, const Value& value,
              absl::FunctionRef<Expr(const Expr&)> replacement) {
  RewriteExprs(node, [&](const Expr& root) {
    return Rewrite(root, [&](const Expr& e) {
      return e.op() == Op::kLoad && e.source() == value ? replacement(e) : e;
    });
  });
}

// Whether `panels` are those of the transpose of `table`.
bool HoldsTransposed(const Tensor& panels, const Tensor& table) {
  if (panels.dtype() != table.dtype() || panels.shape().size() != 3)
    return false;
  const int64_t rows = table.shape()[0];
  const int64_t depth = table.shape()[1];
  const int64_t width = panels.shape()[2];
  if (panels.shape()[0] != (rows + width - 1) / width ||
      panels.shape()[1] != depth)
    return false;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t column = row / width * depth * width + row % width;
    for (int64_t k = 0; k < depth; ++k) {
      if (ElementAt<uint32_t>(table, row * depth + k) !=
          ElementAt<uint32_t>(panels, column + k * width)) {
        return false;
      }
    }
  }
  return true;
}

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
std::optional<Value> Rounded(const Weights::Entry& entry,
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

void ShareTables(Graph& graph, const CostModel&) {
  const std::vector<Weights::Entry> all = Weights(graph).all();
  for (const auto& [table, readers] : all) {
    if (table.rank() != 2 || table.dtype() != DType::kF32 ||
        std::ranges::any_of(
            readers, [](const Node* node) { return IsPrepared(*node); })) {
      continue;
    }
    const auto twin =
        std::ranges::find_if(all, [&](const Weights::Entry& entry) {
          return HoldsTransposed(*entry.first.constant(), *table.constant());
        });
    if (twin == all.end()) continue;
    const Value& panels = twin->first;
    for (Node* reader : readers) {
      Redirect(*reader, table, [&](const Expr& load) {
        const Expr width = panels.dim(2);
        return panels(load.operand(0) / width, load.operand(1),
                      load.operand(0) % width);
      });
    }
  }
}

void NarrowWeights(Graph& graph, const CostModel& costs, bool rounds) {
  const Sensitivity sensitivity(graph);
  for (const auto& [value, readers] : Weights(graph).all()) {
    std::optional<Value> narrow = Narrowed(value);
    if (!narrow && rounds && !costs.target().Has(kDotI16))
      narrow = Rounded({value, readers}, sensitivity);
    if (!narrow || std::ranges::any_of(readers, [&](const Node* reader) {
          return !costs.ChooseToNarrow(*reader, narrow->dtype());
        })) {
      continue;
    }
    for (Node* reader : readers) {
      Redirect(*reader, value, [&](const Expr& load) {
        return Cast(DType::kF32, Load(*narrow, load.operands()));
      });
      if (!Runs(*reader, Kernel::kProduct)) continue;
      const ProductForm form = MatchProduct(*reader).value();
      Schedule schedule = ScheduleOf(*reader);
      schedule.format =
          FormatOf(form, SplitOperands(form, kMultiplyAdd).value());
      SetSchedule(*reader, std::move(schedule));
    }
  }
}

}  // namespace kiln::passes
