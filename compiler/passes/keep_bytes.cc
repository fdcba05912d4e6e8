#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/analysis/access.h"
#include "compiler/analysis/product.h"
#include "compiler/graph/traversal.h"
#include "compiler/passes/constness.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/requantization.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

bool IsByte(DType type) { return type == DType::kU8 || type == DType::kI8; }

// A function of one element is an expression of this.
Expr Argument(DType type) { return Expr::Accumulator(type); }

// An expression that depends on nothing but one load.
struct Unary {
  Expr load;
  Expr function;
};

std::optional<Unary> MatchUnary(const Expr& body) {
  const std::vector<Expr> loads = Loads(body);
  if (loads.size() != 1) return std::nullopt;
  const Expr function = Replace(body, loads[0], Argument(loads[0].dtype()));
  bool plain = true;
  Visit(function, [&](const Expr& e) {
    plain &= e.op() != Op::kDim || e.AsConstant().has_value();
    plain &= e.op() != Op::kGuard;
  });
  if (!plain) return std::nullopt;
  return Unary{loads[0], function};
}

Expr Call(const Expr& function, const Expr& x) {
  return Replace(function, Argument(x.dtype()), x);
}

// Whether a function of floats never falls as its argument rises.
bool NeverFalls(const Expr& f) {
  if (f.op() == Op::kAccumulator) return true;
  if (f.op() == Op::kRound) return NeverFalls(f.operand(0));
  if (f.operands().size() != 2) return false;
  const std::optional<Scalar> constant = f.operand(1).AsConstant();
  if (!constant || !NeverFalls(f.operand(0))) return false;
  if (f.op() == Op::kMul || f.op() == Op::kDiv) return constant->ToDouble() > 0;
  return f.op() == Op::kAdd || f.op() == Op::kSub || f.op() == Op::kMin ||
         f.op() == Op::kMax;
}

// Moves each quantisation up through whatever only selects among elements:
// views, padding, concatenation and pooling by maximum or minimum.
class Hoister {
 public:
  explicit Hoister(Region& region) : region_(region) {}

  void Run() {
    for (const Value& result : region_.results) Want(result, Expr());
    for (const Node& node : std::views::reverse(region_.nodes)) Analyse(node);
    for (Node& node : region_.nodes) Emit(std::move(node));
    region_.nodes = std::move(nodes_);
  }

 private:
  // A null function stands for the value itself.
  void Want(const Value& value, const Expr& function) {
    const auto [entry, added] = wanted_.try_emplace(value, function);
    if (!added && entry->second != function) entry->second = Expr();
  }

  // A load of floats, perhaps with a constant in the padding.
  static Expr SelectedLoad(const Expr& body) {
    const bool padded = body.op() == Op::kGuard &&
                        !body.operand(0).has_loads() &&
                        body.operand(2).AsConstant();
    const Expr& load = padded ? body.operand(1) : body;
    return IsView(load) ? load : Expr();
  }

  // What the node needs of its inputs if `function` of its output is wanted.
  // Null if that is the inputs themselves.
  static Expr Demand(const Node& node, const Expr& function) {
    if (const Map* map = node.As<Map>()) {
      const std::optional<Unary> unary = MatchUnary(map->body);
      if (unary && unary->load.dtype() == DType::kF32) {
        if (Quantizes(map->body)) return unary->function;
        if (function) return Call(function, unary->function);
      }
      return SelectedLoad(map->body) ? function : Expr();
    }
    if (const Reduce* reduce = node.As<Reduce>()) {
      const bool selects = (reduce->combiner == Combiner::kMax ||
                            reduce->combiner == Combiner::kMin) &&
                           reduce->epilogue == Argument(DType::kF32) &&
                           SelectedLoad(reduce->body) &&
                           reduce->body.dtype() == DType::kF32;
      return selects && function && NeverFalls(function.operand(0)) &&
                     Product(reduce->extents).lower() > 0
                 ? function
                 : Expr();
    }
    return node.As<Reshape>() != nullptr || node.As<Concat>() != nullptr
               ? function
               : Expr();
  }

  Expr Wanted(const Node& node) {
    return node.outputs.size() == 1 ? wanted_[node.output()] : Expr();
  }

  void Analyse(const Node& node) {
    const Expr demand = Demand(node, Wanted(node));
    for (const Value& input : Inputs(node)) Want(input, demand);
  }

  Value Bytes(const Value& value, const Expr& function, const Node& reader) {
    Value& bytes = bytes_[{value, function}];
    if (!bytes) {
      bytes = AppendMap(nodes_, reader, value.shape(),
                        Call(function, value(Axes(value.shape()))));
    }
    return bytes;
  }

  Expr SelectBytes(const Expr& body, const Expr& function, const Node& node) {
    const Expr load = Loads(body).front();
    const Expr byte =
        Load(Bytes(load.source(), function, node), load.operands());
    return SelectedLoad(body) && body != load
               ? Guard(body.operand(0), byte, Call(function, body.operand(2)))
               : byte;
  }

  void Emit(Node node) {
    const Expr wanted = Wanted(node);
    const Expr demand = Demand(node, wanted);
    if (demand) {
      if (Map* map = node.As<Map>()) {
        map->body = SelectBytes(map->body, demand, node);
      } else if (Reduce* reduce = node.As<Reduce>()) {
        reduce->body = SelectBytes(reduce->body, demand, node);
        reduce->epilogue = Argument(demand.dtype());
      } else if (Reshape* reshape = node.As<Reshape>()) {
        reshape->input = Bytes(reshape->input, demand, node);
      } else {
        for (Value& input : node.As<Concat>()->inputs) {
          input = Bytes(input, demand, node);
        }
      }
      if (wanted) {
        const Value bytes(demand.dtype(), node.output().shape());
        bytes_[{node.output(), wanted}] = bytes;
        node.outputs = {bytes};
      }
    }
    const Node& added = nodes_.emplace_back(std::move(node));
    // Straight away, and under the producer's name, so the floats die young.
    if (wanted && !demand) Bytes(added.output(), wanted, Node(added));
  }

  Region& region_;
  std::vector<Node> nodes_;
  absl::flat_hash_map<Value, Expr> wanted_;
  absl::flat_hash_map<std::pair<Value, Expr>, Value> bytes_;
};

// A function from bytes to bytes, without the floats in between.
Expr WithoutFloats(const Unary& unary, const Goals& goals) {
  const DType type = unary.load.dtype();
  const Dim axis = Dim::Axis(0, kByteLevels);
  const Expr level = Cast(type, axis);
  const Tensor table = Evaluated(Call(unary.function, level), {axis});
  if (table.dtype() == type) {
    const auto at = [&](Scalar x) { return Expr(table.Get(x.ToInt() & 0xff)); };
    const auto clamp = [&](const Expr& x) {
      return Min(Max(x, at(Scalar::Lowest(type))), at(Scalar::Highest(type)));
    };
    const Tensor clamped = Evaluated(clamp(level), {axis});
    if (std::equal(table.data(), table.data() + kByteLevels, clamped.data())) {
      return clamp(unary.load);
    }
  }
  return goals.avoids_floats && unary.load.source().size().upper() > kByteLevels
             ? Value(table)(Bitcast(DType::kU8, unary.load))
             : Call(unary.function, unary.load);
}

// Whether an element is cheaply made from one byte, and from constants that are
// fewer than the elements.
bool Dequantizes(const Expr& element, const Value& value,
                 const Constness& constness) {
  constexpr int kLargestCost = 16;
  constexpr int64_t kFewestElements = 64;
  if (value.dtype() != DType::kF32 || Cost(element) > kLargestCost ||
      value.size().upper() < kFewestElements) {
    return false;
  }
  std::vector<Expr> loads = Loads(element);
  if (!std::ranges::all_of(loads, IsAlwaysInRange)) return false;
  std::erase_if(loads, [&](const Expr& load) {
    return constness.Folds(load.source()) &&
           load.source().size().upper() < value.size().upper();
  });
  return loads.size() == 1 && IsByte(loads[0].dtype());
}

// Makes readers dequantise for themselves.
void DeferDequantization(Region& region, const Constness& constness,
                         const Goals& goals) {
  absl::flat_hash_map<Value, Expr> deferred;
  for (Node& node : region.nodes) {
    const Reshape* reshape = node.As<Reshape>();
    if (reshape != nullptr && deferred.contains(reshape->input) &&
        (goals.saves_memory || !constness.IsFixed(reshape->input))) {
      if (const Expr element = ElementExpr(node)) node.primitive = Map{element};
    }
    if (node.As<Map>() == nullptr && node.As<Reduce>() == nullptr) continue;
    // A float product reads an activation many times. Weights are left to the
    // later passes, unless memory is short.
    const bool is_product = MatchProduct(node).has_value();
    for (const Value& input : Inputs(node)) {
      const auto found = deferred.find(input);
      if (found == deferred.end() ||
          (constness.IsFixed(input) ? !goals.saves_memory : is_product)) {
        continue;
      }
      RewriteExprs(node, [&](const Expr& expr) {
        return InlineElement(expr, input, found->second);
      });
    }
    Map* map = node.As<Map>();
    if (map == nullptr) continue;
    if (Dequantizes(map->body, node.output(), constness)) {
      deferred[node.output()] = map->body;
    } else if (Quantizes(map->body)) {
      const std::optional<Unary> unary = MatchUnary(map->body);
      if (unary && IsByte(unary->load.dtype())) {
        map->body = WithoutFloats(*unary, goals);
      }
    }
  }
}

}  // namespace

void KeepBytes(Graph& graph, const Goals& goals) {
  ForEachRegion(graph.body, [](Region& region) { Hoister(region).Run(); });
  const Constness constness(graph);
  ForEachRegion(graph.body, [&](Region& region) {
    DeferDequantization(region, constness, goals);
  });
}

}  // namespace kiln::passes
