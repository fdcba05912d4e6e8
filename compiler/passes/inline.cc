#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/analysis/access.h"
#include "compiler/analysis/expected_sizes.h"
#include "compiler/analysis/product.h"
#include "compiler/analysis/schedules.h"
#include "compiler/graph/traversal.h"
#include "compiler/passes/constness.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/requantization.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

// Past this a kernel spills registers, and rewriting it gets slow.
constexpr int kLargestBody = 160;
// What a product's kernel can afford to do to each weight that it loads.
constexpr int kLargestDecoder = 16;

int NodeCost(const Node& node) {
  int cost = 0;
  ForEachExpr(node, [&](const Expr& expr) { cost += Cost(expr); });
  return cost;
}

// Whether neighbours in the value's innermost axis are neighbours in `view`.
bool KeepsRows(const Expr& view, const Value& value) {
  const Index axes = ProperAxes(Axes(value.shape()));
  if (axes.empty() || view.op() != Op::kLoad) return true;
  const std::optional<Dim> stride = LoadStride(view, axes.back());
  return stride == Dim(1) || stride == Dim(0);
}

// Whether a reader's rows would lie side by side in the source of `view`.
bool GivesRows(const Expr& view, const Value& value, const Node& reader) {
  if (reader.outputs.empty()) return false;
  const Index axes = ProperAxes(Axes(reader.output().shape()));
  return !axes.empty() &&
         std::ranges::all_of(NodeLoads(reader, value), [&](const Expr& load) {
           const Expr through = SubstituteAxes(view, load.operands());
           return through.op() != Op::kLoad ||
                  LoadStride(through, axes.back()) == Dim(1);
         });
}

// Walks a region backwards, so that the readers of a Map have already merged
// with one another when its turn comes.
class Inliner {
 public:
  Inliner(Region& region, const Constness& constness,
          const ExpectedSizes& expected, bool aligned_only, bool saves_memory)
      : nodes_(region.nodes),
        flow_(region),
        constness_(constness),
        expected_(expected),
        aligned_only_(aligned_only),
        saves_memory_(saves_memory),
        dead_(region.nodes.size()) {}

  void Run() {
    for (size_t i = nodes_.size(); i-- > 0;) {
      if (const Expr element = ElementExpr(nodes_[i])) Visit(i, element);
    }
    // A concatenation can hold a part in place only if it reads the original.
    absl::flat_hash_map<Value, Value> originals;
    const auto original = [&](const Value& value) {
      const auto found = originals.find(value);
      return found == originals.end() ? value : found->second;
    };
    for (Node& node : nodes_) {
      if (node.As<Concat>() != nullptr) ReplaceInputs(node, original);
      const Map* map = node.As<Map>();
      if (map == nullptr || !IsAligned(map->body, node.output().shape()))
        continue;
      const Value source = map->body.source();
      if (source.shape() == node.output().shape()) {
        originals.emplace(node.output(), original(source));
      }
      node.primitive = Reshape{source};
    }
  }

 private:
  // Work is not repeated for each row merely because one row is expected.
  double Size(const Shape& shape) const {
    double size = 1;
    for (Dim dim : shape)
      size *= static_cast<double>(expected_.AtLeast(dim, 2));
    return size;
  }

  // About how many elements of `value` a node loads.
  double CountReads(const Node& node, const Value& value) const {
    const auto loads = [&](const Expr& expr) {
      return static_cast<double>(std::ranges::count_if(
          Loads(expr), [&](const Expr& e) { return e.source() == value; }));
    };
    if (const Reduce* reduce = node.As<Reduce>()) {
      return Size(node.output().shape()) *
             (loads(reduce->body) * Size(reduce->extents) +
              loads(reduce->epilogue));
    }
    const Scatter* scatter = node.As<Scatter>();
    double points = 1;
    if (scatter != nullptr) {
      points = Size(scatter->extents);
    } else if (!node.outputs.empty()) {
      points = Size(node.output().shape());
    }
    return points * static_cast<double>(NodeLoads(node, value).size());
  }

  void Visit(size_t position, const Expr& element) {
    const Node& node = nodes_[position];
    const Value value = node.output();
    std::vector<size_t> readers = flow_.readers[value];
    std::erase_if(readers, [&](size_t reader) { return dead_[reader]; });
    std::ranges::sort(readers);
    readers.erase(std::ranges::unique(readers).begin(), readers.end());
    const bool shared = !IsView(element) && !IsWorthMoving(node, readers);
    bool needed = flow_.pinned.contains(value);
    for (size_t reader : readers) {
      if (ShouldInline(node, element, nodes_[reader], shared) &&
          !WouldTangle(value, element, nodes_[reader])) {
        Inline(value, element, reader);
      } else {
        needed = true;
      }
    }
    dead_[position] = !needed;
  }

  // Whether the readers can compute a Map between them with no extra work.
  bool IsWorthMoving(const Node& node, const std::vector<size_t>& readers) {
    constexpr size_t kMostReaders = 8;
    const Value& value = node.output();
    if (flow_.pinned.contains(value) || readers.size() > kMostReaders) {
      return false;
    }
    double reads = 0;
    for (size_t reader : readers) {
      const Node& other = nodes_[reader];
      if (other.As<Reshape>() != nullptr) return false;
      reads += CountReads(other, value);
    }
    // Padding makes a reader a little larger than what it reads.
    const double slack = readers.size() == 1 ? 1.5 : 1.0;
    return reads <= slack * Size(value.shape());
  }

  bool ShouldInline(const Node& node, const Expr& element, const Node& reader,
                    bool shared) const {
    const Value& value = node.output();
    if (reader.As<Reshape>() != nullptr) return false;
    const bool reader_folds =
        !reader.outputs.empty() && constness_.Folds(reader.output());
    if (constness_.Folds(value) && !reader_folds) return false;
    const Reduce* reduce = reader.As<Reduce>();
    if (reduce != nullptr && reduce->direct && Reads(reduce->direct, value))
      return false;
    if (reduce != nullptr && Reads(reduce->body, value)) {
      if (IsPrepared(reader)) return false;
      if (const std::optional<ProductForm> form = MatchProduct(reader)) {
        return SuitsProduct(node, element, *form);
      }
    }
    if (node.As<Reshape>() != nullptr) return true;
    // Otherwise the floats would be what is stored.
    if (Quantizes(element) && !StoresBytes(reader)) return false;
    if (NodeCost(reader) + Cost(element) > kLargestBody) return false;
    const bool reused = CountReads(reader, value) > 1.5 * Size(value.shape());
    if (IsView(element)) {
      return !reused || KeepsRows(element, value) ||
             GivesRows(element, value, reader);
    }
    if (!element.has_loads() && Cost(element) <= 1) return true;
    if (IsZeroPadding(element, value) && reduce != nullptr) return true;
    if (constness_.IsFixed(value) && !constness_.Folds(value) && !reused &&
        reader.As<Map>() != nullptr && !constness_.IsFixed(reader.output())) {
      return true;  // a lookup in a compact table, whoever else reads it
    }
    if (IsPacked(value.dtype()) && constness_.IsFixed(value)) {
      // A product's weights stay apart from their decoding until it repacks
      // them.
      return reader.As<Map>() != nullptr && !IsFloat(reader.output().dtype());
    }
    return !shared && (!aligned_only_ || ReadsAligned(reader, value));
  }

  // Where memory is short, the Map must not keep floats alive for longer
  // either.
  bool StoresBytes(const Node& reader) const {
    const Map* map = reader.As<Map>();
    return map != nullptr &&
           (IsView(map->body) ||
            (!saves_memory_ && ByteSize(reader.output().dtype()) == 1));
  }

  bool SuitsProduct(const Node& node, const Expr& element,
                    const ProductForm& form) const {
    const Value& value = node.output();
    if (!element.has_loads() || IsPacked(value.dtype())) return false;
    if (Reads(form.left, value)) {
      if (const Reshape* reshape = node.As<Reshape>()) {
        // Any other would divide the product's indices.
        return Extents(ProperAxes(Axes(value.shape()))) ==
               Extents(ProperAxes(Axes(reshape->input.shape())));
      }
      const Index axes = Axes(value.shape());
      if (!axes.empty() && MatchScaledBytes(element, axes.back()) &&
          element.operand(1).has_axes()) {
        return true;
      }
      return (IsView(element) && IsLinear(element, value)) ||
             IsZeroPadding(element, value);
    }
    // An operand that is gathered is not packed, so its rows must stay whole.
    if (form.right.op() == Op::kLoad && form.right.source() == value &&
        !LoadIndex(form.right) && !constness_.IsFixed(value) &&
        !KeepsRows(element, value)) {
      return false;
    }
    return IsView(element) ||
           (constness_.IsFixed(value) &&
            Cost(form.right) + Cost(element) <= kLargestDecoder);
  }

  static bool WouldTangle(const Value& value, const Expr& element,
                          const Node& reader) {
    return std::ranges::any_of(NodeLoads(reader, value), [&](const Expr& load) {
      return IsTangled(SubstituteAxes(element, load.operands()));
    });
  }

  static bool IsLinear(const Expr& view, const Value& value) {
    const Index axes = ProperAxes(Axes(value.shape()));
    return axes.empty() || LoadStride(view, axes.back()) == Dim(1);
  }

  static bool IsZeroPadding(const Expr& element, const Value& value) {
    const Padded padded = SplitPadding(element);
    const Index axes = ProperAxes(Axes(value.shape()));
    return padded.condition && !axes.empty() && IsView(padded.inside) &&
           IsLinear(padded.inside, value) &&
           !Uses(padded.condition, axes.back());
  }

  static bool Reads(const Expr& expr, const Value& value) {
    return std::ranges::any_of(
        Loads(expr), [&](const Expr& load) { return load.source() == value; });
  }

  static bool ReadsAligned(const Node& reader, const Value& value) {
    return reader.As<Map>() != nullptr &&
           std::ranges::all_of(NodeLoads(reader, value), [&](const Expr& load) {
             return IsAligned(load, reader.output().shape());
           });
  }

  void Inline(const Value& value, const Expr& element, size_t reader) {
    RewriteExprs(nodes_[reader], [&](const Expr& expr) {
      return InlineElement(expr, value, element);
    });
    for (const Expr& load : Loads(element)) {
      if (load.source().constant() != nullptr) continue;
      flow_.readers[load.source()].push_back(reader);
    }
  }

  std::vector<Node>& nodes_;
  Dataflow flow_;
  const Constness& constness_;
  const ExpectedSizes& expected_;
  bool aligned_only_;
  bool saves_memory_;
  std::vector<bool> dead_;
};

// Makes a view of a view read the tensor under both, so that two transpositions
// cancel before a reader takes just one of them.
void ComposeViews(Region& region) {
  absl::flat_hash_map<Value, Expr> views;
  for (Node& node : region.nodes) {
    Map* map = node.As<Map>();
    if (map == nullptr || !IsView(map->body)) continue;
    if (const auto inner = views.find(map->body.source());
        inner != views.end()) {
      const Expr composed = SubstituteAxes(inner->second, map->body.operands());
      if (!IsTangled(composed)) map->body = composed;
    }
    views[node.output()] = map->body;
  }
}

void InlineEverywhere(Graph& graph, const Goals& goals, bool aligned_only) {
  const Constness constness(graph);
  const ExpectedSizes expected(graph);
  ForEachRegion(graph.body, [&](Region& region) {
    ComposeViews(region);
    Inliner(region, constness, expected, aligned_only, goals.saves_memory)
        .Run();
  });
}

}  // namespace

void InlineAlignedMaps(Graph& graph, const Goals& goals) {
  InlineEverywhere(graph, goals, true);
}

void InlineMaps(Graph& graph, const Goals& goals) {
  InlineEverywhere(graph, goals, false);
}

}  // namespace kiln::passes
