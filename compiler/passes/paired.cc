// Gives products an instruction of analysis/paired.h, and scales their weights.

#include "compiler/analysis/paired.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/analysis/access.h"
#include "compiler/analysis/schedules.h"
#include "compiler/analysis/tiles.h"
#include "compiler/graph/traversal.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"
#include "compiler/passes/sensitivity.h"

namespace kiln::passes {
namespace {

// Packed weights: panels, of steps, of columns.
struct Panels {
  float At(int64_t panel, int64_t step, int64_t column) const {
    float weight = 0;
    std::memcpy(&weight, data + 4 * ((panel * depth + step) * width + column),
                4);
    return weight;
  }
  int64_t count() const { return tensor.size() / depth / width; }

  const Tensor& tensor;
  int64_t depth;
  int64_t width;
  const std::byte* data = tensor.data();
};

// A power of two for each column, or 0 for one of zeros. There are none if a
// column is too large or small to scale.
std::optional<std::vector<float>> ColumnScales(const Panels& weights) {
  constexpr double kSmallest = 1e-12;
  std::vector<float> scales;
  for (int64_t p = 0; p < weights.count(); ++p) {
    std::vector<double> squares(weights.width);
    for (int64_t k = 0; k < weights.depth; ++k) {
      for (int64_t n = 0; n < weights.width; ++n) {
        squares[n] += double{weights.At(p, k, n)} * weights.At(p, k, n);
      }
    }
    for (const double sum : squares) {
      const double size = std::sqrt(sum / static_cast<double>(weights.depth));
      if (size != 0 && !(size > kSmallest && size < 1 / kSmallest))
        return std::nullopt;
      scales.push_back(
          size == 0 ? 0 : std::ldexp(1.0F, std::ilogb(size / kPairedSize)));
    }
  }
  return scales;
}

std::vector<float> Inverses(const Panels& weights,
                            const std::vector<float>& scales, int64_t panel) {
  std::vector<float> inverses(weights.width);
  for (int64_t n = 0; n < weights.width; ++n) {
    const float scale = scales[panel * weights.width + n];
    inverses[n] = scale == 0 ? 0 : 1 / scale;
  }
  return inverses;
}

// With the excess of each slice. `shape` is of the panels, without their depth.
Tensor Scaled(const Panels& weights, const std::vector<float>& scales,
              std::vector<int64_t> shape, int64_t slice, int group, int chunk) {
  const int64_t slices = (weights.depth + slice - 1) / slice;
  const int64_t width = weights.width;
  shape.insert(shape.end() - 1, slices + weights.depth);
  Tensor scaled(DType::kF32, shape);
  auto* panel = reinterpret_cast<float*>(scaled.mutable_data());
  for (int64_t p = 0; p < weights.count(); ++p) {
    const std::vector<float> inverses = Inverses(weights, scales, p);
    float* const steps = panel + slices * width;
    for (int64_t k = 0; k < weights.depth; ++k) {
      for (int64_t n = 0; n < width; ++n)
        steps[k * width + n] = weights.At(p, k, n) * inverses[n];
    }
    std::vector<double> excess(slices * width);
    for (int64_t k = 0; k < weights.depth / chunk * chunk; k += group) {
      const double sign = k / group % 2 == 0 ? 1 : -1;
      for (int64_t n = 0; n < width; ++n) {
        excess[k / slice * width + n] +=
            sign * steps[k * width + n] * steps[(k + 1) * width + n];
      }
    }
    std::ranges::copy(excess, panel);
    panel = steps + weights.depth * width;
  }
  return scaled;
}

// A pair's rounding follows all of a slice's inputs, whatever their weights.
// The kernel's guard sees to a few huge inputs. So no column,
// nor a whole panel, may ignore more than a few, or take little of them all.
bool AreSpread(const Panels& weights, const std::vector<float>& scales,
               int64_t slice) {
  constexpr int kMostIgnored = 3;
  constexpr float kNegligible = kPairedSize / 65536;
  constexpr float kLeastMean = kPairedSize / 64;
  for (int64_t p = 0; p < weights.count(); ++p) {
    const std::vector<float> inverses = Inverses(weights, scales, p);
    for (int64_t first = 0; first < weights.depth; first += slice) {
      const int64_t steps = std::min(slice, weights.depth - first);
      std::vector<float> sizes(weights.width);
      std::vector<int> ignored(weights.width);
      int weak_steps = 0;
      for (int64_t k = first; k < first + steps; ++k) {
        const auto size = [&](int64_t n) {
          return std::abs(weights.At(p, k, n)) * inverses[n];
        };
        for (int64_t n = 0; n < weights.width; ++n) {
          sizes[n] += size(n);
          ignored[n] += size(n) < kNegligible ? 1 : 0;
        }
        float all = 0;
        for (int64_t n = 0; n < weights.width && all < kLeastMean; ++n)
          all += size(n);
        weak_steps += all < kLeastMean ? 1 : 0;
      }
      for (int64_t n = 0; n < weights.width; ++n) {
        if (inverses[n] != 0 &&
            (std::max(ignored[n], weak_steps) > kMostIgnored ||
             sizes[n] < kLeastMean * static_cast<float>(steps))) {
          return false;
        }
      }
    }
  }
  return true;
}

// Whether they might be stored in half the bytes.
bool AreNarrow(const Tensor& weights) {
  constexpr uint32_t kBitsBeyondF16 = (1 << 13) - 1;
  const int64_t size = weights.size();
  for (int64_t i = 0; i < size; ++i) {
    if ((ElementAt<uint32_t>(weights, i) & kBitsBeyondF16) != 0) return false;
  }
  return true;
}

class Pairer {
 public:
  Pairer(const Graph& graph, CostModel& costs)
      : costs_(costs), sensitivity_(graph) {
    CountReaders(graph.body);
  }

  void Run(Region& region, const Tiled* tiled) {
    for (size_t i = 0; i < region.nodes.size(); ++i) {
      Node& node = region.nodes[i];
      costs_.expected().AtFirstTile(node);
      for (Region* inner : Regions(node)) Run(*inner, node.As<Tiled>());
      // Which carried rows share a tile depends on the threads.
      if (Runs(node, Schedule::Kernel::kProduct) &&
          ScheduleOf(node).instruction == kMultiplyAdd.name &&
          (tiled == nullptr || CarryOf(*tiled, i) == nullptr) &&
          !sensitivity_.NeedsExactSum(node)) {
        Pair(node);
      }
    }
  }

 private:
  void CountReaders(const Region& region) {
    for (const Node& node : region.nodes) {
      for (const Region* inner : Regions(node)) CountReaders(*inner);
      if (!Regions(node).empty()) continue;
      for (const Value& input : Inputs(node)) ++readers_[input];
    }
  }

  void Pair(Node& node) {
    Schedule schedule = ScheduleOf(node);
    const ProductForm form = MatchProduct(node).value();
    if (form.right.op() != Op::kLoad ||
        !HasDensePanels(form, schedule.columns) ||
        form.right.source().constant() == nullptr) {
      return;
    }
    const Panels weights{*form.right.source().constant(),
                         Product(Extents(form.depth)).constant(),
                         schedule.columns};
    schedule.depth = costs_.ChoosePairedSlice(node, form);
    if (schedule.depth == 0) return;
    const std::optional<std::vector<float>> scales = ColumnScales(weights);
    if (!scales || !AreSpread(weights, *scales, schedule.depth)) return;
    schedule.instruction = costs_.PairedInstruction()->name;
    // A scaled copy would take more room than these.
    if (readers_[form.right.source()] > 1 || AreNarrow(weights.tensor)) {
      if (Product(Extents(form.rows)).upper() < kFewestDecodedRows) return;
      schedule.decoding = Schedule::Decoding::kWholeTiles;
    } else {
      Scale(node, form, weights, *scales, schedule.depth);
    }
    SetSchedule(node, std::move(schedule));
  }

  void Scale(Node& node, const ProductForm& form, const Panels& weights,
             const std::vector<float>& scales, int slice) const {
    Index index;
    std::vector<int64_t> shape;
    for (int k = 0; k < form.right.source().rank(); ++k) {
      if (UsesAny(form.right.operand(k), form.depth)) continue;
      index.push_back(form.right.operand(k).AsDim().value());
      shape.push_back(weights.tensor.shape()[k]);
    }
    const ProductInstruction& instruction = *costs_.PairedInstruction();
    Tensor scaled =
        Scaled(weights, scales, shape, slice, instruction.paired_group,
               PairedChunk(instruction, costs_.target().Lanes(sizeof(float))));
    const int64_t slices = scaled.shape().end()[-2] - weights.depth;
    const Value factors(Tensor::FromDoubles(
        DType::kF32, shape, std::vector<double>(scales.begin(), scales.end())));
    Index place = index;
    place.insert(place.end() - 1,
                 Linearize(form.depth, Extents(form.depth)) + slices);
    Reduce& reduce = *node.As<Reduce>();
    reduce.body = form.left * Value(std::move(scaled))(place);
    const Expr sum = Expr::Accumulator(DType::kF32);
    reduce.epilogue = Replace(reduce.epilogue, sum, sum * factors(index));
  }

  CostModel& costs_;
  Sensitivity sensitivity_;
  absl::flat_hash_map<Value, int> readers_;
};

}  // namespace

void PairProducts(Graph& graph, CostModel& costs) {
  if (costs.PairedInstruction() != nullptr)
    Pairer(graph, costs).Run(graph.body, nullptr);
}

}  // namespace kiln::passes
