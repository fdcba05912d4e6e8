#ifndef KILN_COMPILER_BUILDER_CONSTANT_NODES_H_
#define KILN_COMPILER_BUILDER_CONSTANT_NODES_H_

#include <cstddef>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/graph/graph.h"

namespace kiln {

// The nodes that depend only on constants but were not folded, kept so that
// their results can be had on demand.
class ConstantNodes {
 public:
  // Ignores a node that depends on anything else.
  void Add(const Node& node);
  std::optional<Tensor> Evaluate(const Value& value) const;
  // The value of an expression without axes.
  std::optional<Scalar> Evaluate(const Expr& expr) const;

 private:
  // The nodes that `node` needs directly, if it needs nothing else.
  std::optional<std::vector<size_t>> Producers(const Node& node) const;
  std::optional<Tensor> Run(const Node& last) const;

  struct Entry {
    Node node;
    std::vector<size_t> producers;
  };
  std::vector<Entry> entries_;
  absl::flat_hash_map<Value, size_t> value_producers_;
  absl::flat_hash_map<Dim, size_t> symbol_producers_;
};

}  // namespace kiln

#endif  // KILN_COMPILER_BUILDER_CONSTANT_NODES_H_
