#include "compiler/builder/constant_nodes.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "compiler/graph/effects.h"
#include "compiler/graph/traversal.h"
#include "compiler/interpreter/interpreter.h"

namespace kiln {

void ConstantNodes::Add(const Node& node) {
  std::optional<std::vector<size_t>> producers = Producers(node);
  if (!producers || !IsDeterministic(node)) return;
  for (const Value& output : node.outputs) {
    value_producers_[output] = entries_.size();
  }
  for (Dim symbol : node.defines) symbol_producers_[symbol] = entries_.size();
  entries_.push_back({node, *std::move(producers)});
}

std::optional<Tensor> ConstantNodes::Evaluate(const Value& value) const {
  if (value.constant() != nullptr) return *value.constant();
  return Run({Reshape{value}, {Value(value.dtype(), value.shape())}});
}

std::optional<Scalar> ConstantNodes::Evaluate(const Expr& expr) const {
  if (std::optional<Scalar> constant = expr.AsConstant()) return constant;
  const std::optional<Tensor> scalar =
      Run({Map{expr}, {Value(expr.dtype(), {})}});
  if (!scalar) return std::nullopt;
  return scalar->Get(0);
}

std::optional<std::vector<size_t>> ConstantNodes::Producers(
    const Node& node) const {
  std::vector<size_t> producers;
  for (const Value& input : Inputs(node)) {
    if (input.constant() != nullptr) continue;
    const auto it = value_producers_.find(input);
    if (it == value_producers_.end()) return std::nullopt;
    producers.push_back(it->second);
  }
  for (Dim symbol : FreeSymbols(node)) {
    const auto it = symbol_producers_.find(symbol);
    if (it == symbol_producers_.end()) return std::nullopt;
    producers.push_back(it->second);
  }
  return producers;
}

std::optional<Tensor> ConstantNodes::Run(const Node& last) const {
  std::optional<std::vector<size_t>> pending = Producers(last);
  if (!pending) return std::nullopt;
  std::set<size_t> needed;
  while (!pending->empty()) {
    const size_t next = pending->back();
    pending->pop_back();
    if (!needed.insert(next).second) continue;
    for (size_t producer : entries_[next].producers) {
      pending->push_back(producer);
    }
  }
  Region region;
  for (size_t entry : needed) region.nodes.push_back(entries_[entry].node);
  region.nodes.push_back(last);
  region.results = last.outputs;
  // What costs more than this is left to the run.
  constexpr int64_t kBudget = int64_t{1} << 25;
  const std::optional<std::vector<Tensor>> results = Fold(region, kBudget);
  if (!results) return std::nullopt;
  return results->front();
}

}  // namespace kiln
