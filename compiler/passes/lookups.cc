// A function of one byte has only 256 values. In a quantised network, such a
// function is an activation with the roundings before and after it.

#include <ranges>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/analysis/access.h"
#include "compiler/graph/traversal.h"
#include "compiler/interpreter/interpreter.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

constexpr int kLevels = 256;

bool IsByte(const Expr& e) {
  return e.dtype() == DType::kU8 || e.dtype() == DType::kI8;
}

// For each part of `root` that is a function of one byte alone, the earliest
// such byte.
absl::flat_hash_map<Expr, Expr> FindArguments(const Expr& root) {
  absl::flat_hash_map<Expr, Expr> arguments;
  Visit(root, [&](const Expr& e) {
    if (e.AsConstant()) return;
    Expr byte;
    bool is_function = e.op() != Op::kLoad;
    for (const Expr& operand : e.operands()) {
      if (operand.AsConstant()) continue;
      const auto found = arguments.find(operand);
      is_function &=
          found != arguments.end() && (!byte || byte == found->second);
      if (is_function) byte = found->second;
    }
    if (is_function && byte) {
      arguments[e] = byte;
    } else if (IsByte(e)) {
      arguments[e] = e;
    }
  });
  return arguments;
}

Expr WithLookups(const Expr& root, const Node& node, const CostModel& costs) {
  const absl::flat_hash_map<Expr, Expr> arguments = FindArguments(root);
  absl::flat_hash_set<Expr> outermost = {root};
  std::vector<Expr> parts;
  Visit(root, [&](const Expr& e) {
    const auto own = arguments.find(e);
    if (own != arguments.end() && own->second != e) {
      parts.push_back(e);
    } else {
      outermost.insert(e.operands().begin(), e.operands().end());
    }
  });
  Expr result = root;
  // From the root down, so that each is still there to be found.
  for (const Expr& function : std::views::reverse(parts)) {
    if (!outermost.contains(function)) continue;
    const Expr& byte = arguments.at(function);
    if (ComputeType(function.dtype()) != function.dtype() ||
        function.dtype() == DType::kString ||
        !costs.ChooseLookup(node, Cost(function) - Cost(byte),
                            function == root)) {
      continue;
    }
    const Expr level =
        Bitcast(byte.dtype(), Cast(DType::kU8, Axes({kLevels})[0]));
    const Value table = Folded(Map{Replace(function, byte, level)},
                               function.dtype(), {kLevels});
    result = Replace(result, function, table(Bitcast(DType::kU8, byte)));
  }
  return result;
}

}  // namespace

void UseLookups(Graph& graph, const CostModel& costs) {
  ExpandNodes(graph.body, [&](Node& node, std::vector<Node>& before) {
    Map* map = node.As<Map>();
    Reduce* reduce = node.As<Reduce>();
    if (map == nullptr && reduce == nullptr) return;
    Expr& root = map != nullptr ? map->body : reduce->epilogue;
    const Expr direct = root;
    root = WithLookups(direct, node, costs);
    if (root == direct || root.op() != Op::kLoad || !IsByte(root) ||
        root.source().rank() != 1 || root.operand(0).op() != Op::kCast ||
        !costs.target().has_byte_lookup) {
      return;
    }
    // On its own, a lookup fills whole vectors with bytes.
    const Value table = root.source();
    const Expr byte = root.operand(0).operand(0);
    if (byte.dtype() != DType::kU8 || byte.op() == Op::kLoad) return;
    root = byte;
    Node& first = before.emplace_back(node);
    const Shape& shape = node.output().shape();
    first.outputs = {Value(DType::kU8, shape)};
    node.primitive = Map{table(first.output()(Axes(shape)))};
  });
}

}  // namespace kiln::passes
