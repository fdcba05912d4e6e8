#ifndef KILN_COMPILER_GRAPH_VALUE_H_
#define KILN_COMPILER_GRAPH_VALUE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "compiler/graph/dim.h"
#include "compiler/graph/dtype.h"
#include "compiler/graph/tensor.h"

namespace kiln {

class Expr;

// A handle to an immutable, dense, row-major tensor in a graph: a constant, a
// region's argument or a node's output. It does not know its producer, so a
// pass can replace a producer without touching the users, and a constant's
// memory goes with its last use. The default handle is null.
class Value {
 public:
  Value() = default;
  Value(DType dtype, Shape shape);  // a new value, distinct from all others
  explicit Value(Tensor constant);  // of any type but string
  // A new value whose elements are known as expressions without loads or axes.
  Value(DType dtype, Shape shape, std::vector<Expr> elements);

  explicit operator bool() const { return rep_ != nullptr; }
  DType dtype() const;
  const Shape& shape() const;
  int rank() const;
  Dim dim(int axis) const;  // a negative axis counts from the end
  Dim size() const;         // in elements
  Dim byte_size() const;
  const Tensor* constant() const;             // or null
  const std::vector<Expr>* elements() const;  // or null
  int64_t id() const;              // counts values in the order they were made
  std::string TypeString() const;  // "f32[N,3]"

  // The element at an index of Dims or integer Exprs; defined in expr.h.
  template <typename... Indices>
  Expr operator()(const Indices&... indices) const;

  bool operator==(const Value&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Value& value) {
    return H::combine(std::move(state), value.rep_.get());
  }

 private:
  struct Rep;
  std::shared_ptr<const Rep> rep_;
};

}  // namespace kiln

#endif  // KILN_COMPILER_GRAPH_VALUE_H_
