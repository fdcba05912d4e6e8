#include "compiler/builder/constant_nodes.h"

#include <cstddef>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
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
  Graph graph;
  for (size_t entry : needed) graph.body.nodes.push_back(entries_[entry].node);
  graph.body.nodes.push_back(last);
  graph.body.results = last.outputs;
  const absl::StatusOr<Interpretation> run = Interpret(graph, {}, {});
  if (!run.ok()) return std::nullopt;
  return run->results.front();
}

}  // namespace kiln
